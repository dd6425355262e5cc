// Compares an artifact with LibTorch on variations of the examples that it has passed on.
#pragma once

#include "lib/Verify/Comparison.h"

namespace kiln::verify {

/// What is known once the examples agree.
struct Baseline {
  /// LibTorch, after those calls.
  std::unique_ptr<Reference> reference;
  /// For each method.
  std::vector<Example> examples;
  /// For each method, the magnitude of each result.
  std::vector<std::vector<double>> magnitudes;
  /// What the calls took.
  double seconds = 0;
};

struct Findings {
  std::vector<std::string> tried;
  /// Each with its reason.
  std::vector<std::string> skipped;
  /// Of the results that agree.
  double largestError = 0;
};

/// Reports each mismatch. It fails on one that nothing but a fault can explain.
mlir::LogicalResult explore(const Subject &subject, LoadedArtifact &artifact, Baseline baseline,
                            Findings &findings);

} // namespace kiln::verify
