#include "lib/Runtime/Execution/Host.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace kiln::runtime {

#if defined(__x86_64__)

static constexpr std::string_view kArchitecture = "x86_64";

namespace {

enum Word { Basic1C, Basic1D, Leaf7B, Leaf7C, Leaf7D, Leaf71A, Leaf71D, ExtendedC, kWordCount };

/// The registers that the system must save, as bits of XCR0.
constexpr unsigned kYmm = 0x6, kZmm = 0xe6;

struct Feature {
  std::string_view name;
  Word word;
  unsigned bit;
  unsigned registers = 0;
};

// clang-format off
constexpr Feature kFeatures[] = {
    {"x87", Basic1D, 0}, {"cx8", Basic1D, 8}, {"cmov", Basic1D, 15}, {"mmx", Basic1D, 23},
    {"fxsr", Basic1D, 24}, {"sse", Basic1D, 25}, {"sse2", Basic1D, 26},

    {"sse3", Basic1C, 0}, {"pclmul", Basic1C, 1}, {"ssse3", Basic1C, 9},
    {"fma", Basic1C, 12, kYmm}, {"cx16", Basic1C, 13}, {"sse4.1", Basic1C, 19},
    {"sse4.2", Basic1C, 20}, {"crc32", Basic1C, 20}, {"movbe", Basic1C, 22},
    {"popcnt", Basic1C, 23}, {"aes", Basic1C, 25}, {"xsave", Basic1C, 26},
    {"avx", Basic1C, 28, kYmm}, {"f16c", Basic1C, 29, kYmm},

    {"bmi", Leaf7B, 3}, {"avx2", Leaf7B, 5, kYmm}, {"bmi2", Leaf7B, 8},
    {"avx512f", Leaf7B, 16, kZmm}, {"evex512", Leaf7B, 16, kZmm}, {"avx512dq", Leaf7B, 17, kZmm},
    {"adx", Leaf7B, 19}, {"avx512ifma", Leaf7B, 21, kZmm}, {"avx512cd", Leaf7B, 28, kZmm},
    {"avx512bw", Leaf7B, 30, kZmm}, {"avx512vl", Leaf7B, 31, kZmm},

    {"avx512vbmi", Leaf7C, 1, kZmm}, {"avx512vbmi2", Leaf7C, 6, kZmm}, {"gfni", Leaf7C, 8},
    {"vaes", Leaf7C, 9, kYmm}, {"vpclmulqdq", Leaf7C, 10, kYmm}, {"avx512vnni", Leaf7C, 11, kZmm},
    {"avx512bitalg", Leaf7C, 12, kZmm}, {"avx512vpopcntdq", Leaf7C, 14, kZmm},

    {"avx512vp2intersect", Leaf7D, 8, kZmm}, {"avx512fp16", Leaf7D, 23, kZmm},

    {"avxvnni", Leaf71A, 4, kYmm}, {"avx512bf16", Leaf71A, 5, kZmm}, {"avxifma", Leaf71A, 23, kYmm},

    {"avxvnniint8", Leaf71D, 4, kYmm}, {"avxneconvert", Leaf71D, 5, kYmm},
    {"avxvnniint16", Leaf71D, 10, kYmm},

    {"sahf", ExtendedC, 0}, {"lzcnt", ExtendedC, 5}, {"sse4a", ExtendedC, 6},
    {"prfchw", ExtendedC, 8}, {"xop", ExtendedC, 11, kYmm}, {"fma4", ExtendedC, 16, kYmm},
    {"tbm", ExtendedC, 21},
};
// clang-format on

struct Cpu {
  Cpu() {
    unsigned subleaves = 0, unused;
    __get_cpuid(1, &unused, &unused, &words[Basic1C], &words[Basic1D]);
    __get_cpuid_count(7, 0, &subleaves, &words[Leaf7B], &words[Leaf7C], &words[Leaf7D]);
    if (subleaves >= 1)
      __get_cpuid_count(7, 1, &words[Leaf71A], &unused, &unused, &words[Leaf71D]);
    __get_cpuid(0x80000001, &unused, &unused, &words[ExtendedC], &unused);
    if (words[Basic1C] & bit_OSXSAVE)
      asm volatile("xgetbv" : "=a"(savedRegisters), "=d"(unused) : "c"(0));
  }

  unsigned words[kWordCount] = {};
  unsigned savedRegisters = 0;
};

} // namespace

std::optional<bool> hostHasFeature(std::string_view name) {
  static const Cpu cpu;
  for (const Feature &feature : kFeatures)
    if (feature.name == name)
      return (cpu.words[feature.word] >> feature.bit & 1) &&
             (cpu.savedRegisters & feature.registers) == feature.registers;
  return std::nullopt;
}

static std::string hostVendor() {
  unsigned unused, name[3] = {};
  __get_cpuid(0, &unused, &name[0], &name[2], &name[1]);
  return {reinterpret_cast<const char *>(name), sizeof name};
}

#elif defined(__aarch64__)

static constexpr std::string_view kArchitecture = "aarch64";

std::optional<bool> hostHasFeature(std::string_view name) {
  struct Feature {
    std::string_view name;
    unsigned long word, mask;
  };
  static constexpr Feature kFeatures[] = {
      {"fp-armv8", AT_HWCAP, HWCAP_FP},      {"neon", AT_HWCAP, HWCAP_ASIMD},
      {"fullfp16", AT_HWCAP, HWCAP_ASIMDHP}, {"fp16fml", AT_HWCAP, HWCAP_ASIMDFHM},
      {"dotprod", AT_HWCAP, HWCAP_ASIMDDP},  {"i8mm", AT_HWCAP2, HWCAP2_I8MM},
      {"bf16", AT_HWCAP2, HWCAP2_BF16}};
  for (const Feature &feature : kFeatures)
    if (feature.name == name)
      return (getauxval(feature.word) & feature.mask) != 0;
  return std::nullopt;
}

static std::string hostVendor() { return ""; }

#else
#error "Kiln's runtime supports x86_64 and aarch64"
#endif

void requireArchitecture(const manifest::ManifestT &manifest) {
  if (manifest.architecture != kArchitecture)
    throw Error(Cause::Unsupported, "the model was compiled for the architecture ",
                quote(manifest.architecture), ", but this machine is ", quote(kArchitecture));
}

static bool hostIs(std::string_view architecture, const std::vector<std::string> &features) {
  return architecture == kArchitecture &&
         std::ranges::all_of(features, [](auto &each) { return hostHasFeature(each) == true; });
}

bool canRunCode(const manifest::ManifestT &manifest) {
  return hostIs(manifest.architecture, manifest.cpu_features);
}

const manifest::VariantT *chooseVariant(const manifest::ManifestT &manifest) {
  for (const auto &variant : manifest.variants)
    if (hostIs(manifest.architecture, variant->cpu_features) &&
        (variant->vendor.empty() || variant->vendor == hostVendor()))
      return variant.get();
  return nullptr;
}

void requireTarget(const manifest::ManifestT &manifest) {
  bool isForGpu = manifest.target == "cuda" || manifest.target == "cuda-sim";
  if (manifest.gpu ? !isForGpu : manifest.target != "cpu")
    throw Error(Cause::Unsupported, "the model was compiled for the target ",
                quote(manifest.target), ", which this runtime does not have");
  requireArchitecture(manifest);
  if (chooseVariant(manifest))
    return;
  std::vector<std::string> missing, unknown;
  for (const std::string &feature : manifest.cpu_features)
    if (std::optional<bool> present = hostHasFeature(feature); present != true)
      (present ? missing : unknown).push_back(feature);
  if (missing.empty() && unknown.empty())
    return;
  throw Error(Cause::Unsupported, "the model was compiled for the CPU ", quote(manifest.cpu),
              missing.empty() ? ", and this runtime cannot check for " + quoteAll(unknown)
                              : ", and this one lacks " + quoteAll(missing),
              "; compile it on this machine, or choose an older CPU with --cpu");
}

} // namespace kiln::runtime
