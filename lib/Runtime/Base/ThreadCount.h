// How many threads this process can keep busy.
#pragma once

#include <optional>
#include <string>

namespace kiln::runtime {

/// The number of `usableCpus()`, or fewer if a cgroup limits CPU time.
int defaultThreadCount();

/// The tightest CPU quota on this process, in whole CPUs. `root` stands for `/`.
std::optional<int> cgroupCpuLimit(const std::string &root = "");

} // namespace kiln::runtime
