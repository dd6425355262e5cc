#pragma once

#include "dialects/kiln/Indexing.h"
#include "passes/targets/linalg/Lowering.h"

namespace kiln::linalg {

/// A tensor, and the expressions in an op's loops that index it.
struct Indexed {
  mlir::Value tensor;
  llvm::SmallVector<mlir::AffineExpr> at;
};

/// Writes `linalg` and `tensor` ops whose shapes and indices are sizes.
class TensorBuilder {
public:
  using Value = mlir::Value;
  using Sizes = llvm::ArrayRef<Size>;
  using Body = llvm::function_ref<Value(mlir::ValueRange elements)>;

  explicit TensorBuilder(Lowering &lowering) : lowering(lowering), emitter(lowering.emitter) {}

  Value lowered(Value value) { return lowering.tensors.lookup(value); }
  Number number(Value value) { return lowering.arithmetic.number(value); }
  Number number(const Size &size) { return number(emitter.evaluate(size)); }
  llvm::SmallVector<mlir::AffineExpr> loops(int64_t first, int64_t count);
  Emitter::Values indices(Sizes sizes);
  llvm::SmallVector<mlir::OpFoldResult> mixed(Sizes sizes);

  Value empty(Sizes shape, DType dtype);
  Value emptyLike(Value value) { return empty(shapeOf(value), dtypeOf(value)); }
  Value filled(Sizes shape, Value element);
  Value extract(Value tensor, Sizes index);
  /// Empty `steps` are all 1.
  Value slice(Value tensor, Sizes starts, Sizes shape, Sizes steps = {});
  Value insert(Value base, Value update, Sizes starts, Sizes shape, Sizes steps = {});
  Value pad(Value tensor, Sizes shape, Sizes before, Sizes padded, Value element);
  Value reshape(Value tensor, Sizes from, Sizes to);
  /// The lowered `value`, in another shape.
  Value reshape(Value value, Sizes to) { return reshape(lowered(value), shapeOf(value), to); }

  /// Loops that `output` does not use are reductions. `body` gets the output's element last.
  Value generic(llvm::ArrayRef<Indexed> inputs, const Indexed &output, int64_t loopCount,
                Body body);
  Value elementwise(mlir::ValueRange tensors, Sizes shape, DType dtype, Body body);
  Value convert(Value tensor, Sizes shape, DType from, DType to);
  Value generate(Sizes shape, DType dtype, llvm::function_ref<Value(const Index &)> element);
  /// The first place from `low` to `high` that `isPast`, or `high`. They are fewer than `2^steps`
  /// apart. `isPast` may be asked about `high` too, and is then ignored.
  Size search(const Size &low, const Size &high, const Size &steps,
              llvm::function_ref<Number(const Size &)> isPast);
  /// Asserts that `isBad` holds for no element. The assertion is not in the loops, where IREE
  /// would drop it.
  void requireNone(Value tensor, Body isBad, llvm::StringRef message);

protected:
  Lowering &lowering;
  Emitter &emitter;
};

/// Windows.cpp. A reduction gives null unless it is a pooling that linalg has a name for. Its
/// result, of `sumType`, lacks the reduced dimensions.
mlir::Value lowerConvolution(Lowering &lowering, ConvOp op);
mlir::Value lowerPooling(Lowering &lowering, ReduceOp op, DType sumType);

/// Sequences.cpp. `targets` is a vector of where each update goes, as a row-major offset.
mlir::Value lowerScatter(Lowering &lowering, ScatterOp op, mlir::Value targets);
mlir::Value lowerScan(Lowering &lowering, ScanOp op);
mlir::Value lowerSort(Lowering &lowering, ArgsortOp op);

} // namespace kiln::linalg
