// Makes a small machine look larger, so that several workers meet. One file of a program includes
// it.
#pragma once

#include <cstring>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/// The fewest CPUs that the runtime will find.
inline int pretendedCpus = 0;

extern "C" int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *cpus) noexcept {
  std::memset(cpus, 0, bytes);
  if (syscall(SYS_sched_getaffinity, thread, bytes, cpus) < 0)
    return -1;
  for (int cpu = 0; CPU_COUNT_S(bytes, cpus) < pretendedCpus; ++cpu)
    CPU_SET_S(cpu, bytes, cpus);
  return 0;
}
