// What --verify searches, and how far.
#pragma once

#include "lib/Verify/Example.h"

#include "llvm/ADT/ArrayRef.h"

#include <chrono>

namespace kiln::verify {

/// Variations that lead ever further from the examples.
struct Series {
  std::vector<Variation> steps;
  /// Whether the user has said that such inputs will come.
  bool isDeclared;
  /// About how long all the steps may take.
  double seconds;
  /// Whether each step is larger than the last.
  bool grows = false;
};

/// There is an example for each method.
std::vector<Series> planSearch(const manifest::ManifestT &manifest,
                               llvm::ArrayRef<Example> examples);

/// Foretells the cost of a series' next step from that of the steps so far.
class Budget {
public:
  /// `firstStep` is a guess, in seconds.
  Budget(const Series &series, double firstStep);

  /// What the next step would take too much of, or null.
  const char *shortage() const;
  void endStep();

private:
  double secondsLeft;
  bool grows;
  double lastStep = 0;
  double nextStep;
  std::chrono::steady_clock::time_point stepStart = std::chrono::steady_clock::now();
  int64_t firstPeak;
};

} // namespace kiln::verify
