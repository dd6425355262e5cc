#include "passes/kernels/Passes.h"

namespace kiln {
namespace {
#define GEN_PASS_REGISTRATION
#include "passes/kernels/Passes.h.inc"
} // namespace

void registerKernelPasses() { registerPasses(); }

} // namespace kiln
