#pragma once

#include "passes/targets/cuda/ThreadBlock.h"

namespace kiln::cuda {

/// The `Row` of RowArithmetic.h, for a group of threads. It is read once if it fits their
/// registers, and else again in each pass.
class Row {
public:
  using Element = Number;
  using Mapping = std::function<Number(const Number &)>;

  /// The most vectors that a thread keeps in registers.
  static constexpr int64_t kMostVectors = 8;

  /// The row of `input` at the group's index, in vectors of `width`.
  Row(const Group &group, mlir::Value input, int64_t width);

  void update(const Mapping &mapping);
  Number combine(Combiner combiner, const Mapping &term);
  Number count() const;
  Number expOfNegative(const Number &x) const { return apply(Function::Exp, x); }
  Number sqrt(const Number &x) const { return apply(Function::Sqrt, x); }

  /// Runs `body` for each of this thread's vectors, which it gets in the input's dtype.
  void forEachVector(llvm::function_ref<void(const Run &, mlir::Value)> body);
  /// Gives each to the kernel's epilogue.
  void storeResults();

private:
  Number apply(Function function, mlir::Value x) const;
  Size numberIn(size_t turn) const { return Size(turn) * group.size + group.member; }
  mlir::Value read(const Size &number);

  const Group &group;
  ThreadBlock &block;
  mlir::Value input;
  Size length;
  DType dtype;
  int64_t width;
  Size vectors;
  Emitter::Values held;
  llvm::SmallVector<Mapping> updates;
};

} // namespace kiln::cuda
