// Runs what the compiler has just made. Failures are thrown.
#pragma once

#include "lib/Compiler/HostTensor.h"
#include "lib/Runtime/Execution/Context.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

namespace kiln {

class LoadedArtifact {
public:
  /// Loads the artifact that `write` puts at the temporary path that it is given. Nothing if that
  /// returns false.
  static std::unique_ptr<LoadedArtifact> of(llvm::function_ref<bool(llvm::StringRef path)> write);
  explicit LoadedArtifact(const std::string &path);

  const manifest::ManifestT &manifest() const { return context.manifest(); }
  void save(const std::string &path) const { artifact.save(path); }
  /// The random numbers start again too, so that two artifacts of one model can be compared.
  void resetState();
  /// Gives the outputs, and then the new value of each input that the method writes to.
  std::vector<HostTensor> run(size_t method, std::vector<HostTensor> inputs);
  /// Runs it for the time of each of the manifest's `sites`.
  std::span<const runtime::SiteProfile> profile(size_t method, std::vector<HostTensor> inputs);

private:
  runtime::Artifact artifact;
  runtime::Context context;
};

} // namespace kiln
