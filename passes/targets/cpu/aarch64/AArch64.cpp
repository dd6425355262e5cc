#include "lib/Runtime/Execution/Host.h"
#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/aarch64/Microkernels.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;

namespace kiln::cpu::aarch64 {
namespace {

using HasFeature = function_ref<bool(StringRef)>;

/// Every CPU that runs Linux has the first. Code needs another only if a microkernel does.
constexpr StringLiteral kFeatures[] = {"neon", "fp16fml", "dotprod", "i8mm", "bf16"};
constexpr StringLiteral kLevel = "armv8-a";

SmallVector<StringRef> featuresWhere(HasFeature has) {
  return llvm::filter_to_vector(SmallVector<StringRef>(ArrayRef(kFeatures)),
                                [&](StringRef name) { return name == kFeatures[0] || has(name); });
}

/// Such as `armv8-a+dotprod`.
std::string nameFor(SmallVector<StringRef> features) {
  features.front() = kLevel;
  return llvm::join(features, "+");
}

class AArch64 final : public Architecture {
public:
  StringRef name() const override { return "aarch64"; }

  TargetAttr describe(StringRef spelled, MLIRContext *context) const override {
    // LLVM reads too few of this machine's features.
    if (spelled == "native" && isHost())
      return withFeatures(
          llvm::sys::getHostCPUName(),
          [](StringRef feature) { return runtime::hostHasFeature(feature) == true; }, context);
    auto parts = llvm::to_vector(llvm::split(spelled, '+'));
    StringRef cpu = parts.front();
    llvm::AArch64::ExtensionSet extensions;
    StringRef tuning = genericCpu();
    // `generic` does not say which architecture it means.
    if (auto known = llvm::AArch64::parseCpu(cpu); known && cpu != genericCpu()) {
      extensions.addCPUDefaults(*known);
      tuning = known->Name;
    } else if (auto *level = llvm::AArch64::parseArch(cpu); level && level->Name == cpu) {
      extensions.addArchDefaults(*level);
    } else {
      return nullptr;
    }
    for (StringRef feature : llvm::drop_begin(parts))
      if (!extensions.parseModifier(feature == kFeatures[0] ? "simd" : feature) ||
          !extensions.Enabled.test(llvm::AArch64::AEK_SIMD))
        return nullptr;
    std::vector<StringRef> listed;
    extensions.toLLVMFeatureList(listed);
    return withFeatures(
        tuning,
        [&](StringRef feature) { return llvm::is_contained(listed, ("+" + feature).str()); },
        context);
  }

  StringRef exampleNames() const override {
    return "for Arm, armv8-a, neoverse-n1, neoverse-v1 or another of LLVM's names";
  }

  bool usesFeature(StringRef feature) const override {
    return llvm::is_contained(kFeatures, feature);
  }

  TargetAttr requiring(TargetAttr target, const llvm::StringSet<> &used) const override {
    SmallVector<StringRef> kept =
        featuresWhere([&](StringRef name) { return target.has(name) && used.contains(name); });
    return target.withFeatures(nameFor(kept), kept);
  }

  ArrayRef<Microkernel> microkernels(TargetAttr) const override { return neonMicrokernels(); }

  /// As on AMD's CPUs, a core can draw much from memory for the arithmetic that it does.
  int64_t rowsToHideWeights(TargetAttr) const override { return 16; }
  bool convertsF16(TargetAttr target) const override { return target.has("neon"); }
  bool roundsToBF16(TargetAttr target) const override { return target.has("bf16"); }

  void initializeLlvm() const override {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  }

  StringRef triple() const override { return "aarch64-unknown-linux-gnu"; }
  StringRef genericCpu() const override { return "generic"; }

  TargetAttr baseline(MLIRContext *context) const override {
    return describe(kLevel, context).withFeatures(kLevel, {});
  }

private:
  TargetAttr withFeatures(StringRef tuning, HasFeature has, MLIRContext *context) const {
    SmallVector<StringRef> features = featuresWhere(has);
    int64_t cacheKibibytes = tuning.starts_with("neoverse") ? 1024 : 512;
    return TargetAttr::get(context, name(), nameFor(features), tuning,
                           Builder(context).getStrArrayAttr(features), 16, 32,
                           cacheKibibytes * 1024, nullptr, nullptr);
  }
};

const Architectures::Add<AArch64> registration;

} // namespace
} // namespace kiln::cpu::aarch64
