#pragma once

#include "dialects/kiln/Ops.h"
#include "passes/targets/common/Arithmetic.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace kiln::linalg {

/// Replaces normalisation, attention and quantization by simpler core ops. A softmax is replaced
/// too if `expandsSoftmax`, and else left in the one form that linalg has.
void expandComposites(mlir::func::FuncOp function, bool expandsSoftmax);

/// Replaces the two ops of `math` that `--convert-math-to-libm` fails on.
void expandSignOps(mlir::func::FuncOp function);

/// `type` with signless elements and no encoding.
mlir::RankedTensorType plainType(mlir::Type type);

/// The attributes that give arguments or results these names.
llvm::SmallVector<mlir::DictionaryAttr> identifiers(llvm::ArrayRef<std::string> names,
                                                    mlir::MLIRContext *context);

/// What the lowering of one function shares.
struct Lowering {
  using Value = mlir::Value;

  explicit Lowering(mlir::Location location)
      : emitter(location, location.getContext()), arithmetic(emitter, /*convertsF16=*/true) {}

  /// Lowers a pure op whose operands are in `tensors`. Null for an op that it does not know.
  Value lowerTensorOp(mlir::Operation *op);

  /// `size` as an `index`.
  Value index(const Size &size);
  /// Elements have their tensors' types, where `Arithmetic` widens halves.
  Value apply(Function function, DType dtype, mlir::ValueRange elements);
  Value convert(Value element, DType from, DType to);
  Value overflows(Value element, DType from, DType to);
  Value identity(Combiner combiner, DType dtype);
  void require(Value condition, llvm::StringRef message);

  Emitter emitter;
  Arithmetic arithmetic;
  mlir::IRMapping tensors;
};

} // namespace kiln::linalg
