// Graph ops that quantize weights. They depend on parameters alone, so they end up in `prepare`,
// and new weights are quantized as the first were.
#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln::precision {

/// Rows of weights, each with its scale and a zero point of 0.
struct IntegerRows {
  /// `i8`: the values, or with `areNibbles` what `kiln.expand_nibbles` makes them from.
  mlir::Value stored;
  mlir::Value scales;
  int64_t block;
  bool areNibbles;

  mlir::Value values(Graph &graph) const;
};

/// `rows` are `f32`, and are rotated in blocks of `block`.
IntegerRows quantizeWeights(Graph &graph, mlir::Value rows, int64_t block, bool asNibbles);

/// How large the weights of each input channel are, from `[groups, rows, channels of a group]`.
mlir::Value channelMagnitudes(Graph &graph, mlir::Value weights);
/// From those, what each channel's activations are multiplied by, and its weights divided by.
mlir::Value balanceChannels(Graph &graph, mlir::Value magnitudes);

} // namespace kiln::precision
