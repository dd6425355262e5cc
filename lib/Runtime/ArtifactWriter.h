// Writes artifacts.
#pragma once

#include "lib/Runtime/AtomicFile.h"
#include "lib/Runtime/Checksum.h"
#include "lib/Runtime/TensorView.h"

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

/// Writes a whole artifact, and fills in every blob of `manifest`.
///
/// `parameters` and `keep` follow the manifest's `parameters`. A kept one is stored, so that the
/// weights made from it can be rebuilt from a `state_dict` that lacks it. A parameter that is not
/// kept and is no weight's source needs no data. Weights are prepared and written one at a time.
/// `prepareCode` may be empty.
void writeArtifact(const std::string &path, manifest::ManifestT manifest, Bytes code,
                   Bytes prepareCode, std::span<const TensorView> parameters,
                   const std::vector<bool> &keep);

} // namespace kiln::runtime
