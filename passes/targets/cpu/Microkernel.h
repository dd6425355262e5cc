#pragma once

#include "passes/targets/common/Number.h"

namespace kiln::cpu {

/// A row of an instruction set's table: a tile of sums that stays in registers, and the step that
/// adds to it. Tiles.cpp writes the loops around that step.
struct Microkernel {
  /// Of the operands, once they are loaded, and of the sums.
  DType dtype;
  int64_t rows, columns;
  /// The elements of a row that one step takes. With 1, a vector has a sum for each of `lanes`
  /// columns. With `lanes`, it has parts of one sum, which are added up at the end.
  int64_t depth;
  int64_t lanes;
  /// Multiply-adds per cycle.
  double rate;
  /// What it needs beyond its table's instruction set, or nothing.
  llvm::StringRef feature;
  Number (*step)(const Number &left, const Number &right, const Number &sums);

  /// Such as `f32_6x16`, or `f32_8x1x8` with a depth.
  std::string name() const;
  /// The vectors of sums in a row of the tile.
  int64_t vectors() const { return columns * depth / lanes; }
  /// The finished sums that each of them gives.
  int64_t sumsPerVector() const { return lanes / depth; }
};

} // namespace kiln::cpu
