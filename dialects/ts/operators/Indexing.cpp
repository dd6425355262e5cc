// Reading and writing at positions that tensors give.

#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Indices = std::vector<std::optional<Tensor>>;

void requireIndexDType(const Tensor &indices) {
  if (indices.dtype() != DType::I64 && indices.dtype() != DType::I32)
    reject("indices must be i64 or i32, not " + nameOf(indices.dtype()));
}

bool isMask(const Tensor &index) { return isUnsigned(index.dtype()); }

/// The coordinates of the non-zero elements, in row-major order: a vector per dimension.
std::vector<Tensor> nonzeroCoordinates(const Tensor &self) {
  Tensor flags = self.to(DType::Bool).flatten();
  Tensor ones = flags.to(DType::I64);
  Size count = bindCount(ones.sum({0}, /*keepDims=*/false));
  // The zeros all go to one spare slot at the end.
  mlir::Value slots =
      where(flags, Tensor(graph().scan(Combiner::Sum, ones, 0)) - 1, tensorOf(count));
  Tensor packed =
      graph().scatter(full({count + 1}, 0, DType::I64), arange(self.numel()), slots, {-1});
  Tensor rest = packed.slice(0, 0, count);
  std::vector<Tensor> coordinates(std::max<int64_t>(self.rank(), 1));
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
  for (const std::optional<Tensor> &index : indices) {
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
  while (values.rank() > std::ssize(selection.shape) && values.size(0) == 1)
    values = values.squeeze(0);
  Tensor result =
      graph().scatter(base, values.expand(selection.shape), selection.positions, selection.dims,
                      accumulate ? std::optional(Combiner::Sum) : std::nullopt, /*wrap=*/true);
  return result.reshape(self.shape());
}

Tensor atLeastVector(const Tensor &x) { return x.rank() == 0 ? x.unsqueeze(0) : x; }

Tensor gather(const Tensor &self, int64_t dim, const Tensor &indices, Ignored /*sparseGrad*/) {
  requireIndexDType(indices);
  Tensor source = atLeastVector(self);
  Tensor positions = atLeastVector(indices).to(DType::I64);
  if (source.rank() != positions.rank())
    reject("the index has {0} dimensions, and the input {1}", {indices.rank(), self.rank()});
  Ints dims = dimRange(0, source.rank());
  dims[source.dim(dim)] = -1;
  for (int64_t other : dims) {
    if (other < 0)
      continue;
    require(lessOrEqual(positions.size(other), source.size(other)),
            "the index has a size of {0} where the input has {1}",
            {positions.size(other), source.size(other)});
    source = source.slice(other, 0, positions.size(other));
  }
  return Tensor(graph().gather(source, positions.value(), dims, positions.shape()))
      .reshape(indices.shape());
}

} // namespace

void defineIndexing(OperatorTable &table) {
  table
      .define("embedding",
              [](Tensor weight, Tensor indices, Ignored, Ignored, Ignored) {
                requireIndexDType(indices);
                if (weight.rank() != 2)
                  reject("the weight must have 2 dimensions");
                return weight.take(0, indices);
              })
      .dense();
  table
      .define("index_select",
              [](Tensor self, int64_t dim, Tensor indices) {
                requireIndexDType(indices);
                if (indices.rank() > 1)
                  reject("the index must be a vector");
                Tensor result = atLeastVector(self).take(dim, atLeastVector(indices));
                return self.rank() == 0 ? withShape(result, {1}, "the index").squeeze(0) : result;
              })
      .dense();
  table.define("gather", gather).dense();
  table.define("{index,_unsafe_index}.Tensor index.Tensor_hacked_twin", index);
  table.define("index_put{,.hacked_twin}", indexPut);
  table.define("_index_put_impl{,.hacked_twin}",
               [](Tensor self, Indices indices, Tensor values, bool accumulate, Ignored) {
                 return indexPut(self, indices, values, accumulate);
               });
  table.define("nonzero argwhere", [](Tensor self) {
    return stack(nonzeroCoordinates(self), 1).slice(1, 0, self.rank());
  });
  table.define("nonzero_numpy where", nonzeroCoordinates);
  table.define("masked_select", [](Tensor self, Tensor mask) {
    if (mask.dtype() != DType::Bool)
      reject("the mask must be bool, not " + nameOf(mask.dtype()));
    Shape shape = broadcastShapes(self.shape(), mask.shape());
    return index(self.expand(shape).flatten(), {mask.expand(shape).flatten()});
  });
}

} // namespace kiln::ts
