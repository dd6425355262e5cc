// Joining, repeating, masking and padding.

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

Tensor repeat(const Tensor &self, const Shape &repeats) {
  if (std::ssize(repeats) < self.rank())
    reject("needs a count for each of {0} dimensions", {self.rank()});
  Shape sizes = self.shape();
  sizes.insert(sizes.begin(), repeats.size() - sizes.size(), 1);
  Shape spaced;
  Shape expanded;
  Shape result;
  for (auto [count, size] : llvm::zip_equal(checkedShape(repeats), sizes)) {
    spaced.append({1, size});
    expanded.append({count, size});
    result.push_back(count * size);
  }
  return self.reshape(spaced).expand(expanded).reshape(result);
}

/// Each element's column minus its row.
Tensor diagonalOffsets(const Tensor &matrices) {
  if (matrices.rank() < 2)
    reject("expected at least 2 dimensions");
  Shape shape = {matrices.size(-2), matrices.size(-1)};
  return iota(shape, 1) - iota(shape, 0);
}

/// A negative amount removes elements.
Tensor padWithConstant(Tensor self, const Shape &amounts, const Scalar &value) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * self.rank())
    reject("{0} amounts of padding do not suit {1} dimensions", {amounts.size(), self.rank()});
  Shape before(self.rank(), 0);
  Shape after(self.rank(), 0);
  for (int64_t i : llvm::seq(std::ssize(amounts) / 2)) {
    int64_t dim = self.rank() - 1 - i;
    before[dim] = max(amounts[2 * i], 0);
    after[dim] = max(amounts[2 * i + 1], 0);
    Size start = before[dim] - amounts[2 * i];
    Size kept = self.size(dim) - start - (after[dim] - amounts[2 * i + 1]);
    require(lessOrEqual(0, kept), "cannot remove more than the {0} elements", {self.size(dim)});
    self = self.slice(dim, start, kept);
  }
  return graph().pad(self, before, after, value.toChecked(self.dtype()));
}

/// Pads one dimension with elements of its own.
Tensor padFromInside(const Tensor &self, int64_t dim, const Size &before, const Size &after,
                     llvm::StringRef mode) {
  Size extent = self.size(dim);
  Size first = max(before, 0);
  Size last = max(after, 0);
  Size kept = extent + (before - first) + (after - last);
  require(less(0, kept), "cannot pad a dimension that has no elements left");
  Tensor middle = self.slice(dim, first - before, kept);
  if (mode == "reflect") {
    require(less(max(first, last), extent), "cannot reflect {0} elements of {1}",
            {max(first, last), extent});
    return concat(
        {self.slice(dim, first, first, -1), middle, self.slice(dim, extent - 2, last, -1)}, dim);
  }
  if (mode == "circular") {
    require(lessOrEqual(max(first, last), kept), "cannot wrap round more than once");
    return concat({middle.slice(dim, kept - first, first), middle, middle.slice(dim, 0, last)},
                  dim);
  }
  auto edge = [&](const Size &index, const Size &count) {
    Shape shape = self.shape();
    shape[dim] = count;
    return self.slice(dim, index, 1).expand(shape);
  };
  return concat({edge(0, first), middle, edge(extent - 1, last)}, dim);
}

Tensor pad(Tensor self, const Shape &amounts, const std::string &mode,
           const std::optional<Scalar> &value) {
  if (mode == "constant")
    return padWithConstant(self, amounts, value.value_or(Scalar()));
  if (mode != "reflect" && mode != "replicate" && mode != "circular")
    reject("unknown padding mode '" + mode + "'");
  if (value && value->constant() != 0)
    reject("padding mode '" + mode + "' takes no value");
  int64_t padded = std::ssize(amounts) / 2;
  if (amounts.size() % 2 != 0 || self.rank() - padded < 1 || self.rank() - padded > 2)
    reject("{0} amounts of padding do not suit {1} dimensions", {amounts.size(), self.rank()});
  for (int64_t i : llvm::seq(padded))
    self = padFromInside(self, self.rank() - 1 - i, amounts[2 * i], amounts[2 * i + 1], mode);
  return self;
}

} // namespace

void defineRearrangements(OperatorTable &table) {
  table.define("cat concat concatenate", Promotion::Exact, cat);
  table.define("stack", Promotion::Exact, [](std::vector<Operand> operands, int64_t dim) {
    return stack(std::vector<Tensor>(operands.begin(), operands.end()), dim);
  });
  table.define("repeat", repeat).dense();
  table.define("tril", [](Tensor self, Size diagonal) {
    return where(le(diagonalOffsets(self), tensorOf(diagonal)), self, 0);
  });
  table.define("triu", [](Tensor self, Size diagonal) {
    return where(ge(diagonalOffsets(self), tensorOf(diagonal)), self, 0);
  });

  table.define("pad", pad).dense();
  table.define("constant_pad_nd", padWithConstant).dense();
  table.define("reflection_pad{1,2,3}d",
               [](Tensor self, Shape amounts) { return pad(self, amounts, "reflect", {}); });
  table.define("replication_pad{1,2,3}d",
               [](Tensor self, Shape amounts) { return pad(self, amounts, "replicate", {}); });
}

} // namespace kiln::ts
