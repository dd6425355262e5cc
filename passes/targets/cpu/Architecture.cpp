#include "passes/targets/cpu/Architecture.h"

using namespace mlir;

namespace kiln::cpu {

const Architecture *findArchitecture(StringRef name) {
  auto found =
      llvm::find_if(Architectures::all(), [&](auto *each) { return each->name() == name; });
  return found == Architectures::all().end() ? nullptr : *found;
}

const Architecture &architectureOf(TargetAttr target) {
  return *findArchitecture(target.getArchitecture());
}

llvm::Expected<TargetAttr> targetNamed(StringRef name, MLIRContext *context) {
  context->loadDialect<CpuDialect>();
  std::string examples;
  for (const Architecture *architecture : Architectures::all()) {
    if (TargetAttr target = architecture->describe(name.trim().lower(), context))
      return target;
    examples += ", " + architecture->exampleNames().str();
  }
  if (name == "native")
    return llvm::createStringError("Kiln cannot compile for this machine's architecture");
  return llvm::createStringError("unknown CPU '" + name + "': use native" + examples);
}

std::string Microkernel::name() const {
  std::string tile = (nameOf(dtype) + "_" + Twine(rows) + "x" + Twine(columns)).str();
  return depth == 1 ? tile : tile + "x" + std::to_string(depth);
}

SmallVector<const Microkernel *> microkernelsFor(DType dtype, TargetAttr target) {
  SmallVector<const Microkernel *> usable;
  for (const Microkernel &each : architectureOf(target).microkernels(target))
    if (each.dtype == dtype && (each.feature.empty() || target.has(each.feature)))
      usable.push_back(&each);
  return usable;
}

const Microkernel &microkernelNamed(StringRef name, TargetAttr target) {
  return *llvm::find_if(architectureOf(target).microkernels(target),
                        [&](const Microkernel &each) { return each.name() == name; });
}

Arithmetic arithmeticFor(Emitter &emitter, TargetAttr target) {
  return {emitter, architectureOf(target).convertsF16(target.runsOn())};
}

} // namespace kiln::cpu
