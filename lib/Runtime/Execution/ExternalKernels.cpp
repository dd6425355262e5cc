#include "lib/Runtime/Execution/ExternalKernels.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace kiln::runtime {
namespace {

using KernelTable = std::map<std::string, kiln_kernel>;

kiln_kernel lookUp(const KernelTable &table, const std::string &symbol) {
  auto found = table.find(symbol);
  return found == table.end() ? nullptr : found->second;
}

struct Registry {
  std::mutex mutex;
  KernelTable kernels;
};

/// A function, since a library's constructor may register kernels.
Registry &registry() {
  static Registry instance;
  return instance;
}

kiln_kernel findKernel(const std::string &symbol, const KernelSource &supplied) {
  if (kiln_kernel kernel = supplied ? supplied(symbol) : nullptr)
    return kernel;
  std::lock_guard lock(registry().mutex);
  return lookUp(registry().kernels, symbol);
}

} // namespace

void registerKernel(const std::string &symbol, kiln_kernel kernel) {
  std::lock_guard lock(registry().mutex);
  registry().kernels[symbol] = kernel;
}

std::vector<std::string> externalSymbols(const manifest::ManifestT &manifest) {
  std::vector<std::string> symbols;
  for (const auto &site : manifest.sites)
    if (site->external)
      symbols.push_back(site->kernel);
  std::ranges::sort(symbols);
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

KernelSource resolveKernels(std::span<const std::string> symbols, const KernelSource &supplied) {
  KernelTable found;
  std::vector<std::string> missing;
  for (const std::string &symbol : symbols) {
    found[symbol] = findKernel(symbol, supplied);
    if (!found[symbol])
      missing.push_back(symbol);
  }
  if (!missing.empty())
    throw Error(Cause::InvalidArgument, "the model calls the external kernel",
                missing.size() > 1 ? "s " : " ", quoteAll(missing),
                supplied ? ", which none of the given libraries defines"
                         : ", and no library of kernels was given",
                "; use --kernels, kernels= in Python, or kiln_register_kernel in C");
  return [found](const std::string &symbol) { return lookUp(found, symbol); };
}

std::vector<kiln_kernel> kernelsBySite(const manifest::ManifestT &manifest,
                                       const KernelSource &supplied) {
  std::vector<kiln_kernel> kernels;
  for (const auto &site : manifest.sites)
    kernels.push_back(site->external ? findKernel(site->kernel, supplied) : nullptr);
  return kernels;
}

} // namespace kiln::runtime
