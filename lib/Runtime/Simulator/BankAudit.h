// Finds accesses to shared memory that the hardware would split, since they meet in a bank.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace kiln::simulator {

/// Reports a violation if the accesses of `bytes` at `offsets`, made at once, conflict.
void requireDistinctBanks(std::span<const int64_t> offsets, int64_t bytes);

/// Takes the lanes of a warp to run an instruction together, each time that they reach it.
class BankAudit {
public:
  void record(const void *instruction, int lane, int64_t offset, int64_t bytes);
  /// Checks and forgets what one warp has done.
  void check();

private:
  struct Trace {
    int64_t bytes;
    std::vector<int64_t> offsets[32];
  };

  std::map<const void *, Trace> traces;
};

} // namespace kiln::simulator
