// Builds the parts of a `ts` module that do not depend on the kind of file.
#pragma once

#include "dialects/kiln/Ops.h"
#include "dialects/ts/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AsmState.h"
#include "llvm/ADT/StringSet.h"

namespace kiln {

/// A tensor that the compiled method takes.
struct BoundInput {
  std::string name;
  std::string path;
  Shape shape;
  DType dtype;
  /// `int`, `float` or `bool` where it stands for a Python scalar.
  llvm::StringRef scalarKind;
};

/// Ends the message that refuses a complex input.
inline constexpr llvm::StringLiteral kComplexInputAdvice =
    "; pass torch.view_as_real of it, and call torch.view_as_complex in the model";

mlir::OwningOpRef<mlir::ModuleOp> makeModule(mlir::Location location);

class TsBuilder : public mlir::ImplicitLocOpBuilder {
public:
  explicit TsBuilder(mlir::ModuleOp module)
      : ImplicitLocOpBuilder(module.getLoc(), module.getContext()), module(module) {}

  /// With no body and no results yet.
  mlir::func::FuncOp declareMethod(llvm::StringRef name, llvm::ArrayRef<BoundInput> inputs);
  /// The tensor or the number that an input stands for.
  mlir::Value input(mlir::func::FuncOp method, size_t index);
  void returnFrom(mlir::func::FuncOp method, mlir::Value result);

  mlir::Value literal(mlir::Attribute value) { return ts::ConstantOp::create(*this, value); }
  mlir::Value call(llvm::StringRef callee, mlir::ValueRange arguments, mlir::Type result);
  mlir::Value list(mlir::ValueRange items);
  mlir::Value tuple(mlir::ValueRange items, llvm::ArrayRef<llvm::StringRef> fields = {});
  mlir::Value dict(mlir::ValueRange keysAndValues);
  mlir::Value read(ParamOp param);
  /// The complex tensor whose `view_as_real` is `pairs`.
  mlir::Value readComplex(ParamOp pairs);
  mlir::Value complexNumber(double re, double im);
  /// An operator that nothing defines, so that the value is an error only where it is reached.
  mlir::Value unsupported(const std::string &what);

private:
  mlir::ModuleOp module;
};

/// The `kiln.param` ops at the start of a module.
class ParameterList {
public:
  explicit ParameterList(mlir::ModuleOp module) : module(module) {}

  /// `wanted`, changed if an earlier caller has that name.
  std::string claimSymbol(const std::string &wanted);
  mlir::DenseResourceElementsAttr makeData(llvm::StringRef name, llvm::ArrayRef<int64_t> shape,
                                           DType dtype, mlir::AsmResourceBlob bytes) const;

  struct Traits {
    /// Whether it is in the `state_dict`.
    bool isNamed;
    bool isBuffer;
    bool isContiguous;
  };
  ParamOp add(const std::string &name, mlir::DenseResourceElementsAttr data, Traits traits);

private:
  mlir::ModuleOp module;
  ParamOp last;
  llvm::StringSet<> symbols;
};

} // namespace kiln
