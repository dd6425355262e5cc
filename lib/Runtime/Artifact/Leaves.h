#pragma once

#include "lib/Runtime/Base/TensorView.h"

#include <deque>

namespace kiln::runtime {

/// The tensors and numbers in a method's result, depth first: its outputs, but with the items of
/// each padded list in that list's place. They point into the outputs, or into this.
class Leaves {
public:
  Leaves(const manifest::MethodT &method, std::span<const TensorView> outputs);

  std::vector<TensorView> tensors;
  /// For each of them, the number of the output that holds it.
  std::vector<size_t> sources;

private:
  void add(const manifest::NestingT &nesting, std::span<const TensorView> outputs, size_t &next);
  void addItems(const TensorView &rows, const TensorView *sizes);

  std::deque<std::vector<std::byte>> copies;
};

} // namespace kiln::runtime
