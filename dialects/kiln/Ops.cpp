#include "dialects/kiln/Ops.h"

#include "mlir/IR/Builders.h"

#define GET_OP_CLASSES
#include "dialects/kiln/Ops.cpp.inc"
