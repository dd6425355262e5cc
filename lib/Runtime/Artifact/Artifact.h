// An artifact in memory. Its code is not loaded, so it may be for another machine.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/TensorView.h"

#include <memory>

namespace kiln::runtime {

/// Immutable bytes that keep their mapping alive. The default value is absent, not empty.
struct SharedBytes {
  Bytes bytes;
  std::shared_ptr<const Mapping> owner;

  static SharedBytes adopt(Mapping mapping) {
    auto owner = std::make_shared<const Mapping>(std::move(mapping));
    return {owner->bytes(), owner};
  }
  explicit operator bool() const { return owner != nullptr; }
};

/// Copies share their data. The blobs in `manifest` describe the file that it was read from;
/// the members here hold the present contents.
struct Artifact {
  std::shared_ptr<const manifest::ManifestT> manifest;
  SharedBytes code;
  SharedBytes prepareCode;
  std::vector<SharedBytes> parameters;
  std::vector<SharedBytes> weights;

  /// Maps the file, and verifies all of it.
  static Artifact load(const std::string &path, int threads);
  /// The same for a file's contents, which are copied unless they are constants of the program.
  static Artifact loadMemory(Bytes contents, int threads);
  /// The same for contents that outlast the artifact and all that is made from it.
  static Artifact borrowMemory(Bytes contents, int threads);
  void save(const std::string &path) const;

  /// Drops every weight that a `state_dict` could rebuild.
  Artifact withoutWeights() const;
  bool hasWeights() const;

  /// The index of a method.
  size_t findMethod(std::string_view name) const;
};

} // namespace kiln::runtime
