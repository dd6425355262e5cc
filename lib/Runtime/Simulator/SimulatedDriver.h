// A stand-in for the CUDA driver, whose two GPUs are simulated. It refuses whatever the driver's
// documentation does not promise, and runs queued work as late as it may.
#pragma once

#include <cstdint>

/// The function that the real driver exports as `symbol`. Null for one that Kiln does not call.
extern "C" void *kiln_simulator_find(const char *symbol);

/// Before each block of a kernel, a thread that waits for a stream will ask `poll`, as in
/// `abi::Alarm`. Non-zero drops the rest of the stream's work, and fails the wait.
extern "C" void kiln_simulator_set_poll(int64_t (*poll)());
