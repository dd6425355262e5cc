#include "dialects/exec/Kernel.h"
#include "dialects/exec/Lifetimes.h"
#include "passes/exec/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "passes/exec/Passes.h.inc"

using namespace exec;

namespace {

/// Buffers of one kind, which results take in turn.
class BufferPool {
public:
  explicit BufferPool(std::function<Value()> create) : create(std::move(create)) {}

  /// Takes the free buffer that wastes or adds the fewest bytes; of equals, the last used, which is
  /// likeliest to be in cache.
  Value take(const Size &bytes, int64_t start, int64_t end) {
    int64_t wanted = bytes.estimate();
    auto cost = [&](const Entry &entry) {
      return std::tuple(entry.end >= start, entry.estimate < wanted,
                        std::abs(entry.estimate - wanted), -entry.end);
    };
    auto *best = llvm::min_element(entries, [&](auto &a, auto &b) { return cost(a) < cost(b); });
    if (best == entries.end() || best->end >= start)
      best = &entries.emplace_back(Entry{create()});
    best->estimate = std::max(best->estimate, wanted);
    best->end = end;
    return best->buffer;
  }

private:
  struct Entry {
    Value buffer;
    int64_t estimate = 0;
    int64_t end = 0;
  };
  std::function<Value()> create;
  SmallVector<Entry> entries;
};

void growToHold(ArenaBufferOp buffer, const Size &bytes) {
  auto covers = [](const Size &a, const Size &b) { return a == b || lessOrEqual(b, a) == 1; };
  Shape sizes = buffer.getBytes();
  if (llvm::any_of(sizes, [&](const Size &size) { return covers(size, bytes); }))
    return;
  // Only fixed sizes are dropped, since a proof about the others need not carry over.
  llvm::erase_if(sizes, [&](const Size &size) { return size.isConstant() && bytes.isConstant(); });
  sizes.push_back(bytes);
  buffer.setBytesAttr(ShapeAttr::get(buffer.getContext(), sizes));
}

void joinLaunches(ProgramOp program, SymbolTable &symbols) {
  Target target = targetOf(program);
  if (!target || preparesWeights(program))
    return;
  program.walk([&](DispatchOp dispatch) {
    DispatchOp next = dispatchAfter(dispatch);
    dispatch.setJoined(next && target.joins(Link(dispatch, next, symbols)));
  });
}

void planMemory(ProgramOp program, SymbolTable &symbols) {
  if (program
          .walk([](Launch op) {
            return op.getBuffers().empty() ? WalkResult::advance() : WalkResult::interrupt();
          })
          .wasInterrupted())
    return;
  joinLaunches(program, symbols);
  Lifetimes lifetimes(program);
  ImplicitLocOpBuilder builder =
      ImplicitLocOpBuilder::atBlockBegin(program.getLoc(), &program.front());
  auto type = builder.getType<BufferType>();
  DenseMap<Value, Value> outputs;
  for (unsigned index : llvm::seq(program.getNumResults()))
    if (Value result = resultForOutput(program, index); result && !outputs.contains(result))
      outputs[result] = OutputBufferOp::create(builder, type, index);
  BufferPool arena([&] { return ArenaBufferOp::create(builder, type, Shape()); });
  BufferPool growing([&] { return GrowingBufferOp::create(builder, type); });

  auto place = [&](Value result) {
    if (Value output = outputs.lookup(result))
      return output;
    Size bytes = bytesOf(result.getType());
    Value buffer = (isKnownOnEntry(program, bytes) ? arena : growing)
                       .take(bytes, lifetimes.start(result), lifetimes.end(result));
    if (auto inArena = buffer.getDefiningOp<ArenaBufferOp>())
      growToHold(inArena, bytes);
    return buffer;
  };
  program.walk([&](Launch launch) {
    for (OpResult result : launch->getResults())
      if (!launch.tiedOperand(result))
        launch.getBuffersMutable().append(place(result));
  });
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  LogicalResult finishKernels(ModuleOp module) {
    auto isFinished = [](KernelOp kernel) {
      return kernel.getSchedule() && !missingPacking(kernel);
    };
    if (!targetOf(module) || llvm::all_of(module.getOps<KernelOp>(), isFinished))
      return success();
    OpPassManager passes(module->getName());
    passes.addPass(createSchedulePass());
    passes.addPass(createPackPass());
    return runPipeline(passes, module);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireStage(module, Stage::Fused, getArgument())) || failed(finishKernels(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (ProgramOp program : module.getOps<ProgramOp>())
      planMemory(program, symbols);
  }
};

} // namespace
} // namespace kiln
