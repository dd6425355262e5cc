// Reads safetensors, .npz and .npy files, and writes safetensors.
#pragma once

#include "lib/Runtime/Mapping.h"
#include "lib/Runtime/TensorView.h"

#include <map>

namespace kiln::runtime {

class AtomicFile;

using Metadata = std::map<std::string, std::string>;

/// A mapped and validated file. Its tensors are aligned for their elements, and live as long as it.
class TensorFile {
public:
  explicit TensorFile(const std::string &path);

  /// In the order of the file's header. The array of a .npy file has the file's name, less `.npy`.
  const std::vector<NamedTensor> &tensors() const { return entries; }
  /// Null where there is no such tensor.
  const TensorView *find(std::string_view name) const;
  const Metadata &metadata() const { return notes; }
  /// The whole file.
  Bytes bytes() const { return file.bytes(); }

private:
  void parseSafetensors();
  void add(NamedTensor entry);
  void align();

  Mapping file;
  std::vector<NamedTensor> entries;
  std::map<std::string, size_t, std::less<>> indices;
  Metadata notes;
  std::vector<Mapping> copies;
};

/// Leaves the commit to the caller.
void writeTensorFile(AtomicFile &file, std::span<const NamedTensor> tensors,
                     const Metadata &metadata = {});
/// Replaces `path` atomically.
void writeTensorFile(const std::string &path, std::span<const NamedTensor> tensors,
                     const Metadata &metadata = {});

} // namespace kiln::runtime
