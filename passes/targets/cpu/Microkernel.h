#pragma once

#include "passes/targets/common/Arithmetic.h"

namespace kiln::cpu {

/// The instructions that multiply two vectors and add the products to a third.
struct Product {
  /// The operands as they are loaded, and the sums.
  DType left, right, sums;
  /// How many neighbouring products a lane adds up.
  int64_t group;
  mlir::Value (*step)(Emitter &, mlir::Value left, mlir::Value right, mlir::Value sums);
  /// Whether the left operand may be in any lane of a register, so that a load serves several
  /// steps.
  bool picksLanes = false;
  /// With 2, the operands have a group of each of two rows and of two columns, and the sums are
  /// that square, row by row.
  int64_t rows = 1;
  /// Makes a lane of each group of a row, where LLVM would not pick lanes of a plain cast.
  mlir::Value (*groupsAsLanes)(Emitter &, mlir::Value stored) = nullptr;

  /// Then the operands are as in memory. Otherwise they are in their registers' form, and a half
  /// may stand for an `f32`.
  bool isNarrow() const { return left != sums; }
  bool takes(DType lhs, DType rhs, DType result) const;
  /// What a narrow `step` gives, in instructions that every CPU has.
  mlir::Value portableStep(Arithmetic &arithmetic, Emitter &emitter, mlir::Value lhs,
                           mlir::Value rhs, mlir::Value before) const;
};

/// A row of an instruction set's table: a tile of sums that stays in registers, and the step that
/// adds to it. Tiles.cpp writes the loops around that step.
struct Microkernel {
  Product product;
  int64_t rows, columns;
  /// The groups of a row that one step takes. With 1, a vector has a sum for each of `lanes`
  /// columns. With `lanes`, it has parts of one sum, which are added up at the end.
  int64_t depth;
  int64_t lanes;
  /// Multiply-adds per cycle.
  double rate;
  /// What it needs beyond its table's instruction set, or nothing.
  llvm::StringRef feature;

  /// Such as `f32_6x16`, `u8i8_6x64`, or `f32_8x1x8` with a depth.
  std::string name() const;
  /// The elements of a row that one step takes.
  int64_t stride() const { return depth * product.group; }
  /// The vectors that one step loads from the panel.
  int64_t vectors() const { return columns * depth * product.rows / lanes; }
  /// The steps that a register of the left operand can serve.
  int64_t stepsInRegister() const { return product.picksLanes ? lanes / product.rows : 1; }
  /// The finished sums of a row that are stored together.
  int64_t sumsPerVector() const { return lanes / depth; }
};

} // namespace kiln::cpu
