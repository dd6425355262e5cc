#pragma once

#include "passes/targets/cpu/Task.h"

namespace kiln::cpu {

/// The softmax of a tile of queries, whose scores may come in several blocks. It takes the rows
/// together, so that their long chains of steps overlap.
class TileSoftmax {
public:
  /// A tile that is short of rows repeats its last.
  struct Row {
    /// Both have room for whole vectors, and they may be the same.
    mlir::Value scores, weights;
  };
  /// Finishes a vector of a row's scores, of which `mask` are real unless that is null.
  using Score = llvm::function_ref<Number(size_t row, const Size &first, mlir::Value mask,
                                          const Number &product)>;

  /// Those of `notes`, which must last from block to block.
  static int64_t bytesFor(DType dtype) { return kFields * kMostRows * byteWidth(dtype); }

  TileSoftmax(Task &task, DType dtype, DType weightType, bool hasBlocks, mlir::Value notes)
      : task(task), dtype(dtype), weightType(weightType), hasBlocks(hasBlocks), notes(notes),
        lanes(task.target.lanes(dtype)) {}

  void begin();
  /// Turns `count` scores of each row into weights. With blocks, the sums so far then need a
  /// factor.
  void weigh(llvm::ArrayRef<Row> rows, const Size &count, Score score);
  /// The finished sums then need a factor.
  void finish(const Size &givesZeros);
  Number factorOf(const Size &row) const { return load(notes, kFactor * kMostRows + row, 1); }

private:
  /// What is noted of the rows, each in a lane.
  static constexpr int64_t kLargest = 0, kTotal = 1, kFactor = 2, kFields = 3, kMostRows = 8;

  Number findLargest(llvm::ArrayRef<Row> rows, const Size &count, Score score);
  Number exponentiate(llvm::ArrayRef<Row> rows, const Size &count);
  Number expOfNegative(const Number &x) const;

  Number load(mlir::Value memory, const Size &first, int64_t width) const;
  void store(mlir::Value value, mlir::Value memory, const Size &first, int64_t width) const;
  Number noted(int64_t field) const { return load(notes, field * kMostRows, kMostRows); }
  void note(int64_t field, mlir::Value value) const {
    store(value, notes, field * kMostRows, kMostRows);
  }

  Task &task;
  DType dtype, weightType;
  bool hasBlocks;
  mlir::Value notes;
  int64_t lanes;
};

} // namespace kiln::cpu
