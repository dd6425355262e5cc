// Repeating and reordering elements.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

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

Tensor tile(const Tensor &self, Shape repeats) {
  repeats.insert(repeats.begin(), std::max<int64_t>(self.rank() - std::ssize(repeats), 0), 1);
  return repeat(self, repeats);
}

/// Each index `i`, `counts[i]` times.
Tensor repeatedIndices(const Tensor &counts, const std::optional<Size> &expected) {
  requireIndexDType(counts);
  requireRank(counts, 1, "the counts");
  requireAll(ge(counts, 0), "the counts must not be negative");
  Tensor wide = counts.to(DType::I64);
  Size total = bindCount(wide.sum({0}, false));
  require(equal(total, expected.value_or(total)), "the counts add up to {0}, not to output_size",
          {total});
  return call("searchsorted.Tensor", scan(Combiner::Sum, wide, 0), arange(expected.value_or(total)),
              counts.dtype() == DType::I32, /*right=*/true, Datum(), Datum());
}

Tensor repeatInterleaved(const Tensor &self, const Datum &counts, std::optional<int64_t> given,
                         const std::optional<Size> &expected) {
  Tensor x = given ? self : self.flatten();
  int64_t dim = given.value_or(0);
  if (!counts.isNumber())
    return x.take(dim, repeatedIndices(counts.tensor().expand({x.size(dim)}), expected));
  Tensor result = repeatEach(x, dim, checkedShape({as<Size>(counts)})[0]);
  return expected ? withShape(result, shapeWith(x, dim, {*expected}), "the result") : result;
}

Tensor flipAll(Tensor x, const Ints &dims) {
  for (int64_t dim : wrapDims(dims, x.rank()))
    x = x.rank() == 0 ? x : flip(x, dim);
  return x;
}

Tensor roll(Tensor x, const Shape &shifts, const Ints &dims) {
  if (dims.empty() && shifts.size() == 1)
    return roll(x.flatten(), shifts, {0}).reshape(x.shape());
  if (shifts.empty() || shifts.size() != dims.size())
    reject("expected a shift for each dimension");
  for (auto [shift, dim] : llvm::zip_equal(shifts, dims)) {
    Size moved = mod(shift, max(x.size(dim), 1));
    Size rest = x.size(dim) - moved;
    x = concat({x.slice(dim, rest, moved), x.slice(dim, 0, rest)}, dim).reshape(x.shape());
  }
  return x;
}

/// Moves the zero frequency to the middle, or with a `sign` of -1 back.
Tensor shiftSpectrum(int sign, const Tensor &x, const std::optional<Ints> &given) {
  Ints dims = given.value_or(dimRange(0, x.rank()));
  Shape shifts;
  for (int64_t dim : dims)
    shifts.push_back(sign * floorDiv(x.size(dim), 2));
  return dims.empty() ? x : roll(x, shifts, dims);
}

Tensor rotate(Tensor x, int64_t turns, const Ints &dims) {
  if (wrapDims(dims, x.rank()).size() != 2)
    reject("expected two dimensions to rotate in");
  for (int64_t turn = 0; turn < (turns & 3); ++turn)
    x = flip(x, dims[1]).transpose(dims[0], dims[1]);
  return x;
}

/// `extent / divisor`, which must be whole.
Size share(const Size &extent, const Size &divisor) {
  require(both(less(0, divisor), equal(mod(extent, divisor), 0)),
          "{1} does not divide a size of {0}", {extent, divisor});
  return floorDiv(extent, divisor);
}

/// Views the last three dimensions as `split`, reorders those, and joins them as `joined`.
Tensor regroup(const Tensor &x, const Shape &split, Ints order, const Shape &joined) {
  int64_t leading = x.rank() - 3;
  auto withLeading = [&](const Shape &sizes) {
    Shape shape = x.shape();
    shape.truncate(leading);
    shape.append(sizes);
    return shape;
  };
  Ints whole = dimRange(0, leading);
  for (int64_t dim : order)
    whole.push_back(leading + dim);
  return x.reshape(withLeading(split)).permute(whole).reshape(withLeading(joined));
}

Tensor pixelShuffle(const Tensor &x, int64_t factor) {
  Size channels = share(x.size(-3), factor * std::abs(factor));
  return regroup(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 3, 1, 4, 2},
                 {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Tensor pixelUnshuffle(const Tensor &x, int64_t factor) {
  Size height = share(x.size(-2), factor);
  Size width = share(x.size(-1), factor);
  return regroup(x, {x.size(-3), height, factor, width, factor}, {0, 2, 4, 1, 3},
                 {x.size(-3) * factor * factor, height, width});
}

Tensor channelShuffle(const Tensor &x, const Size &groups) {
  requireLeastRank(x, 3);
  return x.reshape(shapeWith(x, 1, {groups, share(x.size(1), groups)}))
      .transpose(1, 2)
      .reshape(x.shape());
}

} // namespace

void defineRearrangements(OperatorTable &table) {
  table.defineDense("repeat", repeat);
  table.defineDense("tile", tile);
  table.defineDense("repeat_interleave.Tensor", repeatedIndices);
  table.defineDense("repeat_interleave.self_{int,Tensor}", repeatInterleaved);
  table.defineDense("flip", flipAll);
  table.defineDense("fliplr", [](Tensor x) { return flip(x, 1); });
  table.defineDense("flipud", [](Tensor x) { return flip(x, 0); });
  table.defineDense("roll", roll);
  for (auto [name, sign] : {std::pair{"fft_fftshift", 1}, {"fft_ifftshift", -1}})
    table.defineDense(
        name, [sign](Tensor x, std::optional<Ints> dims) { return shiftSpectrum(sign, x, dims); });
  table.define("rot90", rotate);
  table.defineDense("pixel_shuffle", pixelShuffle);
  table.defineDense("pixel_unshuffle", pixelUnshuffle);
  table.defineDense("{,native_}channel_shuffle", channelShuffle);
}

} // namespace kiln::ts
