// A list whose length is known only at run time is held as `Datum::rows`. Type inference turns the
// operators on such a list into these.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// The sizes of each row, where the rows may be padded.
using Extents = std::optional<Tensor>;

/// Joins tensors along their first dimension, after padding them to the largest sizes.
Tensor joinPadded(const std::vector<Tensor> &parts) {
  Shape largest = parts.front().shape();
  for (const Tensor &part : parts)
    for (auto [size, own] : llvm::zip_equal(largest, part.shape()))
      size = max(size, own);
  std::vector<Tensor> padded;
  for (const Tensor &part : parts) {
    Shape after = {0};
    for (int64_t dim : llvm::seq<int64_t>(1, part.rank()))
      after.push_back(largest[dim] - part.size(dim));
    padded.emplace_back(graph().padWithZeros(part, Shape(after.size(), 0), after));
  }
  return concat(padded, 0);
}

Tensor extentsOf(const Tensor &rows) {
  std::vector<Tensor> sizes = {full({0}, 0, DType::I64)};
  for (int64_t dim : llvm::seq<int64_t>(1, rows.rank()))
    sizes.push_back(tensorOf(rows.size(dim)).unsqueeze(0));
  return concat(sizes, 0).expand({rows.size(0), rows.rank() - 1});
}

std::pair<Tensor, Tensor> rowsOf(const std::vector<Datum> &items, DType dtype, Shape emptyShape) {
  std::vector<Tensor> rows;
  for (const Datum &item : items)
    rows.push_back(item.to(dtype).unsqueeze(0));
  emptyShape.insert(emptyShape.begin(), 0);
  if (rows.empty())
    rows.push_back(full(emptyShape, 0, dtype));
  return {joinPadded(rows), concat(llvm::map_to_vector(rows, extentsOf), 0)};
}

/// Cuts each dimension of the items but `kept` down to the size that item `index` has.
Tensor trim(Tensor rows, const Tensor &extents, const Size &index, int64_t kept = -1) {
  for (int64_t dim : llvm::seq(rows.rank() - 1))
    if (dim != kept)
      rows = rows.slice(dim + 1, 0, bindCount(extents.at(0, index).at(0, dim)));
  return rows;
}

Tensor row(const Tensor &rows, const Extents &extents, const Size &given) {
  Size index = wrapIndex(given, rows.size(0));
  return (extents ? trim(rows, *extents, index) : rows).at(0, index);
}

/// Requires at least one row, and that the items differ in no dimension but `joined`.
Tensor alikeRows(const Tensor &rows, const Extents &extents, int64_t joined = -1) {
  require(less(0, rows.size(0)), "expected at least one tensor");
  if (!extents)
    return rows;
  Tensor differs =
      ne(*extents, extents->at(0, 0)) & ne(iota(extents->shape(), 1), tensorOf(joined));
  requireAll(~differs, "the tensors in the list differ in shape");
  return trim(rows, *extents, 0, joined);
}

Tensor catRows(const Tensor &rows, const Extents &extents, int64_t dim) {
  if (rows.rank() == 1)
    reject("0-dim tensors cannot be concatenated");
  dim = wrapDim(dim, rows.rank() - 1);
  Tensor padded = alikeRows(rows, extents, dim).moveDim(0, dim).flatten(dim, dim + 1);
  if (!extents)
    return padded;
  Tensor isReal = lt(arange(rows.size(dim + 1)), extents->slice(1, dim, 1));
  return padded.take(dim, positionsOf(isReal.flatten()));
}

/// The parts of `self` along `dim` that have these starts and lengths, which are in range.
Datum partsOf(const Tensor &self, int64_t dim, const Tensor &starts, const Tensor &lengths) {
  dim = self.dim(dim);
  Tensor places = starts.unsqueeze(1) + arange(greatestOf(lengths));
  Tensor rows = self.take(dim, minimum(places, tensorOf(self.size(dim) - 1))).moveDim(dim, 0);
  Tensors extents;
  for (const Size &size : self.shape())
    extents.push_back(tensorOf(size).expand(lengths.shape()));
  extents[dim] = lengths;
  return Datum::container(Datum::Kind::List,
                          Datum::rows(rows.value(), std::nullopt, {stack(extents, 1)}));
}

Datum splitByLengths(const Tensor &self, const Tensor &lengths, int64_t dim) {
  requireAll(ge(lengths, 0), "a part cannot have a negative size");
  Size total = bindInteger(lengths.sum({0}, /*keepDims=*/false));
  require(equal(total, self.size(dim)), "the parts add up to {0}, not {1}",
          {total, self.size(dim)});
  return partsOf(self, dim, scan(Combiner::Sum, lengths, 0) - lengths, lengths);
}

/// The indices are as in a slice.
Datum splitAtIndices(const Tensor &self, const Tensor &indices, int64_t dim) {
  requireIndexDType(indices);
  requireRank(indices, 1, "the indices");
  Tensor extent = tensorOf(self.size(dim)), given = indices.to(DType::I64);
  Tensor cuts = clamp(where(lt(given, 0), given + extent, given), 0, extent);
  Tensor starts = padAlong(cuts, 0, 1, 0, tensorOf(0));
  return partsOf(self, dim, starts, maximum(padAlong(cuts, 0, 0, 1, extent) - starts, 0));
}

Datum splitInto(const Tensor &self, const Size &count, int64_t dim) {
  require(less(0, count), "the number of sections must be positive");
  Size sections = max(count, 1);
  Tensor width = tensorOf(floorDiv(self.size(dim), sections)), part = arange(sections);
  Tensor spare = tensorOf(mod(self.size(dim), sections));
  return partsOf(self, dim, width * part + minimum(part, spare),
                 width + lt(part, spare).to(DType::I64));
}

Tensor padRows(const Tensor &rows, const Extents &extents, bool batchFirst, double value,
               const std::string &side) {
  if (side != "left" && side != "right")
    reject("the side must be 'left' or 'right'");
  requireLeastRank(rows, 2);
  Tensor padded = alikeRows(rows, extents, 0);
  if (extents) {
    Tensor lengths = extents->slice(1, 0, 1);
    Size longest = greatestOf(lengths);
    Tensor steps = arange(longest) - (side == "left" ? tensorOf(longest) - lengths : tensorOf(0));
    Shape aligned = {rows.size(0), longest};
    aligned.resize(rows.rank(), 1);
    steps = steps.expand({rows.size(0), longest});
    Tensor isReal = (ge(steps, 0) & lt(steps, lengths)).reshape(aligned);
    Tensor places = maximum(steps, 0).reshape(aligned).expand(shapeWith(padded, 1, {longest}));
    padded = where(isReal, takeAlong(padded, 1, places), value);
  }
  return batchFirst ? padded : padded.transpose(0, 1);
}

} // namespace

void defineRows(OperatorTable &table) {
  table.define("kiln::rows", rowsOf).aliases(Aliasing::Unknown);
  table.define("kiln::join_rows", joinPadded).aliases(Aliasing::Unknown);
  table.define("kiln::reverse_rows", [](Tensor rows) { return flip(rows, 0); })
      .aliases(Aliasing::Unknown);
  table.define("kiln::row_extents", extentsOf);
  table.defineView("kiln::row", row);
  table.define("kiln::stack_rows", [](Tensor rows, Extents extents, int64_t dim) {
    return alikeRows(rows, extents).moveDim(0, dim);
  });
  table.define("kiln::cat_rows", catRows);
  table.defineDense("kiln::pad_rows", padRows);
  table.define("kiln::split_by_lengths", splitByLengths).aliases(Aliasing::Unknown);
  table.define("kiln::split_at_indices", splitAtIndices).aliases(Aliasing::Unknown);
  table.define("kiln::split_into", splitInto).aliases(Aliasing::Unknown);
}

} // namespace kiln::ts
