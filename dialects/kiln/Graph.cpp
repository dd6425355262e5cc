#include "dialects/kiln/Graph.h"

#include "llvm/ADT/APSInt.h"

using namespace mlir;

namespace kiln {

Size windowCount(const Size &extent, const Size &width, int64_t stride, int64_t dilation) {
  return floorDiv(extent - (width - 1) * dilation - 1, stride) + 1;
}

Value Graph::constant(double value, Sizes shape, DType dtype) {
  if (dtype == DType::Bool)
    return integerConstant(value != 0, shape, dtype);
  if (isInteger(dtype)) {
    bool fits = value >= -0x1p63 && value < 0x1p63;
    return integerConstant(fits ? static_cast<int64_t>(value) : INT64_MIN, shape, dtype);
  }
  // PyTorch reaches the half types through f32.
  double narrowed = dtype == DType::F64 ? value : static_cast<float>(value);
  RankedTensorType result = type(shape, dtype);
  return ConstantOp::create(builder, location, result,
                            builder.getFloatAttr(result.getElementType(), narrowed));
}

Value Graph::integerConstant(int64_t value, Sizes shape, DType dtype) {
  if (isFloat(dtype))
    return constant(dtype == DType::F64 ? static_cast<double>(value) : static_cast<float>(value),
                    shape, dtype);
  RankedTensorType result = type(shape, dtype);
  APInt bits = APInt(64, dtype == DType::Bool ? value != 0 : value, /*isSigned=*/true)
                   .zextOrTrunc(result.getElementTypeBitWidth());
  return ConstantOp::create(builder, location, result,
                            builder.getIntegerAttr(result.getElementType(), bits));
}

Value Graph::size(const Size &value, Sizes shape) {
  if (value.isConstant())
    return integerConstant(value.constantTerm(), shape, DType::I64);
  return SizeOp::create(builder, location, type(shape, DType::I64), value);
}

Value Graph::iota(Sizes shape, int64_t dim) {
  return IotaOp::create(builder, location, type(shape, DType::I64), dim);
}

Value Graph::map(Function function, ValueRange inputs) {
  return MapOp::create(builder, location, function, inputs);
}

Value Graph::cast(Value input, DType dtype, bool checked) {
  if (dtypeOf(input) == dtype)
    return input;
  return CastOp::create(builder, location, type(shapeOf(input), dtype), input, checked);
}

Value Graph::reshape(Value input, Sizes shape) {
  if (llvm::equal(shapeOf(input), shape))
    return input;
  return ReshapeOp::create(builder, location, type(shape, dtypeOf(input)), input);
}

Value Graph::permute(Value input, Ints order) {
  if (llvm::is_sorted(order))
    return input;
  return PermuteOp::create(builder, location, input, order);
}

Value Graph::transpose(Value input) {
  auto order = llvm::to_vector(llvm::seq(rankOf(input)));
  std::swap(order.end()[-1], order.end()[-2]);
  return permute(input, order);
}

Value Graph::broadcast(Value input, Sizes shape) {
  Shape from = shapeOf(input);
  from.insert(from.begin(), shape.size() - from.size(), 1);
  input = reshape(input, from);
  if (llvm::equal(from, shape))
    return input;
  return BroadcastOp::create(builder, location, type(shape, dtypeOf(input)), input);
}

Value Graph::slice(Value input, int64_t dim, const Size &start, const Size &count,
                   const Size &step) {
  Shape shape = shapeOf(input);
  if (start == 0 && step == 1 && count == shape[dim])
    return input;
  shape[dim] = count;
  return SliceOp::create(builder, location, type(shape, dtypeOf(input)), input, dim, start, step);
}

Value Graph::window(Value input, int64_t dim, const Size &count, const Size &width, int64_t stride,
                    int64_t dilation) {
  Shape shape = shapeOf(input);
  shape[dim] = count;
  shape.push_back(width);
  return WindowOp::create(builder, location, type(shape, dtypeOf(input)), input, dim, stride,
                          dilation);
}

Value Graph::concat(ValueRange inputs, int64_t dim) {
  if (inputs.size() == 1)
    return inputs.front();
  return ConcatOp::create(builder, location, inputs, dim);
}

Value Graph::insert(Value base, Value update, Sizes starts, Sizes steps) {
  if (base.getType() == update.getType())
    return update;
  return InsertOp::create(builder, location, base, update, Shape(starts), Shape(steps));
}

Value Graph::pad(Value input, Sizes before, Sizes after, Value fill) {
  Shape shape = shapeOf(input);
  for (auto [size, first, last] : llvm::zip_equal(shape, before, after))
    size += first + last;
  if (shape == shapeOf(input))
    return input;
  return insert(broadcast(fill, shape), input, before, Shape(shape.size(), 1));
}

Value Graph::padWithZeros(Value input, Sizes before, Sizes after) {
  return pad(input, before, after, constant(0, {}, dtypeOf(input)));
}

Value Graph::gather(Value source, ValueRange indices, Ints dims, Sizes shape, bool wrap) {
  return GatherOp::create(builder, location, type(shape, dtypeOf(source)), source, indices, dims,
                          wrap);
}

Value Graph::scatter(Value base, Value updates, ValueRange indices, Ints dims,
                     std::optional<Combiner> combiner, bool wrap) {
  CombinerAttr attribute = combiner ? CombinerAttr::get(builder.getContext(), *combiner) : nullptr;
  return ScatterOp::create(builder, location, base, updates, indices, dims, attribute, wrap);
}

Value Graph::reduce(Combiner combiner, Value input, Ints dims) {
  Shape shape = shapeOf(input);
  if (llvm::all_of(dims, [&](int64_t dim) { return shape[dim] == 1; }))
    return input;
  auto sorted = llvm::to_vector(dims);
  llvm::sort(sorted);
  return ReduceOp::create(builder, location, combiner, input, sorted);
}

Value Graph::scan(Combiner combiner, Value input, int64_t dim) {
  return ScanOp::create(builder, location, combiner, input, dim);
}

Value Graph::argsort(Value input, bool descending) {
  return ArgsortOp::create(builder, location, input, descending);
}

Value Graph::softmax(Value input, bool safe) {
  return SoftmaxOp::create(builder, location, input, safe);
}

Value Graph::normalize(Value input, double epsilon, bool centered) {
  return NormalizeOp::create(builder, location, input, APFloat(epsilon), centered);
}

Value Graph::matmul(Value lhs, Value rhs) { return MatmulOp::create(builder, location, lhs, rhs); }

Value Graph::conv(Value input, Value filter, Ints strides, Ints padding, Ints dilations,
                  int64_t groups) {
  return ConvOp::create(builder, location, input, filter, strides, padding, dilations, groups);
}

Value Graph::withWideSums(Value product) const {
  product.setType(type(shapeOf(product), DType::I32));
  return product;
}

Value Graph::quantize(Value input, Value scale, Value zero) {
  Value scales = broadcast(scale, shapeOf(input));
  return QuantizeOp::create(builder, location, input, scales, broadcast(zero, shapeOf(input)));
}

Value Graph::dequantize(Value input, Value scale, Value zero) {
  Value scales = broadcast(scale, shapeOf(input));
  return DequantizeOp::create(builder, location, input, scales, broadcast(zero, shapeOf(input)));
}

QuantizeRowsOp Graph::quantizeRows(Value input, int64_t block) {
  Shape values = shapeOf(input), scales = values;
  values.back() = ceilDiv(values.back(), block) * block;
  scales.back() = 1;
  return QuantizeRowsOp::create(builder, location, type(values, DType::U8),
                                type(scales, DType::F32), input, block);
}

void Graph::check(const Size &condition, StringRef message, Sizes values) {
  if (condition.constant().value_or(0) == 0)
    CheckOp::create(builder, location, condition, message, Shape(values));
}

Size Graph::bind(StringRef symbol, Value input) {
  BindOp::create(builder, location, symbol, input);
  return Size::symbol(symbol);
}

} // namespace kiln
