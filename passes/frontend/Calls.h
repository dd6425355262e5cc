// Reading, writing and running the operator calls that type inference leaves.
#pragma once

#include "dialects/ts/Ops.h"
#include "dialects/ts/expansion/Operator.h"

#include "mlir/IR/Builders.h"

namespace kiln::ts {

/// The attribute of a call that lists the conditions which inference knew to hold there. They only
/// make the call's sizes simpler, so it may be dropped.
inline constexpr llvm::StringLiteral kFacts = "facts";

/// Whether `op` only spells out an argument: a constant, a container or a boxed scalar.
bool isLiteral(mlir::Operation *op);
Datum datumOf(mlir::Value value);
std::vector<Datum> datumsOf(mlir::ValueRange values);
/// What a `ts.list`, `ts.tuple` or `ts.dict` makes of `items`.
Datum assemble(mlir::Operation *op, std::vector<Datum> items);
/// The tensors and run-time floats in `values`, looking inside literals.
llvm::SmallVector<mlir::Value> tensorsIn(mlir::ValueRange values);

Callee calleeOf(OperatorOp op);
/// Whether `op` changes the elements of its first argument.
bool isWrite(mlir::Operation *op);

inline TensorType typeOf(mlir::Value tensor) { return mlir::cast<TensorType>(tensor.getType()); }

/// Replaces each tensor and run-time float that an expansion made, in order. Containers that are
/// older than `firstCell` hold none.
Datum replaceFresh(const Datum &datum, uint64_t firstCell,
                   llvm::function_ref<mlir::Value(mlir::Value core, bool isFloat)> replace);

/// Builds calls whose result types the caller knows.
class CallBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// `datum` holds no choice.
  mlir::Value spell(const Datum &datum);
  OperatorOp call(llvm::StringRef callee, llvm::ArrayRef<Datum> arguments, mlir::TypeRange results);

  /// A 0-dim tensor, converted as `Tensor.to` converts.
  mlir::Value tensor(const Scalar &value, DType dtype);
  mlir::Value convert(mlir::Value tensor, DType dtype);
  /// `source`, converted and broadcast to the type of `target`; with `inPlace`, written there.
  mlir::Value copy(mlir::Value target, mlir::Value source, bool inPlace);
};

/// A place for core ops that are built only to be looked at.
class Scratch {
public:
  explicit Scratch(mlir::MLIRContext *context) : builder(context) {
    builder.setInsertionPointToEnd(&block);
  }

  /// A core value of the type of a `ts` value, the same one each time.
  mlir::Value standIn(mlir::Value value);
  mlir::Value originalOf(mlir::Value standIn) const {
    return originals[mlir::cast<mlir::BlockArgument>(standIn).getArgNumber()];
  }

  mlir::Block block;
  mlir::OpBuilder builder;

private:
  llvm::SmallVector<mlir::Value> originals;
};

/// Runs a call's definition again, with the symbols, decisions and facts that inference recorded.
class Replay : public Expansion {
public:
  using Import = std::function<mlir::Value(mlir::Value)>;

  /// `call` is a `ts.op` or a `ts.write_back`.
  Replay(mlir::Operation *call, mlir::OpBuilder &builder, Import importer);
  Replay(mlir::Operation *call, Scratch &scratch);

  /// The core values of the results.
  llvm::SmallVector<mlir::Value> run(llvm::StringRef callee, mlir::ValueRange arguments);
  llvm::SmallVector<mlir::Value> run(OperatorOp op) {
    return run(op.getCallee(), op.getArguments());
  }

  mlir::Value import(mlir::Value value) override { return importer(value); }
  std::string freshSymbol(bool nonNegative) override;
  bool decide(const Size &condition) override;
  bool knows(const Size &condition) override { return llvm::is_contained(facts, condition); }

private:
  Import importer;
  llvm::ArrayRef<mlir::Attribute> binds;
  llvm::ArrayRef<bool> decisions;
  Shape facts;
};

/// Gives the results of `op` the types that its callee and arguments now produce.
void retype(OperatorOp op);

/// Refuses a call that does not fit what inference recorded on it.
[[noreturn]] void rejectAlteredCall();

} // namespace kiln::ts
