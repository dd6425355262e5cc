// A stand-in for the CUDA driver, whose one GPU is simulated. It refuses whatever the driver's
// documentation does not promise, and runs queued work as late as it may.
#pragma once

namespace kiln::simulator {

/// The function that the real driver exports as `symbol`. Null for one that Kiln does not call.
void *findDriverFunction(const char *symbol);

} // namespace kiln::simulator
