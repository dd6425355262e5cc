// Where the bytes of parameters are.
//
// Imported IR and bytecode hold them as resources. Text IR leaves them out, and its module names a
// safetensors file that has them: `kiln.weights = {file = "...", checksum = "..."}`.
#pragma once

#include "dialects/kiln/Ops.h"

namespace kiln {

inline constexpr llvm::StringLiteral kWeightsFile = "kiln.weights";

/// A parameter's elements, dense and row-major, with a byte per `bool`. They live as long as the
/// context. The weights file is mapped and verified when first needed; a failure is reported.
mlir::FailureOr<llvm::ArrayRef<char>> bytesOf(ParamOp param);

/// A resource for a parameter called `name`, with a key that MLIR's syntax allows.
mlir::DenseResourceElementsAttr makeResource(llvm::StringRef name, mlir::ShapedType type,
                                             mlir::AsmResourceBlob bytes);

/// Makes the module self-contained: every resource gets its bytes, and the file is forgotten.
mlir::LogicalResult embedWeights(mlir::ModuleOp module);

/// Writes the resources' bytes to `path`, and names it in the module. Without resources, does
/// nothing.
mlir::LogicalResult writeWeightsFile(mlir::ModuleOp module, llvm::StringRef path);

/// Prefers a weights file that lies beside the IR file `irPath`, so that the two can move together.
void findWeightsBeside(mlir::ModuleOp module, llvm::StringRef irPath);

} // namespace kiln
