#include "lib/Runtime/Base/Affinity.h"

#include <algorithm>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>
#include <vector>

namespace kiln::runtime {

template <typename Function>
static Function *findInProcess(const char *symbol) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, symbol));
}

/// OpenMP draws its places from the mask that the process had before any thread was bound, which
/// is the only record of that mask. There are none unless the process has loaded OpenMP.
static std::vector<CpuSet> openMpPlaces() {
  auto *countPlaces = findInProcess<int()>("omp_get_num_places");
  auto *countCpus = findInProcess<int(int)>("omp_get_place_num_procs");
  auto *listCpus = findInProcess<void(int, int *)>("omp_get_place_proc_ids");
  if (!countPlaces || !countCpus || !listCpus)
    return {};
  std::vector<CpuSet> places(countPlaces());
  for (size_t place = 0; place < places.size(); ++place) {
    std::vector<int> cpus(countCpus(place));
    listCpus(place, cpus.data());
    for (int cpu : cpus)
      places[place].set(cpu);
  }
  return places;
}

CpuSet usableCpus() {
  CpuSet own;
  if (sched_getaffinity(0, sizeof own, reinterpret_cast<cpu_set_t *>(&own)) != 0 ||
      long(own.count()) >= sysconf(_SC_NPROCESSORS_ONLN))
    return own;
  std::vector<CpuSet> places = openMpPlaces();
  // LLVM's OpenMP binds a thread that asks it anything.
  if (!places.empty())
    setAffinity(pthread_self(), own);
  if (std::ranges::find(places, own) != places.end())
    for (const CpuSet &place : places)
      own |= place;
  return own;
}

void setAffinity(pthread_t thread, const CpuSet &cpus) {
  pthread_setaffinity_np(thread, sizeof cpus, reinterpret_cast<const cpu_set_t *>(&cpus));
}

} // namespace kiln::runtime
