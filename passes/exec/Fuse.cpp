#include "dialects/exec/Kernel.h"
#include "dialects/exec/Lifetimes.h"
#include "dialects/kiln/Diagnostics.h"
#include "passes/exec/Grouping.h"
#include "passes/exec/Passes.h"
#include "passes/exec/Updates.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Functions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEPASS
#include "passes/exec/Passes.h.inc"

namespace {

/// The op by which a kernel is known in profiles: its anchor, else its last op that does work.
TensorOpInterface mainOpOf(const Subgraph &subgraph) {
  auto backwards = llvm::reverse(subgraph.ops);
  auto main = llvm::find_if(backwards, [](Operation *op) { return op->hasTrait<trait::Anchor>(); });
  if (main == backwards.end())
    main = llvm::find_if_not(backwards, isFree);
  return cast<TensorOpInterface>(main == backwards.end() ? subgraph.ops.back() : *main);
}

exec::DispatchOp createDispatch(const Subgraph &subgraph, Outliner &outliner, bool prepares,
                                bool isTied) {
  TensorOpInterface main = mainOpOf(subgraph);
  exec::KernelOp kernel = createKernel(main.getLoc(), prepares);
  SmallVector<Value> results = subgraph.copyInto(kernel.getBody());
  OpBuilder builder = OpBuilder::atBlockEnd(&kernel.front());
  exec::ReturnOp::create(builder, main.getLoc(), results);
  updateSignature(kernel);
  if (isTied) {
    Value base = subgraph.results[0].getDefiningOp()->getOperand(0);
    kernel.setTies(ArrayRef<int64_t>(llvm::find(subgraph.inputs, base) - subgraph.inputs.begin()));
  }

  SmallVector<Attribute> faults;
  for (Operation *op : subgraph.ops)
    if (std::string message = faultMessage(op); !message.empty())
      faults.push_back(builder.getStringAttr(message + describePlace(op->getLoc())));
  builder.setInsertionPoint(subgraph.results[0].getDefiningOp());
  return exec::DispatchOp::create(
      builder, main.getLoc(), outliner.intern(kernel, main.kernelName()),
      subgraph.inputs.getArrayRef(), faults.empty() ? nullptr : builder.getArrayAttr(faults));
}

void turnIntoCall(ExternOp op) {
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<exec::CallOp>(op, op.getResultTypes(), op.getSymbolAttr(),
                                            op.getInputs(), /*buffers=*/ValueRange());
}

/// Takes the function's place, name and body.
void turnIntoProgram(func::FuncOp function, SymbolTable &symbols) {
  OpBuilder builder(function.front().getTerminator());
  Operation *terminator = function.front().getTerminator();
  exec::ReturnOp::create(builder, terminator->getLoc(), terminator->getOperands());
  terminator->erase();
  builder.setInsertionPoint(function);
  auto program = exec::ProgramOp::create(builder, function.getLoc(), function.getName(),
                                         function.getFunctionType(), nullptr, nullptr);
  program->setAttrs(function->getAttrDictionary());
  program.getBody().takeBody(function.getBody());
  symbols.erase(function);
  symbols.insert(program);
}

void fuse(func::FuncOp function, Outliner &outliner) {
  eraseUnusedOps(function);
  Updates updates(function);
  SmallVector<Subgraph, 0> kernels = updates.groupIntoKernels();
  SmallVector<exec::DispatchOp> dispatches;
  for (const Subgraph &kernel : kernels)
    dispatches.push_back(createDispatch(kernel, outliner, exec::preparesWeights(function),
                                        updates.isInPlace(kernel.results[0].getDefiningOp())));
  for (auto [kernel, dispatch] : llvm::zip_equal(kernels, dispatches))
    for (auto [value, result] : llvm::zip_equal(kernel.results, dispatch.getResults()))
      value.replaceAllUsesWith(result);
  eraseUnusedOps(function);
  function.walk(turnIntoCall);
  turnIntoProgram(function, outliner.symbols);
}

struct FusePass : impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (exec::isFused(module))
      return;
    if (failed(flattenGraph(module, getArgument())))
      return signalPassFailure();
    WalkResult walk = module.walk([](TensorOpInterface op) -> WalkResult {
      if (isa<InlinableOpInterface, ReadOp>(*op) || op->hasTrait<trait::Anchor>())
        return WalkResult::advance();
      return op->emitError("--kiln-fuse needs a layout for this op: run --kiln-cpu-layout first, "
                           "or --kiln-cuda-layout");
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    Outliner outliner(module);
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      fuse(function, outliner);
  }
};

} // namespace
} // namespace kiln
