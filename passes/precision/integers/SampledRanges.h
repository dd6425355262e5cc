// Convolutions whose inputs get fixed scales, from the values that samples gave them. The kernel
// that makes such an input can write it as bytes.
#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/precision/Plan.h"

namespace kiln::precision {

/// On a convolution: `f32[2, C]`, the least and the greatest value of each input channel.
inline constexpr llvm::StringLiteral kRange = "kiln.range";

/// The plan's convolutions that can use a range: those outside branches and loops.
llvm::SmallVector<ConvOp> convolutionsToSample(const Plan &plan);
/// Whether the op has a range that gives it scales: a finite one that is not just 0.
bool hasUsableRange(ConvOp op);
/// Has each method return, in place of its results, the ranges of those convolutions in it.
void returnRanges(const Plan &plan, mlir::ModuleOp module);

class SampledRanges {
public:
  explicit SampledRanges(const Plan &plan);

  bool covers(mlir::Operation *op) const { return grids.contains(op); }
  /// What takes each input channel of a convolution that is covered to steps of 1.
  mlir::Value factors(Graph &graph, mlir::Operation *op) const;
  /// Its input times those, quantized and dequantized.
  mlir::Value quantizedInput(Graph &graph, ConvOp op) const;

  /// Lets other users of those inputs read the bytes too. A byte cannot hold a NaN, so this also
  /// looks for one where values enter the convolutions, and adds it where they leave.
  void link(mlir::ModuleOp module) const;

private:
  struct Grid {
    ParamOp factors;
    int64_t zero;
  };

  mlir::Value bytesOfInput(Graph &graph, ConvOp op) const;
  /// The op's input again, from its bytes.
  mlir::Value restoredInput(Graph &graph, ConvOp op) const;
  void linkMethod(mlir::Block &entry) const;

  const Plan &plan;
  llvm::DenseMap<mlir::Operation *, Grid> grids;
};

} // namespace kiln::precision
