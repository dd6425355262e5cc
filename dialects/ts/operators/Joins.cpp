// Making one tensor from several.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

Tensor cat(const std::vector<Operand> &operands, int64_t dim) {
  // An empty vector can be joined with anything.
  std::vector<Tensor> parts;
  for (const Operand &operand : operands) {
    bool fitsAsItIs = llvm::all_of(operands, [](const Tensor &x) { return x.rank() == 1; });
    if (fitsAsItIs || operand.rank() != 1 || !decide(equal(operand.size(0), 0)))
      parts.push_back(operand);
  }
  return concat(parts, dim);
}

Tensors withLeastRank(const Tensors &tensors, int rank) {
  return call<Tensors>("atleast_" + std::to_string(rank) + "d.Sequence", tensors);
}

Tensor stackHorizontally(const Tensors &tensors) {
  return call("cat", withLeastRank(tensors, 1), !tensors.empty() && tensors[0].rank() > 1 ? 1 : 0);
}

Tensor stackColumns(Tensors tensors) {
  for (Tensor &x : tensors)
    if (x.rank() < 2)
      x = x.reshape({x.numel(), 1});
  return stackHorizontally(tensors);
}

Tensor blockDiagonal(const Tensors &tensors) {
  if (tensors.empty())
    return full({1, 0}, 0, defaultDType());
  Tensors rows = withLeastRank(tensors, 2);
  Size width = 0;
  for (const Tensor &block : rows) {
    requireRank(block, 2, "each block");
    width += block.size(1);
  }
  Size start = 0;
  for (Tensor &block : rows) {
    Size before = std::exchange(start, start + block.size(1));
    block = padAlong(block, 1, before, width - start, full({}, 0, block.dtype()));
  }
  return call("cat", rows, 0);
}

Tensor cartesianProduct(const Tensors &vectors) {
  for (const Tensor &x : vectors)
    requireRank(x, 1, "each tensor");
  Tensors grids = call<Tensors>("meshgrid", vectors);
  return grids.size() == 1 ? grids[0] : stack(grids, -1).flatten(0, -2);
}

Tensor combinations(const Tensor &self, int64_t count, bool withReplacement) {
  requireRank(self, 1, "the input");
  if (count < 0)
    reject("r must not be negative");
  if (count == 0)
    return full({0}, 0, self.dtype());
  Tensor tuples =
      stack(call<Tensors>("meshgrid", Tensors(count, arange(self.size(0)))), -1).flatten(0, -2);
  Tensor gaps = tuples.slice(1, 1, count - 1) - tuples.slice(1, 0, count - 1);
  Tensor ascends = ge(gaps, withReplacement ? 0 : 1).reduce(Combiner::Min, {1}, false);
  return self.take(0, tuples.take(0, positionsOf(ascends)));
}

Tensor padSequences(Tensors sequences, bool batchFirst, double value, const std::string &side) {
  if (side != "left" && side != "right")
    reject("the side must be 'left' or 'right'");
  Size longest = 0;
  for (const Tensor &x : sequences)
    longest = max(longest, x.size(0));
  for (Tensor &x : sequences) {
    Size missing = longest - x.size(0);
    Size before = side == "left" ? missing : 0;
    DType dtype = sequences[0].dtype();
    x = padAlong(x.to(dtype), 0, before, missing - before, full({}, value, dtype));
  }
  return stack(sequences, batchFirst ? 0 : 1);
}

/// Cuts each tensor along `dim` into `count` equal chunks, padded with zeros, and joins the first
/// chunks, the second ones and so on. What follows `dim` is flattened.
Tensor joinChunks(const Tensors &tensors, int64_t dim, const Size &count) {
  require(less(0, count), "expected at least one chunk");
  Tensors parts;
  for (const Tensor &x : tensors) {
    requireSameDType(tensors[0], x);
    require(less(0, x.numel()), "expected no empty tensor");
    if (dim < 0 && x.rank() != tensors[0].rank())
      reject("a negative dimension needs tensors of one rank");
    Size extent = x.size(dim);
    Size width = ceilDiv(extent, count);
    Tensor padded = padAlong(x, dim, 0, width * count - extent, full({}, 0, x.dtype()));
    parts.push_back(padded.reshape(shapeWith(x, dim, {count, width})).flatten(x.dim(dim) + 1, -1));
  }
  return concat(parts, -1);
}

} // namespace

void defineJoins(OperatorTable &table) {
  table.defineDense("_chunk_cat", joinChunks);
  table.define("cat concat concatenate", Promotion::Exact, cat);
  table.define("stack", Promotion::Exact, [](std::vector<Operand> operands, int64_t dim) {
    return stack(Tensors(operands.begin(), operands.end()), dim);
  });
  table.defineDense("hstack", stackHorizontally);
  table.defineDense("vstack row_stack",
                    [](Tensors xs) { return call("cat", withLeastRank(xs, 2), 0); });
  table.defineDense("dstack", [](Tensors xs) { return call("cat", withLeastRank(xs, 3), 2); });
  table.defineDense("column_stack", stackColumns);
  table.defineDense("block_diag", blockDiagonal);
  table.define("cartesian_prod", cartesianProduct).aliases(Aliasing::Unknown);
  table.defineDense("combinations", combinations);
  table.defineDense("pad_sequence", padSequences);
}

} // namespace kiln::ts
