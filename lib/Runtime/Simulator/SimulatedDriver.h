// A stand-in for the CUDA driver, whose two GPUs are simulated. It refuses whatever the driver's
// documentation does not promise, and runs queued work as late as it may.
#pragma once

/// The function that the real driver exports as `symbol`. Null for one that Kiln does not call.
/// This is all that the simulator's library exports.
extern "C" void *kiln_simulator_find(const char *symbol);
