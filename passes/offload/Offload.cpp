#include "dialects/kiln/Weights.h"
#include "lib/Plugin/Accelerators.h"
#include "lib/Plugin/Dialects.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Passes.h"
#include "passes/offload/Passes.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_OFFLOADPASS
#include "passes/offload/Passes.h.inc"

namespace {

/// A constant with no `state_dict` name, which an artifact always keeps.
ParamOp storeBytes(func::FuncOp region, StringRef bytes, SymbolTable &symbols) {
  OpBuilder builder(region.getContext());
  RankedTensorType type = tensorType({bytes.size()}, DType::U8, region.getContext());
  auto data = makeResource(
      region.getName(), type,
      HeapAsmResourceBlob::allocateAndCopyWithAlign({bytes.data(), bytes.size()}, /*align=*/1));
  auto param = ParamOp::create(builder, region.getLoc(), (region.getName() + ".bytes").str(),
                               builder.getArrayAttr({}), data);
  symbols.insert(param, region->getIterator());
  return param;
}

LogicalResult offload(func::FuncOp region, ArrayRef<func::CallOp> calls, SymbolTable &symbols) {
  auto symbol = region->getAttrOfType<StringAttr>(kAccelerator);
  if (!symbol)
    return region.emitError() << "'" << kAccelerator << "' must be an accelerator's symbol";
  const auto *accelerator = llvm::find_if(
      accelerators(), [&](const Accelerator &each) { return each.symbol == symbol.getValue(); });
  if (accelerator == accelerators().end())
    return region.emitError() << "no plugin has added the accelerator '" << symbol.getValue()
                              << "': load it with --plugin";
  OwningOpRef<func::FuncOp> copy = region.clone();
  std::optional<std::string> bytes;
  if (failed(askAccelerator(*accelerator, region, [&] { bytes = accelerator->compile(*copy); })))
    return failure();
  region->removeAttr(kAccelerator);
  if (!bytes)
    return success();
  ParamOp param = storeBytes(region, *bytes, symbols);
  for (func::CallOp call : calls) {
    // Ops of a plugin's dialect may have stayed though nothing uses them.
    if (call->use_empty()) {
      call.erase();
      continue;
    }
    IRRewriter rewriter(call);
    SmallVector<Value> inputs{
        ReadOp::create(rewriter, call.getLoc(), param.storedType(), param.getSymName())};
    llvm::append_range(inputs, call.getOperands());
    rewriter.replaceOpWithNewOp<ExternOp>(call, call.getResultTypes(), symbol, inputs);
  }
  return success();
}

LogicalResult refuseLeftovers(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (!isOfAddedDialect(op))
      return WalkResult::advance();
    return op->emitError() << "no accelerator took '" << op->getName()
                           << "', and Kiln compiles only its own ops";
  });
  return failure(walk.wasInterrupted());
}

struct OffloadPass : impl::OffloadPassBase<OffloadPass> {
  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    if (failed(requireGraph(module, getArgument())) || failed(inlineCalls(module)))
      return failure();
    SymbolTable symbols(module);
    llvm::MapVector<func::FuncOp, SmallVector<func::CallOp>> callsByRegion;
    module.walk([&](func::CallOp call) {
      callsByRegion[symbols.lookup<func::FuncOp>(call.getCallee())].push_back(call);
    });
    for (auto &[region, calls] : callsByRegion)
      if (failed(offload(region, calls, symbols)))
        return failure();
    return failed(inlineCalls(module)) ? failure() : refuseLeftovers(module);
  }
};

} // namespace
} // namespace kiln
