#pragma once

#include "dialects/kiln/Ops.h"

#include "mlir/IR/Builders.h"

namespace kiln {

/// Builds core ops and works out their result types. The caller meets each op's constraints:
/// nothing is promoted, broadcast or checked here. An op that would change nothing is not built.
class Graph {
public:
  using Value = mlir::Value;
  using Ints = llvm::ArrayRef<int64_t>;
  using Sizes = llvm::ArrayRef<Size>;

  Graph(mlir::OpBuilder &builder, mlir::Location location) : builder(builder), location(location) {}

  mlir::RankedTensorType type(Sizes shape, DType dtype) const {
    return tensorType(shape, dtype, builder.getContext());
  }

  /// The value is converted to `dtype` as `kiln.cast` would convert an `f64` or an `i64`.
  Value constant(double value, Sizes shape, DType dtype);
  Value integerConstant(int64_t value, Sizes shape, DType dtype);
  /// An `i64` tensor filled with `value`.
  Value size(const Size &value, Sizes shape = {});
  Value iota(Sizes shape, int64_t dim);

  Value map(Function function, mlir::ValueRange inputs);
  Value cast(Value input, DType dtype, bool checked = false);

  Value reshape(Value input, Sizes shape);
  Value permute(Value input, Ints order);
  /// Swaps the last two dimensions.
  Value transpose(Value input);
  /// Adds leading dimensions where `shape` has a higher rank.
  Value broadcast(Value input, Sizes shape);
  Value slice(Value input, int64_t dim, const Size &start, const Size &count, const Size &step = 1);
  Value window(Value input, int64_t dim, const Size &count, const Size &width, int64_t stride,
               int64_t dilation = 1);

  Value concat(mlir::ValueRange inputs, int64_t dim);
  Value insert(Value base, Value update, Sizes starts, Sizes steps);
  /// `fill` is 0-dim, and no amount is negative.
  Value pad(Value input, Sizes before, Sizes after, Value fill);
  Value padWithZeros(Value input, Sizes before, Sizes after);
  Value gather(Value source, mlir::ValueRange indices, Ints dims, Sizes shape, bool wrap = false);
  Value scatter(Value base, Value updates, mlir::ValueRange indices, Ints dims,
                std::optional<Combiner> combiner = std::nullopt, bool wrap = false);

  Value reduce(Combiner combiner, Value input, Ints dims);
  Value scan(Combiner combiner, Value input, int64_t dim);
  Value argsort(Value input, bool descending);
  Value softmax(Value input, bool safe = false);
  Value normalize(Value input, double epsilon, bool centered);
  Value matmul(Value lhs, Value rhs);
  Value conv(Value input, Value filter, Ints strides, Ints padding, Ints dilations, int64_t groups);
  /// Has a new matmul or convolution of bytes sum in `i32`.
  Value withWideSums(Value product) const;

  /// These two broadcast `scale` and `zero`.
  Value quantize(Value input, Value scale, Value zero);
  Value dequantize(Value input, Value scale, Value zero);
  QuantizeRowsOp quantizeRows(Value input, int64_t block);

  void check(const Size &condition, llvm::StringRef message, Sizes values = {});
  Size bind(llvm::StringRef symbol, Value input);

  mlir::OpBuilder &builder;
  mlir::Location location;
};

/// How many windows of `width` taps fit in `extent` elements.
Size windowCount(const Size &extent, const Size &width, int64_t stride, int64_t dilation);

} // namespace kiln
