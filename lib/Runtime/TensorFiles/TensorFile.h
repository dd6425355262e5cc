// Reads and writes safetensors, .npz and .npy files.
#pragma once

#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/TensorView.h"

#include <map>

namespace kiln::runtime {

using Metadata = std::map<std::string, std::string>;

/// A mapped and validated file. Its tensors are aligned for their elements, and live as long as it.
class TensorFile {
public:
  explicit TensorFile(const std::string &path);

  /// In the order of the file's header. The array of a .npy file has the file's name, less `.npy`.
  const std::vector<NamedTensor> &tensors() const { return entries; }
  /// Null where there is no such tensor.
  const TensorView *find(std::string_view name) const;
  /// The same for one of a method's `count` inputs. A .npy file's array serves for a lone one.
  const TensorView *findInput(std::string_view name, size_t count) const;
  bool isNpy() const;
  const Metadata &metadata() const { return notes; }
  /// The whole file.
  Bytes bytes() const { return file.bytes(); }

private:
  void align(TensorView &tensor);

  Mapping file;
  std::vector<NamedTensor> entries;
  std::map<std::string_view, const TensorView *> byName;
  Metadata notes;
  std::vector<Mapping> copies;
};

/// Replaces `path` atomically. A name that ends in `.npz` or `.npy` gets NumPy's format, which has
/// no metadata, and any other gets safetensors.
void writeTensorFile(const std::string &path, std::span<const NamedTensor> tensors,
                     const Metadata &metadata = {});

} // namespace kiln::runtime
