// Kiln's graph rewrites, as patterns for any of MLIR's drivers. A pattern's debug name is the one
// that `--list-rewrites` prints, by which `mlir::FrozenRewritePatternSet` can leave it out.
#pragma once

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace kiln {

/// Shortens chains of views.
void populateViewPatterns(mlir::RewritePatternSet &patterns);
/// Drops needless maps and casts, and moves the others ahead of broadcasts.
void populateElementwisePatterns(mlir::RewritePatternSet &patterns);
/// Moves `kiln.dequantize` towards the outputs.
void populateQuantizationPatterns(mlir::RewritePatternSet &patterns);
/// Folds batch norm into convolutions, and batches into matmuls.
void populateContractionPatterns(mlir::RewritePatternSet &patterns);
/// Forms `kiln.attention`.
void populateAttentionPatterns(mlir::RewritePatternSet &patterns);
/// Makes a write through a view one write to the whole tensor.
void populateUpdatePatterns(mlir::RewritePatternSet &patterns);

/// All of the above, in the order in which `--kiln-simplify` tries them.
void populateSimplifyPatterns(mlir::RewritePatternSet &patterns);

/// Folds arithmetic on constants. `--canonicalize` applies these, and `--kiln-simplify` does not.
void populateArithmeticPatterns(mlir::RewritePatternSet &patterns);

} // namespace kiln
