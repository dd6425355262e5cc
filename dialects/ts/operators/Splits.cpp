// Splitting a tensor into views.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numeric>

namespace kiln::ts {
namespace {

Tensors splitWithSizes(const Tensor &self, const Shape &sizes, int64_t dim) {
  Tensors parts;
  Size total = std::accumulate(sizes.begin(), sizes.end(), Size());
  require(equal(total, self.size(dim)), "the parts add up to {0}, not {1}",
          {total, self.size(dim)});
  Size start = 0;
  for (const Size &size : checkedShape(sizes)) {
    parts.push_back(self.slice(dim, start, size));
    start += size;
  }
  return parts;
}

/// `count` parts of `width`, the last of which takes what is left.
Tensors splitEvenly(const Tensor &self, const Size &width, int64_t count, int64_t dim) {
  Shape sizes(listLength(count), width);
  sizes.back() = self.size(dim) - width * (count - 1);
  return splitWithSizes(self, sizes, dim);
}

/// As `splitEvenly`, for a number of parts that is known only at run time.
Datum splitIntoRows(const Tensor &self, const Size &width, const Size &count, int64_t dim) {
  dim = self.dim(dim);
  Shape after(self.rank(), 0);
  after[dim] = count * width - self.size(dim);
  Shape sizes = self.shape();
  sizes[dim] = width;
  Shape spread = sizes;
  spread.insert(spread.begin() + dim, count);
  Tensor padded = graph().padWithZeros(self, Shape(self.rank(), 0), after);
  Tensors extents;
  for (const Size &size : sizes)
    extents.push_back(tensorOf(size).expand({count}));
  extents[dim] = minimum(extents[dim], tensorOf(self.size(dim)) - arange(count) * tensorOf(width));
  return Datum::container(Datum::Kind::List,
                          Datum::rows(padded.reshape(spread).moveDim(dim, 0).value(), std::nullopt,
                                      {stack(extents, 1)}));
}

Datum split(const Tensor &self, const Size &width, int64_t dim) {
  Size extent = self.size(dim);
  require(either(less(0, width), equal(extent, width)), "parts cannot have a size of {0}", {width});
  Size count = max(ceilDiv(extent, width), 1);
  return count.isConstant() ? toDatum(splitEvenly(self, width, count.constantTerm(), dim))
                            : splitIntoRows(self, width, count, dim);
}

Tensors chunk(const Tensor &self, int64_t chunks, int64_t dim) {
  if (chunks <= 0)
    reject("the number of chunks must be positive");
  Size extent = self.size(dim);
  Size width = ceilDiv(extent, chunks);
  // There are fewer chunks than asked for where the last ones would be empty.
  int64_t count = listLength(extent.isConstant() && extent != 0 ? ceilDiv(extent, width) : chunks);
  while (count > 1 && extent != width * chunks &&
         !decide(either(less(width * (count - 1), extent), equal(extent, 0))))
    --count;
  return splitEvenly(self, width, count, dim);
}

Tensors splitAt(const Tensor &self, const Shape &indices, int64_t dim) {
  Tensors parts;
  for (size_t i = 0; i <= indices.size(); ++i) {
    SliceRange range = sliceRange(self.size(dim), i == 0 ? Size(0) : indices[i - 1],
                                  i == indices.size() ? self.size(dim) : indices[i]);
    parts.push_back(self.slice(dim, range.start, range.count));
  }
  return parts;
}

/// The first parts take one more element each, where they cannot all be equal.
Tensors splitInto(const Tensor &self, int64_t count, int64_t dim) {
  if (count <= 0)
    reject("the number of sections must be positive");
  Tensors parts;
  Size width = floorDiv(self.size(dim), count);
  Size spare = mod(self.size(dim), count);
  for (int64_t i : llvm::seq(listLength(count)))
    parts.push_back(self.slice(dim, width * i + min(spare, i), width + less(i, spare)));
  return parts;
}

/// A list whose length is known only at run time holds copies, where PyTorch's has views.
Datum copiedParts(llvm::StringRef how, const Tensor &self, const Datum &places, int64_t dim) {
  Expansion::current().aliasing = Aliasing::Unknown;
  return call<Datum>(how, self, places, dim);
}

/// `places` is a number of sections, or the indices to split at.
Datum tensorSplit(const Tensor &self, const Datum &places, int64_t dim) {
  bool isTensor = places.is(Datum::Kind::Tensor);
  if (places.isNumber() || (isTensor && places.tensor().rank() == 0)) {
    auto count = as<Size>(places);
    return count.isConstant() ? toDatum(splitInto(self, listLength(count), dim))
                              : copiedParts("kiln::split_into", self, toDatum(count), dim);
  }
  if (!isTensor)
    return toDatum(splitAt(self, as<Shape>(places), dim));
  Tensor given = places.tensor();
  if (!given.size(0).isConstant())
    return copiedParts("kiln::split_at_indices", self, places, dim);
  Shape indices;
  for (int64_t i : llvm::seq(listLength(given.size(0))))
    indices.push_back(as<Size>(given.at(0, i)));
  return toDatum(splitAt(self, indices, dim));
}

Datum unbind(const Tensor &self, int64_t dim) {
  if (!self.size(dim).isConstant())
    return Datum::container(Datum::Kind::List,
                            Datum::rows(self.moveDim(dim, 0).value(), std::nullopt));
  Tensors parts;
  for (int64_t index : llvm::seq(listLength(self.size(dim))))
    parts.push_back(self.at(dim, index));
  return toDatum(parts);
}

} // namespace

void defineSplits(OperatorTable &table) {
  table.defineView("{,unsafe_}split_with_sizes split{,.sizes}", splitWithSizes);
  table.defineView("{,unsafe_}split.Tensor", split);
  table.defineView("{,unsafe_}chunk", chunk);
  table.defineView("unbind.int", unbind);
  table.defineView("tensor_split.{sections,indices,tensor_indices_or_sections}", tensorSplit);
  for (auto [prefix, axis] : {std::pair{"v", 0}, {"h", 1}, {"d", 2}})
    table.defineView(std::string(prefix) + "split.{int,array}", [axis](Tensor self, Datum places) {
      if (axis == 0)
        requireLeastRank(self, 2);
      int64_t dim = axis == 1 && self.rank() == 1 ? 0 : axis;
      if (places.isNumber())
        require(equal(mod(self.size(dim), max(as<Size>(places), 1)), 0),
                "a size of {0} cannot be split equally", {self.size(dim)});
      return tensorSplit(self, places, dim);
    });
  defineCopies(table, "split_with_sizes split.Tensor unbind.int");
}

} // namespace kiln::ts
