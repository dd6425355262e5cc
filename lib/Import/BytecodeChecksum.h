// Bytecode that shows damage, on which MLIR's reader may crash or go wrong.
//
// The producer string is `Kiln,crc32=` and eight lower-case hex digits: the CRC-32 of the whole
// file with zeros for those digits. To other MLIR tools it is a producer like any other.
#pragma once

#include "mlir/IR/Operation.h"

namespace kiln {

mlir::LogicalResult writeBytecodeWithChecksum(mlir::Operation *op, llvm::raw_ostream &out);

/// False for bytecode that has no checksum.
bool failsItsChecksum(llvm::StringRef bytecode);

} // namespace kiln
