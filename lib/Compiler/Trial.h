// Runs what the compiler has just made, and measures the results. Failures are thrown.
#pragma once

#include "lib/Runtime/Execution/Context.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

namespace kiln {

/// A dense tensor that owns its elements.
struct HostTensor {
  manifest::DType dtype;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  static HostTensor copyOf(const runtime::TensorView &view);
  size_t size() const { return bytes.size() / runtime::dtypeSize(dtype); }
  double operator[](size_t index) const;
};

/// The largest absolute difference over the largest finite magnitude in `expected`. It is infinite
/// where the shapes differ, or where only one of the two has a NaN or an infinity.
double scaledError(const HostTensor &actual, const HostTensor &expected);

/// To two digits.
std::string formatError(double error);

class Trial {
public:
  /// Loads the artifact that `write` puts at the temporary path that it is given. Nothing if that
  /// returns false.
  static std::unique_ptr<Trial> of(llvm::function_ref<bool(llvm::StringRef path)> write);
  explicit Trial(const std::string &path);

  const manifest::ManifestT &manifest() const { return context.manifest(); }
  void save(const std::string &path) const { artifact.save(path); }
  void resetState() { context.resetState(); }
  /// Gives the outputs, and then the new value of each input that the method writes to.
  std::vector<HostTensor> run(size_t method, std::vector<HostTensor> inputs);

private:
  runtime::Artifact artifact;
  runtime::Context context;
};

} // namespace kiln
