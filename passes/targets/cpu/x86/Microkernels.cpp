// A table for each instruction set. A tile's sums, a row of its panel and one element of the left
// operand must fit the vector registers, with one more where a multiply and an add are apart. No
// tile has over 8 rows, since each row's address takes a general register.
//
// Rates are the peak, less a fifth of a multiply-add for each load. The panel's loads come from
// further away than the rows', and count double.

#include "passes/targets/cpu/x86/Microkernels.h"

namespace kiln::cpu::x86 {
namespace {

using enum DType;
using Table = std::vector<Microkernel>;

Number multiplyAdd(const Number &left, const Number &right, const Number &sums) {
  return left.mulAdd(right, sums);
}

/// The rarer dtypes borrow the tiles of `f32`, register for register.
Table withOtherDTypes(Table table) {
  for (Microkernel row : Table(table))
    if (row.dtype == F32 && row.depth == 1)
      for (DType dtype : {F64, I64, I32, I16, I8, U8}) {
        Microkernel &copy = table.emplace_back(row);
        copy.dtype = dtype;
        if (byteWidth(dtype) == 8) {
          copy.columns /= 2;
          copy.lanes /= 2;
          copy.rate /= 2;
        }
      }
  return table;
}

} // namespace

// Columns: dtype; rows, columns and depth of the tile; lanes; rate; further feature; step.

llvm::ArrayRef<Microkernel> sse2Microkernels() {
  static const Table table = withOtherDTypes({
      {F32, 3, 12, 1, 4, 3.30, "", multiplyAdd},
      {F32, 6, 8, 1, 4, 3.41, "", multiplyAdd},
      {F32, 8, 4, 1, 4, 3.19, "", multiplyAdd},
  });
  return table;
}

llvm::ArrayRef<Microkernel> avxMicrokernels() {
  static const Table table = withOtherDTypes({
      {F32, 4, 24, 1, 8, 13.598, "fma", multiplyAdd},
      {F32, 6, 16, 1, 8, 13.636, "", multiplyAdd},
      {F32, 8, 8, 1, 8, 12.749, "", multiplyAdd},
      {F32, 8, 1, 8, 8, 9.0, "", multiplyAdd},
  });
  return table;
}

llvm::ArrayRef<Microkernel> avx512Microkernels() {
  static const Table table = withOtherDTypes({
      {F32, 6, 64, 1, 16, 28.487, "", multiplyAdd},
      {F32, 8, 48, 1, 16, 28.529, "", multiplyAdd},
      {F32, 8, 32, 1, 16, 27.706, "", multiplyAdd},
      {F32, 8, 16, 1, 16, 25.498, "", multiplyAdd},
      {F32, 8, 1, 16, 16, 18.0, "", multiplyAdd},
  });
  return table;
}

} // namespace kiln::cpu::x86
