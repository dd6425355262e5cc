// --bench and --profile.
#pragma once

#include "lib/Runtime/Execution/Context.h"

#include <cstdio>

namespace kiln::run {

struct Workload {
  runtime::Context &context;
  size_t method;
  std::span<const kiln_tensor> inputs;
  int runs;
};

/// Prints the median, least and greatest time of a run.
void bench(const Workload &workload, std::FILE *stream);

/// Prints the time of each kernel, the slowest first, and of each place that launches it.
void profile(const Workload &workload, std::FILE *stream);

} // namespace kiln::run
