#include "passes/cpu/KernelLibrary.h"

#include "dialects/kiln/Symbols.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

void emitTask(Task &task) {
  if (product(shapeOf(task.kernel.value)) == 0) {
    task.count = 0;
    return;
  }
  if (!task.kernel.anchor)
    return emitLoops(task);
  llvm::TypeSwitch<Operation *>(task.kernel.anchor)
      .Case([&](ReduceOp op) { emitReduce(task, op); })
      .Case([&](SoftmaxOp op) { emitSoftmax(task, op); })
      .Case([&](NormalizeOp op) { emitNormalize(task, op); })
      .Case([&](PackedMatmulOp op) { emitMatmul(task, op); })
      .Case([&](AttentionOp op) { emitAttention(task, op); })
      .Case([&](ToWinogradOp op) { emitToWinograd(task, op); })
      .Case([&](FromWinogradOp op) { emitFromWinograd(task, op); })
      .Case([&](ScanOp op) { emitScan(task, op); })
      .Case([&](ArgsortOp op) { emitArgsort(task, op); })
      .Case([&](ScatterOp op) { emitScatter(task, op); });
}

} // namespace

CompiledKernel KernelLibrary::write(const Kernel &kernel) {
  func::FuncOp source = kernel.function;
  CompiledKernel result;
  Emitter emitter(source.getLoc(), source.getContext());
  emitter.setInsertionPointToEnd(module.getBody());
  Type pointer = emitter.pointerType();
  Type integer = emitter.getI64Type();
  auto function = func::FuncOp::create(
      emitter, source.getName(), emitter.getFunctionType({pointer, integer, pointer, pointer}, {}));
  function.setPrivate();
  emitter.setInsertionPointToStart(function.addEntryBlock());
  ValueRange parameters = function.getArguments();

  int64_t next = 0;
  auto takeArgument = [&](Type type) { return emitter.load(type, parameters[0], next++); };
  Arithmetic arithmetic(emitter, target.has("f16c"));
  KernelFrame frame{
      .kernel = kernel, .emitter = emitter, .arithmetic = arithmetic, .fault = parameters[3]};
  while (next < source.getNumArguments())
    frame.arguments.push_back(takeArgument(pointer));
  frame.result = takeArgument(pointer);
  for (const std::string &symbol : symbolsUsedIn(source)) {
    emitter.bind(symbol, takeArgument(integer));
    result.symbols.push_back(symbol);
  }

  Task task(frame, target, tiles, parameters[1], parameters[2]);
  emitTask(task);
  func::ReturnOp::create(emitter);
  result.launches.push_back({function, task.count, task.scratchBytes});
  return result;
}

} // namespace kiln::cpu
