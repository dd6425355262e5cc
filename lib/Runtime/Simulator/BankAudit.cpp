#include "lib/Runtime/Simulator/BankAudit.h"

#include "lib/Runtime/Simulator/Violation.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace kiln::simulator {

static constexpr int kBanks = 32;

void requireDistinctBanks(std::span<const int64_t> offsets, int64_t bytes) {
  std::optional<int64_t> wordInBank[kBanks];
  for (int64_t offset : offsets)
    for (int64_t word = offset / 4; word <= (offset + bytes - 1) / 4; ++word)
      if (int64_t other = std::exchange(wordInBank[word % kBanks], word).value_or(word);
          other != word)
        violation("bank conflict: accesses of ", bytes, " bytes meet at bytes ", 4 * other, " and ",
                  4 * word, " of shared memory");
}

void BankAudit::record(const void *instruction, int lane, int64_t offset, int64_t bytes) {
  Trace &trace = traces[instruction];
  trace.bytes = bytes;
  trace.offsets[lane].push_back(offset);
}

void BankAudit::check() {
  for (const auto &[instruction, trace] : std::exchange(traces, {})) {
    // Wide accesses are served a half or a quarter of the warp at a time.
    int64_t together = kBanks * 4 / std::clamp<int64_t>(trace.bytes, 4, 16);
    size_t turns = 0;
    for (const auto &offsets : trace.offsets)
      turns = std::max(turns, offsets.size());
    for (size_t turn = 0; turn < turns; ++turn)
      for (int64_t first = 0; first < 32; first += together) {
        std::vector<int64_t> offsets;
        for (const auto &ofLane : std::span(trace.offsets).subspan(first, together))
          if (turn < ofLane.size())
            offsets.push_back(ofLane[turn]);
        requireDistinctBanks(offsets, std::min<int64_t>(trace.bytes, 16));
      }
  }
}

} // namespace kiln::simulator
