// Embedding tables, and bags of their rows.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

enum class BagMode : uint8_t { Sum, Mean, Max };

Tensor embed(const Tensor &weight, const Tensor &indices) {
  requireIndexDType(indices);
  requireRank(weight, 2, "the weight");
  if (weight.size(1) == 0)
    return call("index_select", weight, 0, indices.flatten())
        .reshape(shapeWith(weight, 0, indices.shape()));
  return weight.take(0, indices);
}

/// The bag of each of `count` indices: the last whose offset is not beyond it.
Tensor bagsOf(const Tensor &offsets, const Size &count) {
  requireIndexDType(offsets);
  requireRank(offsets, 1, "the offsets");
  Tensor starts = offsets.to(DType::I64);
  Tensor place = arange(starts.size(0));
  Tensor ascends = le(starts.take(0, maximum(place - 1, 0)), starts) & le(starts, tensorOf(count));
  requireAll(where(eq(place, 0), eq(starts, 0), ascends),
             "the offsets must ascend from 0, within the indices");
  return call("bucketize.Tensor", arange(count), starts, false, /*right=*/true) - 1;
}

Tensor reduceBags(const Tensor &weight, const Tensor &indices, const Tensor &offsets, BagMode mode,
                  const OptionalTensor &factors, bool offsetsEnd, std::optional<int64_t> padding) {
  requireFloat(weight);
  requireRank(indices, 1, "the indices");
  Tensor rows = embed(weight, indices).widen();
  if (factors) {
    if (mode != BagMode::Sum)
      reject("per-sample weights need the mode 'sum'");
    requireSameDType(weight, *factors);
    rows = rows * withShape(*factors, indices.shape(), "the weights").widen().unsqueeze(1);
  }
  Size count = offsets.size(0) - (offsetsEnd ? 1 : 0);
  require(lessOrEqual(0, count), "expected at least one offset");
  // What belongs to no bag goes to a spare one at the end.
  Tensor bags = bagsOf(offsets, indices.size(0));
  Tensor isSpare = lt(bags, 0);
  if (padding)
    isSpare = isSpare | eq(indices.to(DType::I64), tensorOf(wrapIndex(*padding, weight.size(0))));
  bags = where(isSpare, tensorOf(count), bags).unsqueeze(1);
  auto collect = [&](const Tensor &values, double start, Combiner combiner) {
    return putAlong(full({count + 1, values.size(1)}, start, values.dtype()), 0, bags, values,
                    combiner)
        .slice(0, 0, count);
  };
  Tensor sizes = collect(full(bags.shape(), 1, rows.dtype()), 0, Combiner::Sum);
  if (mode == BagMode::Max)
    return where(eq(sizes, 0), 0, collect(rows, -INFINITY, Combiner::Max)).to(weight.dtype());
  Tensor sums = collect(rows, 0, Combiner::Sum);
  return (mode == BagMode::Mean ? sums / maximum(sizes, 1) : sums).to(weight.dtype());
}

/// The other three results serve only the gradient.
Datum embeddingBag(const Tensor &weight, const Tensor &indices, const Tensor &offsets, Ignored,
                   int64_t mode, Ignored, const OptionalTensor &factors, bool offsetsEnd,
                   const Rest &padding) {
  if (mode < 0 || mode > static_cast<int64_t>(BagMode::Max))
    reject("{0} is not the number of a mode", {mode});
  Tensor bags =
      reduceBags(weight, indices, offsets, static_cast<BagMode>(mode), factors, offsetsEnd,
                 padding.empty() ? std::nullopt : as<std::optional<int64_t>>(padding[0]));
  Datum unused(Datum::Kind::Undefined);
  return Datum::tuple({bags, unused, unused, unused});
}

} // namespace

void defineEmbeddings(OperatorTable &table) {
  table.defineDense("embedding", [](Tensor weight, Tensor indices, Ignored, Ignored, Ignored) {
    return embed(weight, indices);
  });
  table.defineDense("embedding_bag{,.padding_idx}", embeddingBag);
  // Here a negative padding index stands for none.
  table.defineDense("_embedding_bag{,_forward_only}", [](Rest arguments) {
    if (!arguments.empty() && as<int64_t>(arguments.back()) < 0)
      arguments.back() = Datum();
    return callOperator("embedding_bag.padding_idx", arguments);
  });
}

} // namespace kiln::ts
