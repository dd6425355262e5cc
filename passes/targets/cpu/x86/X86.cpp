#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/x86/Microkernels.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir;

namespace kiln::cpu::x86 {
namespace {

using FeatureSet = llvm::StringMap<bool>;

/// Those that generated code can gain from. An artifact asks for no others, so it runs on more CPUs
/// than the one that it was compiled for.
constexpr StringLiteral kFeatures[] = {
    "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt",  "avx",      "avx2",     "fma",      "f16c",
    "bmi",  "bmi2",  "lzcnt",  "movbe",  "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"};
/// LLVM never chooses these by itself, so code needs one only if a microkernel does.
constexpr StringLiteral kMicrokernelFeatures[] = {"avxvnni", "avx512vnni", "avx512bf16"};
constexpr StringLiteral kLevels[] = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

FeatureSet featuresOf(StringRef cpu) {
  SmallVector<StringRef> listed;
  llvm::X86::getFeaturesForCPU(cpu, listed);
  FeatureSet features;
  for (StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return features;
}

SmallVector<StringRef> among(ArrayRef<StringLiteral> wanted, const FeatureSet &features) {
  // A Xeon Phi's AVX-512 has no bytes, words or short vectors.
  return llvm::filter_to_vector(SmallVector<StringRef>(wanted), [&](StringRef name) {
    return features.lookup(name) && (!name.starts_with("avx512") || features.lookup("avx512vl"));
  });
}

/// A level's name, such as `x86-64-v4+avx512vnni`, tells more people where the code runs.
std::string nameFor(StringRef cpu, const FeatureSet &features) {
  for (StringRef level : kLevels)
    if (among(kFeatures, featuresOf(level)) == among(kFeatures, features)) {
      SmallVector<StringRef> parts{level};
      parts.append(among(kMicrokernelFeatures, features));
      return llvm::join(parts, "+");
    }
  return cpu.str();
}

SmallVector<StringRef> listOf(const FeatureSet &features) {
  SmallVector<StringRef> names = among(kFeatures, features);
  names.append(among(kMicrokernelFeatures, features));
  return names;
}

/// A CPU can gain only a microkernel's feature, and only one whose vectors it has.
bool tryToAdd(StringRef feature, FeatureSet &features) {
  SmallVector<StringRef> before = among(kFeatures, features);
  features[feature] = true;
  llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  return among(kFeatures, features) == before && llvm::is_contained(listOf(features), feature);
}

class X86 final : public Architecture {
public:
  StringRef name() const override { return "x86_64"; }

  TargetAttr describe(StringRef spelled, MLIRContext *context) const override {
    if (spelled == "native" && isHost())
      return withFeatures(llvm::sys::getHostCPUName(), llvm::sys::getHostCPUFeatures(), context);
    auto parts = llvm::to_vector(llvm::split(spelled, '+'));
    StringRef cpu = parts.front();
    if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None)
      return nullptr;
    FeatureSet features = featuresOf(cpu);
    for (StringRef feature : llvm::drop_begin(parts))
      if (!usesFeature(feature) || !tryToAdd(feature, features))
        return nullptr;
    return withFeatures(cpu, features, context);
  }

  TargetAttr baseline(MLIRContext *context) const override {
    return TargetAttr::get(context, name(), genericCpu(), "generic", ArrayAttr::get(context, {}),
                           16, 16, 256 * 1024, nullptr, nullptr);
  }

  StringRef exampleNames() const override {
    return "for x86, portable, x86-64-v2, x86-64-v3, x86-64-v4 or a name that LLVM knows, such as "
           "znver3";
  }

  /// One for each table of microkernels and each product in it, and AMD's for their schedules.
  SmallVector<StringRef> portableCpus() const override {
    return {"znver4", "sapphirerapids", "icelake-server", "x86-64-v4", "alderlake",
            "znver3", "x86-64-v3",      "x86-64-v2",      "x86-64"};
  }

  bool usesFeature(StringRef feature) const override {
    return llvm::is_contained(kFeatures, feature) ||
           llvm::is_contained(kMicrokernelFeatures, feature);
  }

  TargetAttr requiring(TargetAttr target, const llvm::StringSet<> &used) const override {
    FeatureSet kept;
    for (StringRef feature : target.getFeatures().getAsValueRange<StringAttr>())
      kept[feature] = used.contains(feature) || llvm::is_contained(kFeatures, feature);
    return target.withFeatures(nameFor(target.getName(), kept), listOf(kept));
  }

  ArrayRef<Microkernel> microkernels(TargetAttr target) const override {
    return target.has("avx512f") ? avx512Microkernels()
           : target.has("avx")   ? avxMicrokernels()
                                 : sse2Microkernels();
  }

  /// One of AMD's cores can draw several times as much from memory as one of a Xeon's.
  int64_t rowsToHideWeights(TargetAttr target) const override {
    return vendorOf(target).empty() ? 128 : 16;
  }

  StringRef vendorOf(TargetAttr target) const override {
    return target.getTuning().starts_with("znver") ? "AuthenticAMD" : "";
  }

  bool convertsF16(TargetAttr target) const override { return target.has("f16c"); }

  /// This takes subnormal numbers for 0. So does the product, and only code that has that keeps the
  /// feature.
  bool roundsToBF16(TargetAttr target) const override { return target.has("avx512bf16"); }

  void initializeLlvm() const override {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  }

  StringRef triple() const override { return "x86_64-unknown-linux-gnu"; }
  StringRef genericCpu() const override { return kLevels[0]; }

private:
  TargetAttr withFeatures(StringRef cpu, const FeatureSet &all, MLIRContext *context) const {
    SmallVector<StringRef> features = among(kFeatures, all);
    bool isWidest = llvm::is_contained(features, "avx512f");
    int64_t vectorBytes = isWidest ? 64 : llvm::is_contained(features, "avx") ? 32 : 16;
    int64_t cacheKibibytes = isWidest ? 1024 : llvm::is_contained(features, "avx2") ? 512 : 256;
    return TargetAttr::get(context, name(), nameFor(cpu, all),
                           llvm::is_contained(kLevels, cpu) ? "generic" : cpu,
                           Builder(context).getStrArrayAttr(listOf(all)), vectorBytes,
                           isWidest ? 32 : 16, cacheKibibytes * 1024, nullptr, nullptr);
  }
};

const Architectures::Add<X86> registration;

} // namespace
} // namespace kiln::cpu::x86
