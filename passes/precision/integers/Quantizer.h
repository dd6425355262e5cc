// Puts `kiln.dequantize` on both operands of a layer. `formIntegerOps` does the rest.
#pragma once

#include "passes/precision/integers/IntegerWeights.h"
#include "passes/precision/integers/Layer.h"
#include "passes/precision/integers/SampledRanges.h"

#include "mlir/IR/IRMapping.h"

namespace kiln::precision {

class Quantizer {
public:
  /// Quantizes the weights of the plan's layers, at the start of their methods.
  explicit Quantizer(const Plan &plan);

  /// Builds the quantized form of one of those layers, and gives its result.
  mlir::Value copyOf(mlir::Operation *op, mlir::OpBuilder &builder);

  SampledRanges ranges;

private:
  struct Prepared {
    Layer layer;
    IntegerRows rows;
    /// What each input channel is multiplied by, if by anything.
    mlir::Value factors;
  };

  void prepareMethod(mlir::Block &entry, llvm::ArrayRef<Layer> layers);
  /// `layers` have one input.
  void prepareSiblings(Graph &graph, llvm::ArrayRef<Layer> layers);
  void prepareTable(Graph &graph, const Layer &layer);
  /// The layer's weights in `f32`, with the channels last.
  mlir::Value channelsLast(Graph &graph, const Layer &layer);
  mlir::Value copyToStart(Graph &graph, mlir::Value weights);

  static mlir::Value multiply(Graph &graph, const Prepared &prepared);
  mlir::Value convolve(Graph &graph, const Prepared &prepared);
  static mlir::Value lookUp(Graph &graph, const Prepared &prepared);

  const Plan &plan;
  mlir::IRMapping atStart;
  llvm::DenseMap<mlir::Operation *, Prepared> preparedLayers;
  /// For a matrix whose rows a matmul has quantized, that matmul.
  llvm::DenseMap<mlir::Value, mlir::Operation *> owners;
};

} // namespace kiln::precision
