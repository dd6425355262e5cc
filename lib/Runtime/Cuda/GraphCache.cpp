#include "lib/Runtime/Cuda/GraphCache.h"

namespace kiln::runtime::cuda {

/// A graph of fewer commands saves no time.
static constexpr size_t kFewestInGraph = 3;
static constexpr size_t kMostFamilies = 32, kMostInFamily = 8;
/// Sizes that are drawn at random from many seldom come this often in the history.
static constexpr ptrdiff_t kFrequent = 3;

Handle GraphCache::graphFor(const Batch &batch) {
  if (batch.size() < kFewestInGraph)
    return nullptr;
  uint64_t hash = batch.hash();
  Handle graph = nullptr;
  if (auto known = std::ranges::find(families, batch.outline(), &Family::outline);
      known != families.end()) {
    families.splice(families.begin(), families, known);
    graph = serve(known->entries, batch, hash);
  } else {
    families.push_front({batch.outline(), {}});
    if (families.size() > kMostFamilies)
      families.pop_back();
  }
  history[batches++ % history.size()] = hash;
  return graph;
}

Handle GraphCache::serve(std::list<Entry> &entries, const Batch &batch, uint64_t hash) {
  auto chosen = std::ranges::find(entries, hash, &Entry::hash);
  if (chosen == entries.end()) {
    chosen = std::ranges::min_element(entries, {}, [&](const Entry &entry) {
      return std::pair(isFrequent(entry.hash), entry.graph.countChanges(batch));
    });
    if (chosen != entries.end() && isFrequent(chosen->hash) && isFrequent(hash) &&
        entries.size() < kMostInFamily)
      chosen = entries.end();
  }
  if (chosen != entries.end()) {
    // It is out of the list meanwhile, so that a graph that is half updated is never kept.
    std::list<Entry> taken;
    taken.splice(taken.begin(), entries, chosen);
    if (chosen->graph.update(batch)) {
      chosen->hash = hash;
      entries.splice(entries.end(), taken);
      return chosen->graph.executable();
    }
  }
  entries.push_back({Graph(device, batch), hash});
  return entries.back().graph.executable();
}

bool GraphCache::isFrequent(uint64_t hash) const {
  return std::ranges::count(history, hash) >= kFrequent;
}

void GraphCache::distrustCopies() noexcept {
  for (Family &family : families)
    for (Entry &entry : family.entries)
      entry.graph.distrustCopies();
}

} // namespace kiln::runtime::cuda
