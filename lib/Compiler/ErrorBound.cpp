#include "lib/Compiler/ErrorBound.h"

#include <cmath>

namespace kiln {

double ErrorBound::errorOf(const HostTensor &actual, const HostTensor &expected,
                           double leastScale) const {
  double worst = scaledError(actual, expected, leastScale);
  if (!rms || worst == 0 || std::isinf(worst))
    return worst;
  double overall = rmsError(actual, expected, leastScale);
  return largest ? std::max(worst, overall / *rms * *largest) : overall;
}

std::string ErrorBound::flags() const {
  return (largest ? "--max-error " + formatError(*largest) : "") + (largest && rms ? " and " : "") +
         (rms ? "--max-rms-error " + formatError(*rms) : "");
}

} // namespace kiln
