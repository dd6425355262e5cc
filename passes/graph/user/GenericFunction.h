#pragma once

#include "dialects/kiln/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace kiln {

/// A function of the `ts` dialect, which says what it computes for arguments of any type. The front
/// end makes core ops of it for each list of types, just as it does of a model.
class GenericFunction {
public:
  /// What a model may have made of it. How far Kiln's own rewrites go depends on what else uses its
  /// parts, and on which of its arguments are weights.
  enum class Form : uint8_t {
    Plain,
    Simplified,
    SimplifiedWithWeights,
    NormsSpeltOut,
    NormsFormed
  };

  struct Instance {
    /// Builds a copy at `graph`'s place, and gives its results.
    llvm::SmallVector<mlir::Value> inlineAt(Graph &graph, mlir::ValueRange arguments) const;
    /// An equation between named sizes that it takes for granted, and that the model has not
    /// checked on its way to `place`. Inequalities only say that an op fits its operands.
    std::optional<Size> unmetAssumptionAt(mlir::Operation *place) const;

    mlir::OwningOpRef<mlir::ModuleOp> module;
    /// Null if the function does not take these types. `problem` then says why.
    mlir::Block *body = nullptr;
    llvm::SmallVector<mlir::Value> results;
    std::string problem;
  };

  /// The module of `source` must outlive this.
  explicit GenericFunction(mlir::func::FuncOp source);

  const Instance &at(mlir::TypeRange types, Form form = Form::Plain);
  /// The core types of the arguments that it was written for.
  llvm::ArrayRef<mlir::Type> examples() const { return exampleTypes; }

private:
  Instance specialize(mlir::TypeRange types, Form form);

  mlir::func::FuncOp source;
  llvm::SmallVector<mlir::Type> exampleTypes;
  std::map<std::pair<const void *, Form>, Instance> instances;
};

} // namespace kiln
