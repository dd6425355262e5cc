#pragma once

#include "lib/Compiler/HostTensor.h"

#include <optional>

namespace kiln {

/// The error that a narrow precision may add to an output.
struct ErrorBound {
  /// On `scaledError`, and on `rmsError`.
  std::optional<double> largest, rms;

  /// One of them must be set.
  double limit() const { return largest ? *largest : *rms; }
  /// What to compare with `limit`. Given both bounds, the worse error, scaled to the first.
  double errorOf(const HostTensor &actual, const HostTensor &expected, double leastScale = 0) const;
  /// Such as `--max-error 0.01`.
  std::string flags() const;
};

} // namespace kiln
