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
}

} // namespace kiln::ts
