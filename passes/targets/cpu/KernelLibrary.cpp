#include "passes/targets/cpu/KernelLibrary.h"

#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {

KernelLaunches KernelLibrary::write(const Kernel &kernel) {
  exec::KernelOp source = kernel.op;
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
  Arithmetic arithmetic = arithmeticFor(emitter, target);
  KernelFrame frame{
      .kernel = kernel, .emitter = emitter, .arithmetic = arithmetic, .fault = parameters[3]};
  while (frame.arguments.size() < source.getNumArguments())
    frame.arguments.push_back(takeArgument(pointer));
  while (frame.results.size() < source.getNumResults())
    frame.results.push_back(takeArgument(pointer));
  for (const Size &size : source.getSizes().value_or(Shape()))
    emitter.bind(*size.symbolName(), takeArgument(integer));

  // A kernel has a schedule only if it has a kind.
  Task task(frame, target, tiles, parameters[1], parameters[2]);
  kindOf(kernel)->emit(task);
  func::ReturnOp::create(emitter);
  return {{function, task.count, task.scratchBytes}};
}

} // namespace kiln::cpu
