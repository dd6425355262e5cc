// Convolution and pooling, by linalg's names for them where it has any.

#include "passes/targets/linalg/TensorBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
namespace upstream = mlir::linalg;

namespace kiln::linalg {
namespace {

using Ints = ArrayRef<int64_t>;
using NamedOp = Value (*)(Emitter &, ValueRange inputs, Value output, Ints strides, Ints dilations);

template <typename Op>
Value named(Emitter &emitter, ValueRange inputs, Value output, Ints strides, Ints dilations) {
  return Op::create(emitter, output.getType(), inputs, output, emitter.getI64TensorAttr(strides),
                    emitter.getI64TensorAttr(dilations))
      ->getResult(0);
}

/// Each table is for 1, 2 and so on spatial dimensions.
constexpr NamedOp kDense[] = {named<upstream::Conv1DNcwFcwOp>, named<upstream::Conv2DNchwFchwOp>,
                              named<upstream::Conv3DNcdhwFcdhwOp>};
constexpr NamedOp kDepthwise[] = {named<upstream::DepthwiseConv1DNcwCwOp>,
                                  named<upstream::DepthwiseConv2DNchwChwOp>};
constexpr NamedOp kSumPools[] = {named<upstream::PoolingNcwSumOp>,
                                 named<upstream::PoolingNchwSumOp>};
constexpr NamedOp kMaxPools[] = {named<upstream::PoolingNcwMaxOp>,
                                 named<upstream::PoolingNchwMaxOp>};

/// The part of `shape` that windows of these widths touch, to make `result`. IREE fails on some
/// inputs that are larger than that.
Shape reachOf(Shape shape, ArrayRef<Size> result, ArrayRef<Size> widths, Ints strides,
              Ints dilations) {
  for (auto [size, count, width, stride, dilation] :
       llvm::zip_equal(MutableArrayRef(shape).take_back(widths.size()),
                       result.take_back(widths.size()), widths, strides, dilations))
    if (stride > 1 || size.isConstant())
      size = min(size, max((count - 1) * stride + (width - 1) * dilation + 1, 0));
  return shape;
}

Value crop(TensorBuilder &builder, Value tensor, const Shape &from, const Shape &to) {
  return from == to ? tensor : builder.slice(tensor, Shape(to.size(), 0), to);
}

class Convolution : TensorBuilder {
public:
  Convolution(Lowering &lowering, ConvOp op)
      : TensorBuilder(lowering), op(op), spatial(rankOf(op) - 2), padded(shapeOf(op.getInput())) {
    Shape before(2, 0);
    llvm::append_range(before, op.getPadding());
    for (auto [size, amount] : llvm::zip_equal(padded, before))
      size += 2 * amount;
    Shape reach = reachOf(padded, shapeOf(op), ArrayRef(shapeOf(op.getFilter())).drop_front(2),
                          op.getStrides(), op.getDilations());
    for (auto [size, own, amount, needed] :
         llvm::zip_equal(padded, shapeOf(op.getInput()), before, reach))
      size = max(own + amount, needed);
    images = pad(lowered(op.getInput()), shapeOf(op.getInput()), before, padded,
                 lowering.identity(Combiner::Sum, dtypeOf(op.getInput())));
    images = crop(*this, images, padded, reach);
    padded = reach;
  }

  Value lower() {
    Shape filter = shapeOf(op.getFilter());
    if (op.getGroups() == 1 && spatial <= std::ssize(kDense))
      return build(kDense[spatial - 1], {images, lowered(op.getFilter())}, shapeOf(op));
    if (filter[0] == op.getGroups() && filter[1] == 1 && spatial <= std::ssize(kDepthwise)) {
      filter.erase(filter.begin() + 1);
      return build(kDepthwise[spatial - 1], {images, reshape(op.getFilter(), filter)}, shapeOf(op));
    }
    Emitter::Values inputs{reshape(images, padded, grouped(padded, 1)),
                           reshape(op.getFilter(), grouped(filter, 0))};
    Shape shape = grouped(shapeOf(op), 1);
    Value result = spatial == 2 ? build(named<upstream::Conv2DNgchwGfchwOp>, inputs, shape)
                                : spellOut(inputs[0], inputs[1], shape);
    return reshape(result, shape, shapeOf(op));
  }

private:
  Shape grouped(Shape shape, int dim) {
    shape[dim] = floorDiv(shape[dim], op.getGroups());
    shape.insert(shape.begin() + dim, op.getGroups());
    return shape;
  }

  Value zeros(Sizes shape) { return filled(shape, lowering.identity(Combiner::Sum, dtypeOf(op))); }

  Value build(NamedOp create, ValueRange inputs, Sizes shape) {
    return create(emitter, inputs, zeros(shape), op.getStrides(), op.getDilations());
  }

  /// The loops are image, group, filter, output space, channel and window.
  Value spellOut(Value groups, Value filters, Sizes shape) {
    SmallVector<AffineExpr> all = loops(0, 2 * spatial + 4);
    Indexed input{groups, {all[0], all[1], all[spatial + 3]}};
    for (int64_t i = 0; i < spatial; ++i)
      input.at.push_back(all[3 + i] * op.getStrides()[i] +
                         all[spatial + 4 + i] * op.getDilations()[i]);
    Indexed filter{filters, loops(1, 2)};
    filter.at.append(loops(spatial + 3, spatial + 1));
    Indexed sums{zeros(shape), loops(0, spatial + 3)};
    return generic({input, filter}, sums, std::ssize(all), [&](ValueRange elements) {
      auto factor = [&](int i) {
        return number(lowering.convert(elements[i], dtypeOf(op.getInput()), dtypeOf(op)));
      };
      return Value(factor(0) * factor(1) + number(elements[2]));
    });
  }

  ConvOp op;
  int64_t spatial;
  Shape padded;
  Value images;
};

/// The windows that `op` reduces, in order, if they are along the last dimensions of a tensor.
SmallVector<WindowOp> windowsUnder(ReduceOp op) {
  auto count = std::ssize(op.getDims());
  int64_t rank = rankOf(op) - count;
  SmallVector<WindowOp> windows(count);
  Value input = op.getInput();
  for (int64_t i : llvm::reverse(llvm::seq(count))) {
    windows[i] = input.getDefiningOp<WindowOp>();
    if (!windows[i] || op.getDims()[i] != rank + i ||
        std::cmp_not_equal(windows[i].getDim(), rank - count + i))
      return {};
    input = windows[i].getInput();
  }
  return windows;
}

} // namespace

Value lowerConvolution(Lowering &lowering, ConvOp op) { return Convolution(lowering, op).lower(); }

Value lowerPooling(Lowering &lowering, ReduceOp op, DType sumType) {
  ArrayRef<NamedOp> pools = op.getCombiner() == Combiner::Sum   ? ArrayRef(kSumPools)
                            : op.getCombiner() == Combiner::Max ? ArrayRef(kMaxPools)
                                                                : ArrayRef<NamedOp>();
  SmallVector<WindowOp> windows = windowsUnder(op);
  size_t spatial = windows.size();
  // linalg's poolings take every integer to be signed.
  if (spatial == 0 || spatial > pools.size() || !isFloat(dtypeOf(op)))
    return nullptr;

  auto asImages = [&](Shape shape) {
    if (shape.size() == spatial + 2)
      return shape;
    Shape images{1, product(leading(shape, spatial))};
    return appended(images, ArrayRef(shape).take_back(spatial));
  };
  TensorBuilder builder(lowering);
  Value input = windows.front().getInput();
  Shape pooled = leading(shapeOf(op), spatial);
  Shape widths(ArrayRef(shapeOf(op.getInput())).take_back(spatial));
  auto strides = llvm::map_to_vector(windows, [](WindowOp w) -> int64_t { return w.getStride(); });
  auto dilations =
      llvm::map_to_vector(windows, [](WindowOp w) -> int64_t { return w.getDilation(); });
  Shape reach = reachOf(shapeOf(input), pooled, widths, strides, dilations);
  Value images = crop(builder, builder.lowered(input), shapeOf(input), reach);
  Value result = pools[spatial - 1](
      lowering.emitter,
      {builder.reshape(images, reach, asImages(reach)), builder.empty(widths, dtypeOf(op))},
      builder.filled(asImages(pooled), lowering.identity(op.getCombiner(), sumType)), strides,
      dilations);
  return builder.reshape(result, asImages(pooled), pooled);
}

} // namespace kiln::linalg
