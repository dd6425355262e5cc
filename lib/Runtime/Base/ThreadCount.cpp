#include "lib/Runtime/Base/ThreadCount.h"

#include <algorithm>
#include <climits>
#include <fstream>
#include <sched.h>

namespace kiln::runtime {

/// Reads cgroup v2's files, or else v1's. No limit is written `max` or `-1`.
static std::optional<int> readQuota(const std::string &folder) {
  long long quota = 0, period = 0;
  if (std::ifstream limit(folder + "/cpu.max"); limit) {
    limit >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return std::nullopt;
  // Rounded down, because a thread that is throttled in a task stalls all the others.
  return std::clamp<long long>(quota / period, 1, INT_MAX);
}

std::optional<int> cgroupCpuLimit(const std::string &root) {
  std::optional<int> tightest;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    std::string mount = root + (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A group is bound by each of its ancestors.
    for (group += '/'; group.find('/') != std::string::npos;) {
      group.resize(group.rfind('/'));
      if (std::optional<int> limit = readQuota(mount + group))
        tightest = std::min(*limit, tightest.value_or(INT_MAX));
    }
  }
  return tightest;
}

int defaultThreadCount() {
  // One set holds 1024 CPUs, and the kernel refuses a mask that is shorter than its own.
  cpu_set_t sets[8] = {};
  int cpus = sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) : 1;
  return std::min(cpus, cgroupCpuLimit().value_or(INT_MAX));
}

} // namespace kiln::runtime
