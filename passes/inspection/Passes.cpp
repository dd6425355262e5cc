#include "passes/inspection/Passes.h"

namespace kiln {
namespace {
#define GEN_PASS_REGISTRATION
#include "passes/inspection/Passes.h.inc"
} // namespace

void registerInspectionPasses() { registerPasses(); }

} // namespace kiln
