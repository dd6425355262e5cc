#include "lib/Runtime/Artifact/Leaves.h"

#include "lib/Runtime/Base/Error.h"

#include <algorithm>

namespace kiln::runtime {
namespace {

using manifest::Kind;
using Sizes = std::span<const int64_t>;

/// Appends the corner of `from`, which has the shape `padded`, that has the shape `own`.
void appendCorner(std::vector<std::byte> &to, Bytes from, Sizes padded, Sizes own) {
  if (std::ranges::equal(padded, own))
    return void(to.insert(to.end(), from.begin(), from.end()));
  for (int64_t index = 0; index < own.front(); ++index) {
    size_t step = from.size() / padded.front();
    appendCorner(to, from.subspan(index * step, step), padded.subspan(1), own.subspan(1));
  }
}

} // namespace

Leaves::Leaves(const manifest::MethodT &method, std::span<const TensorView> outputs) {
  size_t next = 0;
  add(*method.result, outputs, next);
}

void Leaves::add(const manifest::NestingT &nesting, std::span<const TensorView> outputs,
                 size_t &next) {
  if (nesting.kind == Kind::PaddedList) {
    addItems(outputs[next], nesting.items.size() > 1 ? &outputs[next + 1] : nullptr);
    sources.resize(tensors.size(), next);
    next += nesting.items.size();
  } else if (nesting.kind < Kind::None) {
    tensors.push_back(outputs[next]);
    sources.push_back(next++);
  } else {
    for (const auto &item : nesting.items)
      add(*item, outputs, next);
  }
}

void Leaves::addItems(const TensorView &rows, const TensorView *sizes) {
  auto require = [](bool holds) {
    if (!holds)
      throw Error(Cause::BadFile, "a padded list does not fit the sizes of its items");
  };
  require(!rows.shape.empty());
  int64_t count = rows.shape.front();
  Sizes padded = Sizes(rows.shape).subspan(1);
  require(!sizes || (sizes->dtype == manifest::DType::I64 &&
                     sizes->shape == std::vector<int64_t>{count, std::ssize(padded)}));
  for (int64_t index = 0; index < count; ++index) {
    Sizes own = padded;
    if (sizes)
      own = {static_cast<const int64_t *>(sizes->data) + index * padded.size(), padded.size()};
    require(std::ranges::equal(own, padded, [](int64_t a, int64_t b) { return 0 <= a && a <= b; }));
    size_t step = rows.bytes().size() / count;
    appendCorner(copies.emplace_back(), rows.bytes().subspan(index * step, step), padded, own);
    tensors.push_back({rows.dtype, {own.begin(), own.end()}, copies.back().data()});
  }
}

} // namespace kiln::runtime
