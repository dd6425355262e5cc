// The memory that a call needs only while it runs.
#pragma once

#include "lib/Runtime/Execution/ElasticMemory.h"
#include "lib/Runtime/Execution/Journal.h"

namespace kiln::runtime {

struct Workspace {
  /// As `ElasticMemory::shrink`.
  void shrink() noexcept;

  ElasticMemory arena, scratch;
  std::vector<ElasticMemory> slots;
  Journal journal;
};

/// A workspace that calls of any model borrow, so that there are only as many as run at once.
class SharedWorkspace;

class WorkspaceLoan {
public:
  /// `last` is tried first, since it may be in this core's cache. It becomes the borrowed one.
  explicit WorkspaceLoan(SharedWorkspace *&last);
  WorkspaceLoan(const WorkspaceLoan &) = delete;
  ~WorkspaceLoan();

  Workspace &operator*() const;

private:
  SharedWorkspace &lent;
};

/// Shrinks each shared workspace now, or else when it comes back.
void shrinkSharedWorkspaces() noexcept;

} // namespace kiln::runtime
