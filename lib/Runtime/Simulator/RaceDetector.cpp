#include "lib/Runtime/Simulator/RaceDetector.h"

#include "lib/Runtime/Simulator/Violation.h"

#include <algorithm>
#include <utility>

namespace kiln::simulator {

void RaceDetector::startBlock(int64_t bytes) {
  words.assign((bytes + 3) / 4, {});
  now = lastClusterBarrier = kStampsPerPhase;
  received.clear();
}

void RaceDetector::write(int64_t offset, int64_t bytes, int thread) {
  Stamp stamp = now + thread;
  auto isByAnother = [&](Stamp other) { return other >= now && other != stamp; };
  for (int64_t i = offset / 4, last = (offset + bytes - 1) / 4; i <= last; ++i) {
    if (isByAnother(words[i].written))
      refuse(i, "writes");
    if (isByAnother(words[i].read))
      violation("race: writes shared memory at byte ", 4 * i,
                ", which another thread has read since the last barrier");
    words[i].written = stamp;
  }
}

void RaceDetector::startCopy(int64_t offset, int64_t bytes, int thread) {
  write(offset, bytes, thread);
  stampWritten(offset, bytes, kInFlight);
}

void RaceDetector::landCopy(int64_t offset, int64_t bytes, int thread) {
  stampWritten(offset, bytes, now + thread);
}

void RaceDetector::receive(int64_t offset, int64_t bytes) {
  for (int64_t i = offset / 4, last = (offset + bytes - 1) / 4; i <= last; ++i) {
    if (std::max(words[i].written, words[i].read) >= lastClusterBarrier)
      violation("race: writes a block's shared memory at byte ", 4 * i,
                ", which has been used since the cluster's last barrier");
    words[i].written = kOnItsWay;
    received.push_back(i);
  }
}

void RaceDetector::passClusterBarrier(bool publishes) {
  if (publishes)
    for (int64_t word : std::exchange(received, {}))
      words[word].written = now;
  passBarrier();
  lastClusterBarrier = now;
}

void RaceDetector::stampWritten(int64_t offset, int64_t bytes, Stamp stamp) {
  for (int64_t i = offset / 4; i < (offset + bytes) / 4; ++i)
    words[i].written = stamp;
}

void RaceDetector::refuse(int64_t word, const char *verb) const {
  std::string place = runtime::concat(verb, " shared memory at byte ", 4 * word, ", which ");
  Stamp written = words[word].written;
  if (written == kNever)
    violation(place, "nothing has written");
  if (written == kInFlight)
    violation(place, "an asynchronous copy fills that has not been waited for");
  if (written == kOnItsWay)
    violation("race: ", place, "another block writes, with no barrier of the cluster between");
  violation("race: ", place, "thread ", written - now, " has written since the last barrier");
}

} // namespace kiln::simulator
