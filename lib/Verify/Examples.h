// The inputs that --verify tries.
#pragma once

#include "lib/Compiler/Trial.h"

namespace kiln {

/// The method's inputs from a tensor file, if it has them all.
std::optional<std::vector<HostTensor>> readExample(const manifest::MethodT &method,
                                                   const std::string &path);

inline constexpr int kSeededExamples = 3;

/// Random inputs that most models accept. Each later `attempt` has larger named sizes, and no
/// integer that is zero.
std::vector<HostTensor> seededExample(const manifest::MethodT &method, int attempt);

} // namespace kiln
