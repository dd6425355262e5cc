// Padding with a constant, or with elements of the tensor.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// A negative amount removes elements.
Tensor padWithConstant(Tensor self, const Shape &amounts, const Scalar &value) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * self.rank())
    reject("{0} amounts of padding do not suit {1} dimensions", {amounts.size(), self.rank()});
  Shape before(self.rank(), 0);
  Shape after(self.rank(), 0);
  for (int64_t i : llvm::seq(std::ssize(amounts) / 2)) {
    int64_t dim = self.rank() - 1 - i;
    before[dim] = maxHere(amounts[2 * i], 0);
    after[dim] = maxHere(amounts[2 * i + 1], 0);
    Size start = before[dim] - amounts[2 * i];
    Size kept = self.size(dim) - start - (after[dim] - amounts[2 * i + 1]);
    require(lessOrEqual(0, kept), "cannot remove more than the {0} elements", {self.size(dim)});
    self = self.slice(dim, start, kept);
  }
  return graph().pad(self, before, after, value.toChecked(self.dtype()));
}

/// Reflects or replicates by position, which also serves where an amount is negative.
Tensor padByPosition(const Tensor &self, int64_t dim, const Size &before, const Size &after,
                     bool reflects) {
  Size length = before + self.size(dim) + after;
  require(less(0, length), "the padding leaves no elements");
  Tensor positions = arange(length) - tensorOf(before);
  Tensor last = tensorOf(self.size(dim) - 1);
  return self.take(dim, reflects ? last - abs(last - abs(positions)) : clamp(positions, 0, last));
}

/// Pads one dimension with elements of its own.
Tensor padFromInside(const Tensor &self, int64_t dim, const Size &before, const Size &after,
                     llvm::StringRef mode) {
  Size extent = self.size(dim);
  Size first = maxHere(before, 0);
  Size last = maxHere(after, 0);
  Size kept = extent + (before - first) + (after - last);
  if (mode == "reflect")
    require(less(max(first, last), extent), "cannot reflect {0} elements of {1}",
            {max(first, last), extent});
  if (kept != extent && mode != "circular")
    return padByPosition(self, dim, before, after, mode == "reflect");
  require(less(0, kept), "cannot pad a dimension that has no elements left");
  Tensor middle = self.slice(dim, first - before, kept);
  if (mode == "reflect")
    return concat(
        {self.slice(dim, first, first, -1), middle, self.slice(dim, extent - 2, last, -1)}, dim);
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

void definePadding(OperatorTable &table) {
  table.defineDense("pad", pad);
  table.defineDense("constant_pad_nd", padWithConstant);
  for (auto [names, mode] : {std::pair{"reflection_pad{1,2,3}d", "reflect"},
                             {"replication_pad{1,2,3}d", "replicate"},
                             {"_pad_circular", "circular"}})
    table.defineDense(names,
                      [mode](Tensor self, Shape amounts) { return pad(self, amounts, mode, {}); });
}

} // namespace kiln::ts
