#include "passes/targets/cpu/KernelLibrary.h"

#include "passes/targets/cpu/Bands.h"
#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// An `abi::Kernel`, as it is being written.
class KernelFunction {
public:
  KernelFunction(ModuleOp module, Location location, StringRef name, TargetAttr target)
      : emitter(location, module.getContext()), arithmetic(arithmeticFor(emitter, target)) {
    emitter.setInsertionPointToEnd(module.getBody());
    Type pointer = emitter.pointerType();
    function = func::FuncOp::create(
        emitter, name,
        emitter.getFunctionType({pointer, emitter.getI64Type(), pointer, pointer}, {}));
    function.setPrivate();
    emitter.setInsertionPointToStart(function.addEntryBlock());
  }

  Value taskNumber() { return function.getArgument(1); }
  Value scratch() { return function.getArgument(2); }

  /// Takes the next kernel's arguments.
  KernelFrame enter(const Kernel &kernel) {
    exec::KernelOp source = kernel.op;
    KernelFrame frame{.kernel = kernel,
                      .emitter = emitter,
                      .arithmetic = arithmetic,
                      .fault = function.getArgument(3),
                      .earlierFaults = faults};
    faults += kernel.faultCode(source.front().getTerminator()) - 1;
    while (frame.arguments.size() < source.getNumArguments())
      frame.arguments.push_back(takeWord(emitter.pointerType()));
    while (frame.results.size() < source.getNumResults())
      frame.results.push_back(takeWord(emitter.pointerType()));
    for (const Size &size : source.getSizes().value_or(Shape()))
      emitter.bind(*size.symbolName(), takeWord(emitter.getI64Type()));
    return frame;
  }

  KernelLaunches finish(const Size &tasks, const Size &scratchBytes) {
    func::ReturnOp::create(emitter);
    return {{function, tasks, scratchBytes}};
  }

  Emitter emitter;

private:
  Value takeWord(Type type) { return emitter.load(type, function.getArgument(0), words++); }

  Arithmetic arithmetic;
  func::FuncOp function;
  int64_t words = 0, faults = 0;
};

std::string nameOf(ArrayRef<exec::Link> links) {
  std::string name = exec::KernelOp(links.front().first.op).getName().str();
  for (const exec::Link &link : links)
    name += llvm::formatv(".into{0}.{1}", link.fed[0], exec::KernelOp(link.next.op).getName());
  return name;
}

} // namespace

KernelLaunches KernelLibrary::write(const Kernel &kernel) {
  exec::KernelOp source = kernel.op;
  KernelFunction function(module, source.getLoc(), source.getName(), target);
  Task task(function.enter(kernel), target, tiles, function.taskNumber(), function.scratch());
  // A kernel has a schedule only if it has a kind.
  kindOf(kernel)->emit(task);
  return function.finish(task.count, task.scratchBytes);
}

JoinedLaunches KernelLibrary::join(ArrayRef<exec::Link> links) {
  auto [entry, isNew] = joined.try_emplace(nameOf(links));
  if (isNew)
    entry->second = writeJoined(links);
  return {entry->second};
}

KernelLaunches KernelLibrary::writeJoined(ArrayRef<exec::Link> links) {
  KernelFunction function(module, links.front().first.op->getLoc(), nameOf(links), target);
  Emitter &emitter = function.emitter;
  std::vector<KernelFrame> frames{function.enter(links.front().first)};
  for (const exec::Link &link : links)
    frames.push_back(function.enter(link.next));

  Banding banding(links, target);
  Size bands = ceilDiv(banding.rows, banding.height);
  Band band{.first = emitter.name(emitter.define(function.taskNumber(), bands) * banding.height),
            .count = banding.height,
            .most = banding.height};
  if (mod(banding.rows, banding.height) != 0)
    band.count = emitter.name(min(banding.height, banding.rows - band.first));

  // Of each tensor that is handed on, only the band's rows exist. They are in scratch memory.
  Size shared;
  for (auto [i, link, pitch] : llvm::enumerate(links, banding.pitches)) {
    frames[i].results[0] = frames[i + 1].arguments[link.fed[0]] =
        emitter.advance(function.scratch(), shared - band.first * pitch);
    shared += ceilDiv(banding.height * pitch, kCacheLineBytes) * kCacheLineBytes;
  }
  Size scratchBytes = shared;
  for (const KernelFrame &frame : frames) {
    Task task(frame, target, tiles, nullptr, function.scratch());
    task.band = band;
    task.scratchBytes = shared;
    kindOf(frame.kernel)->emit(task);
    scratchBytes = max(scratchBytes, task.scratchBytes);
  }
  return function.finish(bands, scratchBytes);
}

} // namespace kiln::cpu
