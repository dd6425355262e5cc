#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln::precision {

/// A matmul, a convolution or a lookup of rows, one of whose operands is stored weights.
struct Layer {
  static std::optional<Layer> of(mlir::Operation *op);

  /// The other operand of a matmul or a convolution.
  mlir::Value input() const { return op->getOperand(1 - side); }
  /// The tensor that `weights` is a view of, which tied layers share.
  mlir::Value source() const;
  /// The channels that a result adds up, and the groups of them.
  int64_t depth() const;
  int64_t groups() const;

  /// For a lookup: whether its rows are features, which need not be exact.
  bool looksUpEmbeddings() const;
  bool gainsFromIntegers() const;
  bool gainsFromNibbles() const;

  mlir::Operation *op;
  /// The operand that holds the weights.
  unsigned side;
  /// That operand, before any broadcast along a matmul's batch.
  mlir::Value weights;
};

} // namespace kiln::precision
