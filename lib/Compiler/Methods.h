#pragma once

#include "dialects/exec/Ops.h"
#include "lib/Runtime/Manifest_generated.h"

namespace kiln {

/// A method's entry in the manifest, from the attributes of Signature.h. Where hand-written IR has
/// none, the outputs form a tuple. Null on failure.
std::unique_ptr<manifest::MethodT> describeMethod(exec::ProgramOp method);

} // namespace kiln
