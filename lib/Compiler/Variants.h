// An artifact with code for several CPUs. Each has a module of its own, made from one graph.
// They are in the order of `cpu::distinctVariants`, and the last one's code is the manifest's own.
#pragma once

#include "lib/Runtime/Manifest_generated.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln {

using Variants = decltype(manifest::ManifestT::variants);

/// The one of the scheduled `modules` that this machine would use, or else the last.
mlir::ModuleOp variantUsedHere(llvm::ArrayRef<mlir::ModuleOp> modules);

/// Takes planned `modules` through `generate`, which is the back end's code generation. The last is
/// then ready for `writeArtifact`, with the weights and the sites of them all. Gives the others.
mlir::FailureOr<Variants>
generateVariants(llvm::ArrayRef<mlir::ModuleOp> modules,
                 llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> generate);

} // namespace kiln
