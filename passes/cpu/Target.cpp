#include "passes/cpu/Target.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace kiln::cpu {
namespace {

struct Level {
  llvm::StringRef name;
  /// Beyond those of the level before.
  std::vector<std::string> features;
  int64_t vectorBytes;
  int64_t vectorRegisters;
  int64_t cacheKibibytes;
};

/// The highest level for which `has` accepts every feature.
Target highestLevel(llvm::StringRef tuning, llvm::function_ref<bool(llvm::StringRef)> has) {
  static const Level kLevels[] = {
      {"x86-64", {}, 16, 16, 256},
      {"x86-64-v2", {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}, 16, 16, 256},
      {"x86-64-v3", {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}, 32, 16, 512},
      {"x86-64-v4", {"avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd"}, 64, 32, 1024},
  };
  Target target;
  target.tuning = tuning.starts_with("x86-64") ? "generic" : tuning;
  for (const Level &level : kLevels) {
    if (!llvm::all_of(level.features, has))
      break;
    target.level = level.name;
    llvm::append_range(target.features, level.features);
    target.vectorBytes = level.vectorBytes;
    target.vectorRegisters = level.vectorRegisters;
    target.cacheBytes = level.cacheKibibytes * 1024;
  }
  return target;
}

} // namespace

llvm::Expected<Target> Target::named(llvm::StringRef name) {
  if (llvm::Triple(llvm::sys::getProcessTriple()).getArch() != llvm::Triple::x86_64)
    return llvm::createStringError("Kiln compiles on x86-64 only");
  if (name == "native") {
    llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
    return highestLevel(llvm::sys::getHostCPUName(), [&](auto f) { return features.lookup(f); });
  }
  if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None)
    return llvm::createStringError("unknown CPU '" + name +
                                   "': use native, x86-64-v2, x86-64-v3, x86-64-v4, or a name "
                                   "that LLVM knows, such as znver3");
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> features;
  for (llvm::StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return highestLevel(name, [&](auto f) { return features.lookup(f); });
}

Target Target::baseline() {
  return highestLevel("generic", [](auto) { return false; });
}

bool Target::has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }

int64_t Target::lanes(DType dtype) const {
  return vectorBytes / std::max<int64_t>(byteWidth(dtype), 4);
}

int64_t Target::tileRows(int64_t vectors) const {
  // Each row's address takes a general register.
  constexpr int64_t kMostRows = 8;
  int64_t spare = vectors + (has("fma") ? 1 : 2);
  return std::clamp<int64_t>((vectorRegisters - spare) / vectors, 1, kMostRows);
}

int64_t Target::panelWidth(const Size &columns, DType dtype) const {
  int64_t best = 0;
  double leastTime = INFINITY;
  for (int64_t vectors = vectorRegisters > 16 ? 4 : 3; vectors > 0; --vectors) {
    int64_t width = vectors * lanes(dtype);
    auto rows = static_cast<double>(tileRows(vectors));
    // A multiply-add takes a unit of time, and a load a fraction of one. The panel's loads come
    // from further away than the rows'.
    double loadsPerSum = 2.2 / rows + 1 / static_cast<double>(vectors);
    double time =
        static_cast<double>(llvm::alignTo(columns.estimate(), width)) * (1 + 0.2 * loadsPerSum);
    if (time < leastTime) {
      leastTime = time;
      best = width;
    }
  }
  return best;
}

} // namespace kiln::cpu
