// Writes artifacts.
#pragma once

#include "lib/Runtime/Base/AtomicFile.h"
#include "lib/Runtime/Base/Checksum.h"
#include "lib/Runtime/Base/TensorView.h"

#include <map>
#include <memory>

namespace kiln::runtime {

/// Streams blobs to a file, which appears at `path` on `finish`.
class ArtifactWriter {
public:
  explicit ArtifactWriter(const std::string &path);

  /// Stores `bytes`, unless equal ones are stored already. The manifest must refer to the result.
  std::unique_ptr<manifest::BlobT> add(Bytes bytes);
  void finish(const manifest::ManifestT &manifest);

private:
  void padTo(size_t alignment);

  AtomicFile file;
  std::map<Fingerprint, manifest::BlobT> stored;
};

} // namespace kiln::runtime
