#include "passes/targets/cpu/Architecture.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace kiln::cpu {

bool Architecture::isHost() const {
  return llvm::Triple(llvm::sys::getProcessTriple()).getArch() == llvm::Triple(triple()).getArch();
}

const Architecture *findArchitecture(StringRef name) {
  auto found =
      llvm::find_if(Architectures::all(), [&](auto *each) { return each->name() == name; });
  return found == Architectures::all().end() ? nullptr : *found;
}

const Architecture &architectureOf(TargetAttr target) {
  return *findArchitecture(target.getArchitecture());
}

TargetAttr findCpu(StringRef name, MLIRContext *context) {
  for (const Architecture *architecture : Architectures::all())
    if (TargetAttr target = architecture->describe(name, context))
      return target;
  return nullptr;
}

llvm::Expected<TargetAttr> targetNamed(StringRef name, MLIRContext *context) {
  context->loadDialect<CpuDialect>();
  std::string spelled = name.trim().lower();
  if (TargetAttr target = findCpu(spelled, context))
    return target;
  // `uname` writes x86_64. A few of LLVM's names have an underscore, so this comes second.
  std::ranges::replace(spelled, '_', '-');
  if (TargetAttr target = findCpu(spelled, context))
    return target;
  auto [cpu, features] = StringRef(spelled).split('+');
  if (TargetAttr known = findCpu(cpu, context))
    for (StringRef feature : llvm::split(features, '+'))
      if (!findCpu((cpu + "+" + feature).str(), context))
        return llvm::createStringError((architectureOf(known).usesFeature(feature)
                                            ? "cannot add the feature '"
                                            : "unknown feature '") +
                                       feature + "' in the CPU '" + name + "'");
  std::string examples;
  for (const Architecture *architecture : Architectures::all())
    examples += "; " + architecture->exampleNames().str();
  if (name == "native")
    return llvm::createStringError("Kiln cannot compile for this machine's architecture");
  return llvm::createStringError("unknown CPU '" + name + "': use native" + examples);
}

TargetAttr requiredBy(ModuleOp module) {
  auto target = cast<TargetAttr>(exec::targetOf(module));
  llvm::StringSet<> features;
  for (exec::KernelOp kernel : module.getOps<exec::KernelOp>()) {
    SmallVector<StringRef, 2> names;
    if (auto matmul = dyn_cast<MatmulAttr>(kernel.getScheduleAttr()))
      names = {matmul.getMicrokernel()};
    if (auto attention = dyn_cast<AttentionAttr>(kernel.getScheduleAttr()))
      names = {attention.getKeys(), attention.getValues()};
    for (StringRef name : exec::preparesWeights(kernel) ? ArrayRef<StringRef>() : names)
      features.insert(microkernelNamed(name, target).feature);
  }
  return architectureOf(target).requiring(target, features);
}

SmallVector<const Microkernel *> microkernelsFor(std::optional<DType> lhs, DType rhs, DType sums,
                                                 TargetAttr target) {
  SmallVector<const Microkernel *> usable;
  for (const Microkernel &each : architectureOf(target).microkernels(target))
    if (each.product.takes(lhs.value_or(each.product.left), rhs, sums) &&
        (each.feature.empty() || target.has(each.feature)))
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
  TargetAttr cpu = target.runsOn();
  return {emitter, architectureOf(cpu).convertsF16(cpu), architectureOf(cpu).roundsToBF16(cpu)};
}

} // namespace kiln::cpu
