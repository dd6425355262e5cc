// From a graph that a target has laid out to kernels, schedules and buffers. These passes know
// their target only as an `exec::Target`.
#pragma once

#include "dialects/exec/Ops.h"

#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#include "passes/exec/Passes.h.inc"

void registerExecPasses();

/// The two halves of `--kiln-to-exec`. Each pass leaves alone what it has already done.
void addKernelForming(mlir::OpPassManager &passes);
void addKernelPlanning(mlir::OpPassManager &passes);

namespace exec {

enum class Stage : uint8_t { Fused, Scheduled, Planned };

/// Succeeds where `module` has come as far as `stage`; else names the flag that is missing.
mlir::LogicalResult requireStage(mlir::ModuleOp module, Stage stage, llvm::StringRef pass);

/// Whether `--kiln-fuse` has been through `module`.
bool isFused(mlir::ModuleOp module);

/// Gives a kernel its cheapest schedule, unless it has one.
mlir::LogicalResult chooseSchedule(KernelOp kernel);

} // namespace exec
} // namespace kiln
