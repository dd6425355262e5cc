#pragma once

#include "passes/targets/cpu/Task.h"

namespace kiln::cpu {

/// The `Row` of RowArithmetic.h. It reads each element from its source once, and keeps a copy in
/// scratch memory. An update waits for the next pass over that.
class Row {
public:
  using Element = Number;
  using Mapping = std::function<Number(const Number &)>;
  using Source = std::function<mlir::Value(const Size &, const Lanes &)>;

  Row(Task &task, mlir::Value memory, Size length, DType dtype, int64_t width, Source source)
      : task(task), memory(memory), length(std::move(length)), dtype(dtype), width(width),
        source(std::move(source)) {}

  /// The sum or the maximum. A long sum adds up those of its blocks in a wider dtype.
  Number combine(Combiner combiner, const Mapping &term);
  void update(Mapping mapping) { updates.push_back(std::move(mapping)); }
  Number count() const;
  Number expOfNegative(const Number &x) const;
  Number sqrt(const Number &x) const;

  /// Gives each element to the kernel's epilogue. `index` is the row's.
  void finish(const Index &index) const;

private:
  Number at(const Size &i, const Lanes &lanes) const;
  Number combine(Combiner combiner, const Emitter::Span &span, const Mapping &term) const;

  Task &task;
  mlir::Value memory;
  Size length;
  DType dtype;
  int64_t width;
  /// Null once the copy is made.
  Source source;
  llvm::SmallVector<Mapping> updates;
};

} // namespace kiln::cpu
