#include "passes/graph/Passes.h"

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"
#include "lib/Plugin/Dialects.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {
namespace {
#define GEN_PASS_REGISTRATION
#include "passes/graph/Passes.h.inc"
} // namespace

void registerGraphPasses() { registerPasses(); }

/// A target's layout adds tensor ops of its own, and so may a plugin.
static bool isInGraph(Operation *op) {
  return !op->hasTrait<trait::Retired>() &&
         (isa_and_present<KilnDialect>(op->getDialect()) ||
          isa<TensorOpInterface, StoredTensorInterface>(op) || isOfAddedDialect(op));
}

/// The first op that only lowering brings in, or null.
static Operation *findLoweredOp(ModuleOp module) {
  Operation *found = nullptr;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isInGraph(op) || llvm::is_contained<StringRef>({"builtin", "func", "ts"},
                                                       op->getName().getDialectNamespace()))
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  return found;
}

LogicalResult requireGraph(ModuleOp module, StringRef pass) {
  if (Operation *op = findLoweredOp(module))
    return op->emitError() << "--" << pass << " needs the kiln dialect, and this IR is lowered "
                           << "beyond it, to '" << op->getName() << "'";
  WalkResult walk = module.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    auto function = dyn_cast<func::FuncOp>(op);
    if (function && function.isExternal())
      return op->emitError() << "--" << pass << " needs functions with bodies";
    if (function && !function.getBody().hasOneBlock())
      return op->emitError() << "--" << pass << " needs functions of one block";
    if (isOfAddedDialect(op) &&
        (op->getNumRegions() > 0 || !llvm::all_of(op->getOperandTypes(), isCoreTensor) ||
         !llvm::all_of(op->getResultTypes(), isCoreTensor)))
      return op->emitOpError("is in a graph, so it needs Kiln's tensors, and no region");
    bool hasCoreTypes = !function || (llvm::all_of(function.getArgumentTypes(), isCoreTensor) &&
                                      llvm::all_of(function.getResultTypes(), isCoreTensor));
    bool isCore =
        isInGraph(op) || op == module || isa<func::FuncOp, func::CallOp, func::ReturnOp>(op);
    if (isCore && hasCoreTypes)
      return WalkResult::advance();
    return op->emitError() << "--" << pass
                           << " needs the kiln dialect: run --kiln-frontend first, which ends with "
                              "--kiln-ts-to-core";
  });
  if (walk.wasInterrupted())
    return failure();
  return success(llvm::all_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function.isPrivate() || (succeeded(verifySymbolsAreDefined(function)) &&
                                    succeeded(signature::verifyWrites(function)));
  }));
}

} // namespace kiln
