// Group and instance normalisation of images that lie channels-last.
#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln {

/// `[N, C, ...]`, reshaped to a row per image and group of channels, normalised, and reshaped back.
struct GroupNorm {
  /// The one that ends in `op`, if any does.
  static std::optional<GroupNorm> endingIn(mlir::Operation *op);

  /// The same for `[N, ..., C]`. There a group's elements are far apart, so sums across channels
  /// and elementwise ops take the place of the rows.
  mlir::Value ofChannelsLast(Graph &graph, mlir::Value input) const;

  mlir::Value images;
  Size groups;
  Size channelsPerGroup;
  double epsilon;
};

} // namespace kiln
