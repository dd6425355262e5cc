// Reading and writing at indices along one dimension.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// `x`, cut down to the sizes of `indices` in every dimension but `kept`.
Tensor cropTo(Tensor x, const Tensor &indices, std::optional<int64_t> kept) {
  if (x.rank() != indices.rank())
    reject("the index has {0} dimensions, and the tensor {1}", {indices.rank(), x.rank()});
  for (int64_t dim : llvm::seq(x.rank())) {
    if (kept && dim == x.dim(*kept))
      continue;
    require(lessOrEqual(indices.size(dim), x.size(dim)),
            "the index has a size of {0} where the tensor has {1}",
            {indices.size(dim), x.size(dim)});
    x = x.slice(dim, 0, indices.size(dim));
  }
  return x;
}

Tensor asPositions(const Tensor &indices) {
  requireIndexDType(indices);
  return atLeastVector(indices).to(DType::I64);
}

Tensor asPositionVector(const Tensor &indices) {
  requireRank(atLeastVector(indices), 1, "the index");
  return asPositions(indices);
}

Tensor gather(const Tensor &self, int64_t dim, const Tensor &indices, Ignored /*sparseGrad*/) {
  dim = self.dim(dim);
  if (indices.numel() == 0)
    return full(indices.shape(), 0, self.dtype());
  Tensor positions = asPositions(indices);
  return takeAlong(cropTo(atLeastVector(self), positions, dim), dim, positions)
      .reshape(indices.shape());
}

Tensor takeAlongDim(const Tensor &self, const Tensor &indices, std::optional<int64_t> dim) {
  if (!dim)
    return self.flatten().take(0, asPositions(indices).flatten());
  requireRank(indices, self.rank(), "the index");
  Tensor x = atLeastVector(self);
  Tensor positions = asPositions(indices);
  Shape shape = broadcastShapes(shapeWith(x, *dim, {1}), positions.shape());
  positions = positions.expand(shape);
  Tensor result = takeAlong(x.expand(shapeWith(positions, *dim, {x.size(*dim)})), *dim, positions,
                            /*wrap=*/true);
  return self.rank() == 0 ? result.squeeze(0) : result;
}

Tensor indexSelect(const Tensor &self, int64_t dim, const Tensor &indices) {
  Tensor positions = asPositionVector(indices);
  // PyTorch checks the indices even of rows that have no elements.
  if (self.numel() == 0)
    return full({self.size(dim)}, 0, self.dtype())
        .take(0, positions)
        .along(dim, self.rank())
        .expand(shapeWith(self, dim, positions.shape()));
  Tensor result = atLeastVector(self).take(dim, positions);
  return self.rank() == 0 ? withShape(result, {1}, "the index").squeeze(0) : result;
}

/// How updates are combined with what is there. With no name they replace it.
struct Reduction {
  std::string name;
  bool includesSelf = true;

  std::optional<Combiner> combiner() const {
    if (name == "sum" || name == "add" || name == "mean")
      return Combiner::Sum;
    if (name == "prod" || name == "multiply")
      return Combiner::Product;
    if (name == "amin" || name == "amax" || name == "min" || name == "max")
      return name.ends_with("min") ? Combiner::Min : Combiner::Max;
    if (!name.empty())
      reject("unknown reduction '" + name + "'");
    return std::nullopt;
  }
};

Tensor identityOf(Combiner combiner, DType dtype) {
  if (combiner == Combiner::Min || combiner == Combiner::Max)
    return combiner == Combiner::Min ? highest(dtype) : lowest(dtype);
  return full({}, combiner == Combiner::Product ? 1 : 0, dtype);
}

/// The operands have one rank, and but for `dim` the shape of `base`.
Tensor putReduced(const Tensor &base, int64_t dim, const Tensor &positions, const Tensor &updates,
                  const Reduction &reduction) {
  std::optional<Combiner> combiner = reduction.combiner();
  if (!combiner)
    return putAlong(base, dim, positions, updates);
  Tensor x = base.widen();
  if (!reduction.includesSelf)
    x = putAlong(x, dim, positions, identityOf(*combiner, x.dtype()).expand(updates.shape()));
  x = putAlong(x, dim, positions, updates.widen(), combiner);
  if (reduction.name != "mean")
    return x.to(base.dtype());
  Tensor counts = putAlong(full(x.shape(), reduction.includesSelf, DType::I64), dim, positions,
                           full(updates.shape(), 1, DType::I64), Combiner::Sum);
  Tensor divisor = maximum(counts, 1).to(x.dtype());
  return (isFloat(x.dtype()) ? x / divisor : floorDivide(x, divisor)).to(base.dtype());
}

Tensor scatter(const Tensor &self, int64_t dim, const Tensor &indices, const Datum &source,
               const Reduction &reduction) {
  dim = self.dim(dim);
  if (indices.numel() == 0)
    return self;
  Tensor positions = asPositions(indices);
  Tensor updates = source.is(Datum::Kind::Scalar)
                       ? source.scalar().toChecked(self.dtype()).expand(positions.shape())
                       : cropTo(atLeastVector(source.tensor()), positions, std::nullopt);
  requireSameDType(self, updates);
  Tensor base = atLeastVector(self);
  Tensor corner = putReduced(cropTo(base, positions, dim), dim, positions, updates, reduction);
  return Tensor(graph().insert(base, corner, Shape(base.rank(), 0), Shape(base.rank(), 1)))
      .reshape(self.shape());
}

/// Writes whole slices along `dim`.
Tensor putSlices(const Tensor &self, int64_t dim, const Tensor &indices, const Tensor &source,
                 const Reduction &reduction) {
  requireSameDType(self, source);
  Tensor base = atLeastVector(self);
  Tensor positions = asPositionVector(indices);
  Tensor updates =
      withShape(atLeastVector(source), shapeWith(base, dim, {positions.size(0)}), "the source");
  return putReduced(base, dim, positions.along(dim, base.rank()), updates, reduction)
      .reshape(self.shape());
}

Tensor indexFill(const Operand &self, int64_t dim, const Tensor &indices, const Operand &value) {
  requireRank(value, 0, "the value");
  Tensor base = atLeastVector(self);
  Tensor chosen = flagsAt(asPositionVector(indices), base.size(dim));
  return where(chosen.along(dim, base.rank()), value.checked(), base).reshape(self.shape());
}

Tensor put(const Tensor &self, const Tensor &indices, const Tensor &source, bool accumulate) {
  requireSameDType(self, source);
  Tensor positions = asPositions(indices).flatten();
  Tensor updates = withShape(source.flatten(), positions.shape(), "the source");
  return putAlong(self.flatten(), 0, positions, updates,
                  accumulate ? std::optional(Combiner::Sum) : std::nullopt, /*wrap=*/true)
      .reshape(self.shape());
}

void defineWrites(OperatorTable &table) {
  using Name = std::string;
  table.defineDense("scatter.{src,value}",
                    [](Tensor self, int64_t dim, Tensor index, Datum source) {
                      return scatter(self, dim, index, source, {});
                    });
  table.defineDense("scatter.{,value_}reduce",
                    [](Tensor self, int64_t dim, Tensor index, Datum source, Name name) {
                      return scatter(self, dim, index, source, {name});
                    });
  table.defineDense("scatter_add", [](Tensor self, int64_t dim, Tensor index, Tensor source) {
    return scatter(self, dim, index, source, {"sum"});
  });
  table.defineDense("scatter_reduce.two", [](Tensor self, int64_t dim, Tensor index, Tensor source,
                                             Name name, bool includesSelf) {
    return scatter(self, dim, index, source, {name, includesSelf});
  });
  table.defineDense("index_copy", [](Tensor self, int64_t dim, Tensor index, Tensor source) {
    return putSlices(self, dim, index, source, {});
  });
  table.defineDense(
      "index_add", [](Tensor self, int64_t dim, Tensor index, Tensor source, Scalar alpha) {
        Tensor scaled = alpha.constant() == 1 ? source : source * alpha.toChecked(source.dtype());
        return putSlices(self, dim, index, scaled, {"sum"});
      });
  table.defineDense("index_reduce", [](Tensor self, int64_t dim, Tensor index, Tensor source,
                                       Name name, bool includesSelf) {
    return putSlices(self, dim, index, source, {name, includesSelf});
  });
  table.define("index_fill.int_{Tensor,Scalar}", Promotion::Filling, indexFill);
  table.defineDense("put", put);
}

/// A reduction by its name, and its identity.
std::pair<Combiner, double> segmentCombiner(const std::string &name) {
  if (name == "sum" || name == "mean")
    return {Combiner::Sum, 0};
  if (name == "prod")
    return {Combiner::Product, 1};
  if (name == "max" || name == "amax")
    return {Combiner::Max, -INFINITY};
  if (name == "min" || name == "amin")
    return {Combiner::Min, INFINITY};
  reject("unknown reduction '" + name + "'");
}

/// Where each segment starts along the last dimension, and where the last one ends.
Tensor segmentOffsets(const OptionalTensor &lengths, const OptionalTensor &offsets) {
  if (!lengths && !offsets)
    reject("expected lengths or offsets");
  const Tensor &given = offsets ? *offsets : *lengths;
  requireIndexDType(given);
  requireLeastRank(given, 1);
  if (!offsets)
    return padAlong(scan(Combiner::Sum, given.to(DType::I64), -1), -1, 1, 0, tensorOf(0));
  require(less(0, given.size(-1)), "expected at least one offset");
  return given.to(DType::I64);
}

Tensor reduceSegments(const Tensor &data, const std::string &name, const OptionalTensor &lengths,
                      const OptionalTensor &indices, const OptionalTensor &givenOffsets,
                      int64_t axis, bool isUnchecked, const std::optional<Scalar> &initial) {
  requireFloat(data);
  Tensor offsets = segmentOffsets(lengths, givenOffsets);
  axis = data.dim(axis);
  if (indices || axis != offsets.rank() - 1)
    reject("the axis must be the last dimension of the lengths or offsets, and indices None");
  auto [combiner, identity] = segmentCombiner(name);
  Size count = offsets.size(-1) - 1;
  Shape outer(llvm::ArrayRef(data.shape()).take_front(axis + 1));
  Tensor positions = iota(outer, axis);
  offsets = withShape(offsets, shapeWith(positions, axis, {count + 1}), "the segments");
  Tensor sizes = offsets.slice(axis, 1, count) - offsets.slice(axis, 0, count);
  Tensor extent = tensorOf(data.size(axis));
  requireAll(ge(sizes, 0), "a segment has a negative length");
  requireAll(ge(offsets, 0) & le(offsets, extent), "a segment lies outside the data");
  if (!givenOffsets && !isUnchecked)
    requireAll(eq(offsets.at(axis, count), extent), "the lengths must add up to the data's size");

  auto aligned = [&](const Tensor &x) {
    Shape shape = x.shape();
    shape.resize(data.rank(), 1);
    return x.reshape(shape);
  };
  // What precedes the first segment, or follows the last, goes to a spare slot at that end.
  Tensor slots = call("searchsorted.Tensor", offsets, positions, false, true, Datum(), Datum());
  Tensor x = data.widen();
  Tensor start = initial ? initial->to(x.dtype()) : full({}, identity, x.dtype());
  Tensor result =
      putAlong(start.expand(shapeWith(x, axis, {count + 2})), axis, aligned(slots), x, combiner)
          .slice(axis, 1, count);
  if (name == "mean")
    result = result / aligned(initial ? maximum(sizes, 1) : sizes).to(x.dtype());
  return result.to(data.dtype());
}

} // namespace

void defineGathers(OperatorTable &table) {
  table.defineDense("segment_reduce", reduceSegments);
  table.defineDense("gather", gather);
  table.defineDense("take_along_dim", takeAlongDim);
  table.defineDense("index_select", indexSelect);
  table.defineDense("take", [](Tensor self, Tensor indices) {
    requireIndexDType(indices);
    return self.flatten().take(0, indices, /*wrap=*/true);
  });
  defineWrites(table);
}

} // namespace kiln::ts
