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

SmallVector<const Microkernel *> microkernelsFor(DType lhs, DType rhs, DType sums,
                                                 TargetAttr target) {
  SmallVector<const Microkernel *> usable;
  for (const Microkernel &each : architectureOf(target).microkernels(target))
    if (each.product.takes(lhs, rhs, sums) && (each.feature.empty() || target.has(each.feature)))
      usable.push_back(&each);
  return usable;
}

int64_t largestGroup(DType lhs, DType rhs, DType sums, TargetAttr target) {
  int64_t largest = 0;
  for (const Microkernel *each : microkernelsFor(lhs, rhs, sums, target))
    largest = std::max(largest, each->product.group);
  return largest;
}

const Microkernel &microkernelNamed(StringRef name, TargetAttr target) {
  return *llvm::find_if(architectureOf(target).microkernels(target),
                        [&](const Microkernel &each) { return each.name() == name; });
}

Arithmetic arithmeticFor(Emitter &emitter, TargetAttr target) {
  const Architecture &architecture = architectureOf(target);
  return {emitter, architecture.convertsF16(target.runsOn()),
          architecture.roundsToBF16(target.runsOn())};
}

} // namespace kiln::cpu
