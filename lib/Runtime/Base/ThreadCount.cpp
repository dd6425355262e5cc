#include "lib/Runtime/Base/ThreadCount.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <fstream>
#include <sstream>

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

static bool listsCpu(const std::string &controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// This process's group in the one hierarchy of cgroup v2, or in v1's for CPU time.
static std::string findGroup(const std::string &root, bool unified) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);)
    if (unified ? controllers.empty() : listsCpu(controllers))
      return group;
  return "";
}

/// mountinfo writes a space in a path as `\040`.
static std::string unescape(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    unsigned char letter = 0;
    std::from_chars(&path[at + 1], &path[std::min(at + 4, path.size())], letter, 8);
    path.replace(at, 4, 1, char(letter));
  }
  return path;
}

std::optional<int> cgroupCpuLimit(const std::string &root) {
  std::optional<int> tightest;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos)
      continue;
    std::string skipped, top, folder, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> folder;
    std::istringstream(line.substr(separator)) >> skipped >> type >> skipped >> options;
    bool unified = type == "cgroup2";
    if (!unified && !listsCpu(options))
      continue;
    // A mount shows the groups from `top` down, and a group is bound by each of its ancestors.
    top = top == "/" ? "" : unescape(top);
    std::string group = findGroup(root, unified) + '/';
    while (group.starts_with(top + '/')) {
      group.resize(group.rfind('/'));
      if (std::optional<int> limit = readQuota(root + unescape(folder) + group.substr(top.size())))
        tightest = std::min(*limit, tightest.value_or(INT_MAX));
    }
  }
  return tightest;
}

} // namespace kiln::runtime
