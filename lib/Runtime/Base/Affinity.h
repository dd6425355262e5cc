// Which CPUs Kiln's threads run on.
#pragma once

#include <bitset>
#include <pthread.h>

namespace kiln::runtime {

/// Laid out as the kernel's masks are. It refuses one that is shorter than its own.
using CpuSet = std::bitset<8192>;

/// The CPUs that the calling thread may run on. If OpenMP has bound the thread to one of its
/// places, as PyTorch's does under `OMP_PROC_BIND`, they are those of all its places.
CpuSet usableCpus();

/// Lets `thread` run on `cpus`, as far as the system allows.
void setAffinity(pthread_t thread, const CpuSet &cpus);

} // namespace kiln::runtime
