// How much CPU time this process is allowed.
#pragma once

#include <optional>
#include <string>

namespace kiln::runtime {

/// The tightest CPU quota on this process, in whole CPUs. `root` stands for `/`.
std::optional<int> cgroupCpuLimit(const std::string &root = "");

} // namespace kiln::runtime
