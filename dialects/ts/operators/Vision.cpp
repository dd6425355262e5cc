// torchvision's suppression of boxes, and its deformable convolution.

#include "dialects/ts/operators/Vision.h"

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// Which of `count` candidates are kept, when each that is kept rules out the later ones that clash
/// with it. Only those that are kept cost a step.
Tensor sieve(const Size &count, llvm::function_ref<Tensor(const Size &)> clashesWith) {
  require(lessOrEqual(count, INT32_MAX), "there are too many boxes");
  mlir::OpBuilder &builder = graph().builder;
  mlir::Value all = full({count}, 1, DType::Bool);
  std::string symbol = Expansion::current().freshSymbol(/*nonNegative=*/true);
  Size index = Size::symbol(symbol);
  auto loop = WhileOp::create(builder, graph().location, all.getType(), less(index, count),
                              builder.getStrArrayAttr({symbol}), Shape{0}, all);
  mlir::OpBuilder::InsertionGuard guard(builder);
  mlir::Block *body = builder.createBlock(&loop.getBody(), {}, all.getType(), graph().location);
  Tensor places = arange(count).to(DType::I32), isLater = gt(places, tensorOf(index, DType::I32));
  Tensor flags = Tensor(body->getArgument(0)) & ~(clashesWith(index) & isLater);
  Tensor next = where(flags & isLater, places, tensorOf(count, DType::I32))
                    .reduce(Combiner::Min, {0}, /*keepDims=*/false);
  kiln::YieldOp::create(builder, graph().location, Shape{bindCount(next.to(DType::I64))},
                        flags.value());
  return Tensor(loop->getResult(0));
}

Tensor suppress(const Tensor &boxes, const Tensor &scores, const Scalar &threshold) {
  requireFloat(boxes);
  requireSameDType(boxes, scores);
  requireRank(scores, 1, "the scores");
  Size count = scores.size(0);
  Tensor order = argsort(scores, 0, /*descending=*/true);
  Tensor ranked = withShape(boxes, {count, 4}, "the boxes").widen().transpose().take(1, order);
  Tensors sides;
  for (int64_t side : llvm::seq(4))
    sides.push_back(ranked.at(0, side));
  Tensor areas = (sides[2] - sides[0]) * (sides[3] - sides[1]);
  // The greatest overlap of this dtype that is not above the threshold.
  Tensor exact = threshold.to(DType::F64), limit = exact.to(areas.dtype());
  limit = where(gt(limit.to(DType::F64), exact), call("nextafter", limit, lowest(limit.dtype())),
                limit);

  Tensor kept = sieve(count, [&](const Size &best) {
    auto shared = [&](int low, int high) {
      return maximum(minimum(sides[high], sides[high].at(0, best)) -
                         maximum(sides[low], sides[low].at(0, best)),
                     0);
    };
    Tensor both = shared(0, 2) * shared(1, 3);
    return gt(both / (areas.at(0, best) + areas - both), limit);
  });
  return order.take(0, positionsOf(kept));
}

/// Along one dimension of the image.
struct Sliding {
  Size stride, padding, dilation;
};

Tensor deform(const Tensor &input, const Tensor &weight, const Tensor &offsets, const Tensor &mask,
              const Tensor &bias, std::array<Sliding, 2> axes, const Size &groups,
              const Size &offsetGroups, bool usesMask) {
  requireFloat(input);
  requireRank(input, 4, "the input");
  requireRank(weight, 4, "the weight");
  for (const Tensor &other : {weight, offsets, bias, usesMask ? mask : input})
    requireSameDType(input, other);
  Size batch = input.size(0), channels = input.size(1), filters = weight.size(0);
  require(both(both(less(0, groups), less(0, offsetGroups)),
               both(equal(weight.size(1) * groups, channels),
                    equal(mod(filters, groups) + mod(channels, offsetGroups), 0))),
          "{0} channels and {1} filters cannot form these groups", {channels, filters});
  Shape outputs;
  for (auto [i, axis] : llvm::enumerate(axes)) {
    require(both(less(0, axis.stride), less(0, axis.dilation)), "steps must be positive");
    Size room = input.size(i + 2) + 2 * axis.padding - axis.dilation * (weight.size(i + 2) - 1);
    require(both(less(0, room), less(0, input.size(i + 2))), "the input is too small");
    outputs.push_back(floorDiv(room - 1, axis.stride) + 1);
  }

  // These are laid out as `[batch, y, x, tap's y, tap's x, group, channel]`.
  auto perTap = [&](const Tensor &x, const Size &parts, const char *what) {
    Size taps = weight.size(2) * weight.size(3);
    return withShape(x, {batch, offsetGroups * taps * parts, outputs[0], outputs[1]}, what)
        .widen()
        .reshape(
            {batch, offsetGroups, weight.size(2), weight.size(3), parts, outputs[0], outputs[1]})
        .permute({0, 5, 6, 2, 3, 1, 4});
  };
  Tensor shifts = perTap(offsets, 2, "the offsets");
  auto placesAlong = [&](int64_t i) {
    Tensor regular = (arange(outputs[i]) * tensorOf(axes[i].stride)).along(i + 1, 7) +
                     (arange(weight.size(i + 2)) * tensorOf(axes[i].dilation)).along(i + 3, 7);
    return (regular - tensorOf(axes[i].padding)).to(shifts.dtype()) + shifts.slice(6, i, 1);
  };
  Tensor y = placesAlong(0), x = placesAlong(1);
  Tensor image = input.permute({0, 2, 3, 1})
                     .reshape({batch, input.size(2), input.size(3), offsetGroups,
                               floorDiv(channels, offsetGroups)});
  auto corner = [&](int down, int right) {
    Tensor row = floor(y) + down, column = floor(x) + right;
    Tensor isInside = ge(row, 0) & lt(row, tensorOf(input.size(2), row.dtype())) & ge(column, 0) &
                      lt(column, tensorOf(input.size(3), row.dtype()));
    Tensor pixels =
        readPixels(image, arange(batch).along(0, 7), where(isInside, row, 0).to(DType::I64),
                   where(isInside, column, 0).to(DType::I64), {5, 6});
    Tensor share = (1 - abs(y - row)) * (1 - abs(x - column));
    return where(isInside, pixels.widen() * share, where(isNan(y) | isNan(x), y + x, 0));
  };
  Tensor columns = corner(0, 0) + corner(0, 1) + corner(1, 0) + corner(1, 1);
  if (usesMask)
    columns = columns * perTap(mask, 1, "the mask");

  Size pixels = batch * outputs[0] * outputs[1], taps = weight.size(2) * weight.size(3);
  Tensor rows = columns.reshape({pixels, taps, groups, weight.size(1)}).permute({2, 0, 1, 3});
  Tensor matrices = weight.widen()
                        .reshape({groups, floorDiv(filters, groups), weight.size(1), taps})
                        .permute({0, 3, 2, 1});
  Tensor sums = matmul(rows.flatten(2), matrices.flatten(1, 2)).transpose(0, 1);
  sums = sums.reshape({batch, outputs[0], outputs[1], filters}) +
         withShape(bias, {filters}, "the bias").widen();
  return sums.permute({0, 3, 1, 2}).to(input.dtype());
}

} // namespace

Tensor readPixels(const Tensor &image, const Tensor &batch, const Tensor &y, const Tensor &x,
                  llvm::ArrayRef<int64_t> others) {
  Shape shape = broadcastShapes(batch.shape(), broadcastShapes(y.shape(), x.shape()));
  Ints dims(3, -1);
  for (int64_t dim : others) {
    shape[dim] = image.size(std::ssize(dims));
    dims.push_back(dim);
  }
  auto indices = llvm::map_to_vector(
      Tensors{batch, y, x}, [&](const Tensor &index) { return index.expand(shape).value(); });
  return graph().gather(image, indices, dims, shape);
}

void defineVision(OperatorTable &table) {
  defineRegionPooling(table);
  table.defineDense("torchvision::nms", suppress);
  table.defineDense("torchvision::deform_conv2d",
                    [](Tensor input, Tensor weight, Tensor offsets, Tensor mask, Tensor bias,
                       Size strideY, Size strideX, Size padY, Size padX, Size dilationY,
                       Size dilationX, Size groups, Size offsetGroups, bool usesMask) {
                      return deform(input, weight, offsets, mask, bias,
                                    {{{strideY, padY, dilationY}, {strideX, padX, dilationX}}},
                                    groups, offsetGroups, usesMask);
                    });
}

} // namespace kiln::ts
