#include "dialects/ts/operators/Composites.h"

#include "dialects/ts/Limits.h"

using llvm::ArrayRef;

namespace kiln::ts {
namespace {

/// Longer iterations become loops, so that compile time does not grow with their length.
constexpr int64_t kMostUnrolledSteps = 3;

/// The `dims` of a gather or a scatter that is indexed along `dim` alone.
Ints indexedAlong(const Tensor &x, int64_t dim) {
  Ints dims = dimRange(0, x.rank());
  dims[x.dim(dim)] = -1;
  return dims;
}

} // namespace

void requireRank(const Tensor &x, int64_t rank, llvm::StringRef what) {
  if (x.rank() != rank)
    reject(what + " must have {0} dimensions, not {1}", {rank, x.rank()});
}

void requireLeastRank(const Tensor &x, int64_t rank) {
  if (x.rank() < rank)
    reject("expected at least {0} dimensions, but got {1}", {rank, x.rank()});
}

void requireMostRank(const Tensor &x, int64_t rank) {
  if (x.rank() > rank)
    reject("expected at most {0} dimensions, but got {1}", {rank, x.rank()});
}

void requireNotBool(const Tensor &x) {
  if (x.dtype() == DType::Bool)
    reject("not defined for bool tensors");
}

void requireMask(const Tensor &mask) {
  if (mask.dtype() != DType::Bool)
    reject("the mask must be bool, not " + nameOf(mask.dtype()));
}

void requireIndexDType(const Tensor &indices) {
  if (indices.dtype() != DType::I64 && indices.dtype() != DType::I32)
    reject("indices must be i64 or i32, not " + nameOf(indices.dtype()));
}

void requireAll(const Tensor &condition, const llvm::Twine &message) {
  Tensor all = condition.reduce(Combiner::Min, reducedDims(condition), /*keepDims=*/false);
  require(less(0, bindCount(all.to(DType::I64))), message);
}

void refuseTraining(llvm::StringRef what) {
  unsupported(what + " in training mode; call .eval() on the model and trace it again");
}

int64_t fixed(const Size &size, llvm::StringRef what) {
  if (!size.isConstant())
    unsupported(what + " that is known only at run time");
  return size.constantTerm();
}

int64_t listLength(const Size &count) {
  if (fixed(count, "a number of parts") > kMostItems)
    unsupported("a list or a string of more than " + llvm::Twine(kMostItems) + " items");
  return count.constantTerm();
}

Shape shapeWith(const Tensor &x, int64_t dim, ArrayRef<Size> sizes) {
  if (x.rank() == 0)
    reject("a 0-dim tensor has no dimension {0}", {dim});
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + x.dim(dim)), sizes.begin(), sizes.end());
  return shape;
}

Tensor atLeastVector(const Tensor &x) { return x.rank() == 0 ? x.unsqueeze(0) : x; }

Tensor isFinite(const Tensor &x) {
  return isFloat(x.dtype()) ? lt(abs(x), INFINITY) : full(x.shape(), 1, DType::Bool);
}

Tensor fitTo(Tensor x, ArrayRef<Size> shape) {
  while (x.rank() > std::ssize(shape) && x.size(0) == 1)
    x = x.squeeze(0);
  return x.expand(shape);
}

Tensor flip(const Tensor &x, int64_t dim) {
  Size extent = x.size(dim);
  return extent == 0 || extent == 1 ? x : x.slice(dim, extent - 1, extent, -1);
}

Tensor repeatEach(const Tensor &x, int64_t dim, const Size &count) {
  Size extent = x.size(dim);
  return x.reshape(shapeWith(x, dim, {extent, 1}))
      .expand(shapeWith(x, dim, {extent, count}))
      .reshape(shapeWith(x, dim, {extent * count}));
}

Tensor padAlong(const Tensor &x, int64_t dim, const Size &before, const Size &after,
                const Tensor &fill) {
  return insertAlong(fill.expand(shapeWith(x, dim, {before + x.size(dim) + after})), dim, x,
                     before);
}

Tensor insertAlong(const Tensor &base, int64_t dim, const Tensor &update, const Size &start,
                   const Size &step) {
  Shape starts(base.rank(), 0);
  Shape steps(base.rank(), 1);
  starts[base.dim(dim)] = start;
  steps[base.dim(dim)] = step;
  return graph().insert(base, update, starts, steps);
}

Tensor takeAlong(const Tensor &x, int64_t dim, const Tensor &indices, bool wrap) {
  return graph().gather(x, indices.value(), indexedAlong(x, dim), indices.shape(), wrap);
}

Tensor putAlong(const Tensor &base, int64_t dim, const Tensor &indices, const Tensor &updates,
                std::optional<Combiner> combiner, bool wrap) {
  return graph().scatter(base, updates, indices.expand(updates.shape()).value(),
                         indexedAlong(base, dim), combiner, wrap);
}

Tensor scan(Combiner combiner, const Tensor &x, int64_t dim) {
  dim = x.dim(dim);
  return x.rank() == 0 ? x : Tensor(graph().scan(combiner, x, dim));
}

Tensor argsort(const Tensor &x, int64_t dim, bool descending) {
  dim = x.dim(dim);
  if (x.rank() == 0)
    return tensorOf(0);
  return Tensor(graph().argsort(x.moveDim(dim, -1), descending)).moveDim(-1, dim);
}

Tensor positionsOf(const Tensor &flags) {
  Tensor ones = flags.to(DType::I64);
  Size count = bindCount(ones.sum({0}, /*keepDims=*/false));
  // The false ones all go to one spare slot at the end.
  Tensor slots = where(flags, scan(Combiner::Sum, ones, 0) - 1, tensorOf(count));
  return putAlong(full({count + 1}, 0, DType::I64), 0, slots, arange(flags.size(0)))
      .slice(0, 0, count);
}

Tensor flagsAt(const Tensor &positions, const Size &count) {
  return putAlong(full({count}, 0, DType::Bool), 0, positions,
                  full(positions.shape(), 1, DType::Bool), std::nullopt, /*wrap=*/true);
}

Size greatestOf(const Tensor &counts, int64_t least) {
  Tensor greatest = counts.reduce(Combiner::Max, reducedDims(counts), /*keepDims=*/false);
  return bindCount(maximum(greatest, tensorOf(least)));
}

Size bitLength(const Size &count) {
  if (count.isConstant())
    return llvm::bit_width(static_cast<uint64_t>(count.constantTerm()));
  Tensor halved = map(Function::Shr, tensorOf(count), arange(63));
  return bindCount(gt(halved, 0).to(DType::I64).sum({0}, /*keepDims=*/false));
}

Tensors iterate(const Size &count, Tensors carried,
                llvm::function_ref<Tensors(const Size &, const Tensors &)> step) {
  if (count.isConstant() && count.constantTerm() <= kMostUnrolledSteps) {
    for (int64_t index = 0; index < count.constantTerm(); ++index)
      carried = step(index, carried);
    return carried;
  }
  auto valuesOf = [](const Tensors &tensors) {
    return llvm::map_to_vector(tensors, [](const Tensor &x) { return x.value(); });
  };
  mlir::OpBuilder &builder = graph().builder;
  mlir::Location location = graph().location;
  auto inputs = valuesOf(carried);
  auto types = llvm::to_vector(mlir::ValueRange(inputs).getTypes());
  std::string symbol = Expansion::current().freshSymbol(/*nonNegative=*/true);
  Size index = Size::symbol(symbol);
  auto loop = WhileOp::create(builder, location, types, less(index, count),
                              builder.getStrArrayAttr({symbol}), Shape{0}, inputs);
  mlir::OpBuilder::InsertionGuard guard(builder);
  mlir::Block *body = builder.createBlock(
      &loop.getBody(), {}, types, llvm::SmallVector<mlir::Location>(types.size(), location));
  auto next = valuesOf(step(index, Tensors(body->args_begin(), body->args_end())));
  kiln::YieldOp::create(builder, location, Shape{index + 1}, next);
  return {loop->result_begin(), loop->result_end()};
}

} // namespace kiln::ts
