#include "lib/Runtime/Execution/Workspace.h"

#include "lib/Runtime/Base/Threads.h"

#include <memory>

namespace kiln::runtime {

void Workspace::shrink() noexcept {
  arena.shrink();
  scratch.shrink();
  for (ElasticMemory &slot : slots)
    slot.shrink();
  journal.shrink();
}

/// They form a list that only grows, and so needs no lock. An empty one is a few hundred bytes.
class alignas(kIsolated) SharedWorkspace : public Workspace {
public:
  static inline std::atomic<SharedWorkspace *> first = nullptr;

  /// The earliest that is free, so that later ones fall out of use.
  static SharedWorkspace &borrowAny() {
    for (std::atomic<SharedWorkspace *> *link = &first;;) {
      SharedWorkspace *found = link->load();
      if (!found) {
        auto made = std::make_unique<SharedWorkspace>();
        if (link->compare_exchange_strong(found, made.get()))
          return *made.release();
      }
      if (found->tryBorrow())
        return *found;
      link = &found->next;
    }
  }

  bool tryBorrow() {
    return !isLent.load(std::memory_order_relaxed) &&
           !isLent.exchange(true, std::memory_order_acquire);
  }

  void giveBack() {
    if (isDueToShrink.load(std::memory_order_relaxed) && isDueToShrink.exchange(false))
      shrink();
    isLent.store(false, std::memory_order_release);
  }

  std::atomic<SharedWorkspace *> next = nullptr;
  std::atomic<bool> isDueToShrink = false;

private:
  std::atomic<bool> isLent = true;
};

WorkspaceLoan::WorkspaceLoan(SharedWorkspace *&last)
    : lent(last && last->tryBorrow() ? *last : SharedWorkspace::borrowAny()) {
  last = &lent;
}

WorkspaceLoan::~WorkspaceLoan() { lent.giveBack(); }

Workspace &WorkspaceLoan::operator*() const { return lent; }

void shrinkSharedWorkspaces() noexcept {
  for (SharedWorkspace *each = SharedWorkspace::first; each; each = each->next) {
    each->isDueToShrink = true;
    if (each->tryBorrow())
      each->giveBack();
  }
}

} // namespace kiln::runtime
