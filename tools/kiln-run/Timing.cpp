#include "tools/kiln-run/Timing.h"

#include "tools/kiln-run/Limits.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>

namespace kiln::run {
namespace {

constexpr double kNanosecondsPerMillisecond = 1e6;

/// In nanoseconds.
std::vector<double> timeRuns(const Workload &workload) {
  std::vector<double> times(workload.runs);
  for (double &time : times) {
    auto start = std::chrono::steady_clock::now();
    workload.context.run(workload.method, workload.inputs);
    time = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }
  return times;
}

/// Sums over all runs.
struct Cost {
  double nanoseconds = 0, launches = 0, flops = 0, bytes = 0;

  void operator+=(const Cost &other) {
    nanoseconds += other.nanoseconds;
    launches += other.launches;
    flops += other.flops;
    bytes += other.bytes;
  }
};

struct KernelCost {
  std::string name;
  Cost total;
  std::vector<std::pair<std::string, Cost>> sites;
};

std::vector<KernelCost> groupByKernel(const runtime::Context &context) {
  std::vector<KernelCost> kernels;
  std::map<std::string, size_t> indices;
  for (size_t i = 0; i < context.profile().size(); ++i) {
    const manifest::SiteT &site = *context.manifest().sites[i];
    double launches = context.profile()[i].launches;
    if (launches == 0)
      continue;
    auto [entry, isNew] = indices.emplace(site.kernel, kernels.size());
    KernelCost &kernel =
        isNew ? kernels.emplace_back(KernelCost{site.kernel}) : kernels[entry->second];
    Cost cost{double(context.profile()[i].nanoseconds), launches, context.profile()[i].flops,
              context.profile()[i].bytes};
    kernel.total += cost;
    kernel.sites.emplace_back(site.module_.empty() ? "(top level)" : site.module_, cost);
  }
  std::ranges::sort(kernels, std::greater(),
                    [](const KernelCost &kernel) { return kernel.total.nanoseconds; });
  return kernels;
}

} // namespace

void bench(const Workload &workload, std::FILE *stream) {
  std::vector<double> times = timeRuns(workload);
  std::ranges::sort(times);
  double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  std::fprintf(stream, "median %.4f ms, min %.4f ms, max %.4f ms (runs: %d, threads: %d)\n",
               median / kNanosecondsPerMillisecond, times.front() / kNanosecondsPerMillisecond,
               times.back() / kNanosecondsPerMillisecond, workload.runs,
               workload.context.threads());
}

void profile(const Workload &workload, std::FILE *stream) {
  bool isOnCpu = workload.context.manifest().target == "cpu";
  int threads = workload.context.threads();
  double peak = isOnCpu ? measureArithmetic(threads) : 0;
  workload.context.setProfiling(true);
  std::vector<double> times = timeRuns(workload);
  workload.context.setProfiling(false);
  double wallTime = std::accumulate(times.begin(), times.end(), 0.0);
  double bandwidth = 0;
  if (isOnCpu) {
    peak = std::max(peak, measureArithmetic(threads));
    bandwidth = measureBandwidth(threads);
    std::fprintf(stream, "limits on %d threads: %.1f GFLOP/s, %.1f GB/s from memory\n", threads,
                 peak, bandwidth);
  }

  auto printRow = [&](const Cost &cost, const std::string &label) {
    std::fprintf(stream, "%10.4f %6.1f%% %8g",
                 cost.nanoseconds / kNanosecondsPerMillisecond / workload.runs,
                 100 * cost.nanoseconds / wallTime, cost.launches / workload.runs);
    for (double amount : {cost.flops, cost.bytes}) {
      if (amount > 0)
        std::fprintf(stream, " %8.1f", amount / cost.nanoseconds);
      else
        std::fprintf(stream, " %8s", "-");
    }
    if (isOnCpu && cost.flops + cost.bytes > 0)
      std::fprintf(stream, " %7.0f%%",
                   100 * std::max(cost.flops / peak, cost.bytes / bandwidth) / cost.nanoseconds);
    else
      std::fprintf(stream, " %8s", "-");
    std::fprintf(stream, "  %s\n", label.c_str());
  };

  std::fprintf(stream, "%10s %7s %8s %8s %8s %8s  %s\n", "ms", "share", "launches", "GFLOP/s",
               "GB/s", "of limit", "kernel, module");
  Cost total, matmuls;
  for (const KernelCost &kernel : groupByKernel(workload.context)) {
    total += kernel.total;
    if (kernel.name.find("matmul") != std::string::npos)
      matmuls += kernel.total;
    if (kernel.sites.size() == 1) {
      printRow(kernel.total, kernel.name + ", " + kernel.sites.front().first);
      continue;
    }
    printRow(kernel.total, kernel.name);
    for (const auto &[module, cost] : kernel.sites)
      printRow(cost, "  " + module);
  }
  if (matmuls.launches > 0)
    printRow(matmuls, "(all matmuls)");
  printRow({wallTime - total.nanoseconds}, "(outside kernels)");
  total.nanoseconds = wallTime;
  printRow(total, "total");
}

} // namespace kiln::run
