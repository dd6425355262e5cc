// Indexing with tensors and masks, as in `x[i, :, mask]`.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Indices = std::vector<OptionalTensor>;

bool isMask(const Tensor &index) { return isUnsigned(index.dtype()); }

/// The coordinates of the non-zero elements, in row-major order: a vector per dimension.
Tensors nonzeroCoordinates(const Tensor &self) {
  Tensor rest = positionsOf(self.to(DType::Bool).flatten());
  Tensors coordinates(std::max<int64_t>(self.rank(), 1));
  for (int64_t dim = self.rank() - 1; dim > 0; --dim) {
    coordinates[dim] = rest % tensorOf(self.size(dim));
    rest = rest / tensorOf(self.size(dim));
  }
  coordinates[0] = rest;
  return coordinates;
}

/// The elements that `self[indices]` refers to, in the terms of `kiln.gather`.
struct Selection {
  Shape shape;
  Ints dims;
  llvm::SmallVector<mlir::Value> positions;
};

/// Gives each dimension of `self` an `i64` index or none. A 0-dim mask adds a dimension.
Indices indexPerDimension(Tensor &self, const Indices &indices) {
  Indices result;
  for (const OptionalTensor &index : indices) {
    bool masks = index && isMask(*index);
    if (masks && index->rank() == 0)
      self = self.unsqueeze(std::ssize(result));
    int64_t covered = masks ? std::max<int64_t>(index->rank(), 1) : 1;
    if (std::ssize(result) + covered > self.rank())
      reject("too many indices for a tensor of {0} dimensions", {self.rank()});
    if (masks) {
      Shape sizes(llvm::ArrayRef(self.shape()).slice(result.size(), index->rank()));
      llvm::append_range(result, nonzeroCoordinates(withShape(*index, sizes, "the mask")));
    } else if (index) {
      requireIndexDType(*index);
      result.emplace_back(index->to(DType::I64));
    } else {
      result.emplace_back();
    }
  }
  result.resize(self.rank());
  return result;
}

Selection selectionOf(const Tensor &self, const Indices &indices) {
  Ints indexed;
  Shape picked;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (!index)
      continue;
    indexed.push_back(static_cast<int64_t>(dim));
    picked = broadcastShapes(picked, index->shape());
  }
  if (indexed.empty())
    reject("expected at least one index");
  // The indices' dimensions replace those they index if these are adjacent, and else go first.
  bool adjacent = indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  int64_t at = adjacent ? indexed.front() : 0;
  Selection selection;
  for (auto [dim, size] : llvm::enumerate(self.shape())) {
    if (static_cast<int64_t>(dim) == at)
      selection.shape.append(picked);
    selection.dims.push_back(indices[dim] ? -1 : std::ssize(selection.shape));
    if (!indices[dim])
      selection.shape.push_back(size);
  }
  for (int64_t dim : indexed) {
    Shape aligned = indices[dim]->shape();
    aligned.append(selection.shape.size() - at - picked.size(), 1);
    selection.positions.push_back(
        graph().broadcast(indices[dim]->reshape(aligned), selection.shape));
  }
  return selection;
}

Tensor index(Tensor self, const Indices &indices) {
  Indices perDimension = indexPerDimension(self, indices);
  Selection selection = selectionOf(self, perDimension);
  return graph().gather(self, selection.positions, selection.dims, selection.shape, /*wrap=*/true);
}

Tensor indexPut(const Tensor &self, const Indices &indices, Tensor values, bool accumulate) {
  bool oneValue = values.numel() == 1;
  if (!oneValue)
    requireSameDType(self, values);
  values = values.to(self.dtype());
  if (oneValue && !accumulate && indices.size() == 1 && indices[0] && isMask(*indices[0]) &&
      indices[0]->rank() <= self.rank()) {
    Shape sizes(llvm::ArrayRef(self.shape()).take_front(indices[0]->rank()));
    Tensor mask = withShape(*indices[0], sizes, "the mask").to(DType::Bool);
    sizes.resize(self.rank(), 1);
    return where(mask.reshape(sizes), values.reshape({}), self);
  }
  Tensor base = self;
  Indices perDimension = indexPerDimension(base, indices);
  Selection selection = selectionOf(base, perDimension);
  Tensor result =
      graph().scatter(base, fitTo(values, selection.shape), selection.positions, selection.dims,
                      accumulate ? std::optional(Combiner::Sum) : std::nullopt, /*wrap=*/true);
  return result.reshape(self.shape());
}

/// `indices` are moved into the range of `self`, whose empty dimensions gain an element for that.
std::pair<Tensor, Indices> withinBounds(Tensor self, Indices indices) {
  for (auto [dim, index] : llvm::enumerate(indices)) {
    if (!index)
      continue;
    requireIndexDType(*index);
    auto along = static_cast<int64_t>(dim);
    if (Size extent = self.size(along); !isKnown(less(0, extent)))
      self = padAlong(self, along, 0, max(extent, 1) - extent, full({}, 0, self.dtype()));
    Tensor extent = tensorOf(self.size(along));
    index = clamp(index->to(DType::I64), -extent, extent - 1);
  }
  return {self, indices};
}

Tensor indexUnderMask(const Tensor &self, const Tensor &mask, const Indices &indices,
                      const Scalar &fill) {
  auto [source, bounded] = withinBounds(self, indices);
  return where(mask, index(source, bounded), fill.to(self.dtype()));
}

Tensor accumulateUnderMask(const Tensor &self, const Tensor &mask, const Indices &indices,
                           const Tensor &values) {
  auto [base, bounded] = withinBounds(self, indices);
  Tensor sums = indexPut(base, bounded, where(mask, values, 0), /*accumulate=*/true);
  for (int64_t dim : llvm::seq(self.rank()))
    sums = sums.slice(dim, 0, self.size(dim));
  return sums;
}

Tensor nonzero(const Tensor &self) {
  return stack(nonzeroCoordinates(self), 1).slice(1, 0, self.rank());
}

Tensor firstNonzeros(const Tensor &self, const Size &count, const Size &fill) {
  Tensor found = nonzero(self);
  return padAlong(found, 0, 0, checkedShape({count})[0], tensorOf(fill)).slice(0, 0, count);
}

/// `self` and `mask`, broadcast together.
TensorPair withMask(const Tensor &self, const Tensor &mask) {
  requireMask(mask);
  Shape shape = broadcastShapes(self.shape(), mask.shape());
  return {self.expand(shape), mask.expand(shape)};
}

Tensor maskedSelect(const Tensor &self, const Tensor &given) {
  auto [x, mask] = withMask(self, given);
  return x.flatten().take(0, positionsOf(mask.flatten()));
}

Tensor maskedScatter(const Tensor &self, const Tensor &given, const Tensor &source) {
  requireSameDType(self, source);
  auto [x, mask] = withMask(self, given);
  Tensor flags = mask.flatten().to(DType::I64);
  Size needed = bindCount(flags.sum({0}, false));
  require(lessOrEqual(needed, source.numel()),
          "the mask needs {0} elements, and the source has {1}", {needed, source.numel()});
  // Counting from 1 lets the elements before the first true one read a spare slot.
  Tensor supply = padAlong(source.flatten(), 0, 1, 0, full({}, 0, x.dtype()));
  return where(mask, supply.take(0, scan(Combiner::Sum, flags, 0)).reshape(x.shape()), x);
}

} // namespace

void defineIndexing(OperatorTable &table) {
  table.define("{index,_unsafe_index}.Tensor{,_hacked_twin}", index);
  table.define("{,_unsafe_}index_put{,.hacked_twin}", indexPut);
  table.define("_index_put_impl{,.hacked_twin}",
               [](Tensor self, Indices indices, Tensor values, bool accumulate, Ignored) {
                 return indexPut(self, indices, values, accumulate);
               });
  table.define("_unsafe_masked_index", indexUnderMask);
  table.define("_unsafe_masked_index_put_accumulate", accumulateUnderMask);
  table.define("nonzero argwhere", nonzero);
  table.define("nonzero_numpy where", nonzeroCoordinates);
  table.define("nonzero_static", firstNonzeros);
  table.defineDense("masked_select", maskedSelect);
  table.defineDense("masked_scatter", maskedScatter);
}

} // namespace kiln::ts
