// Reads and writes safetensors, .npz and .npy files.
#pragma once

#include "lib/Runtime/TensorFiles/FileContents.h"

namespace kiln::runtime {

/// A mapped and validated file. Its tensors are aligned for their elements, and live as long as it.
class TensorFile {
public:
  explicit TensorFile(const std::string &path);

  /// In the order of the file's header. The array of a .npy file has the file's name, less `.npy`.
  const std::vector<NamedTensor> &tensors() const { return contents.tensors; }
  /// Their names, then those of the entries whose dtype Kiln lacks.
  std::vector<std::string> names() const;
  /// Null where there is no such tensor. Throws for one whose dtype Kiln lacks.
  const TensorView *find(std::string_view name) const;
  /// The same for the input at `position` among a method's `count`. Where the file has that many
  /// tensors and does not name them, they go in order.
  const TensorView *findInput(std::string_view name, size_t position, size_t count) const;
  /// Whether it is a .npy file, or has `arr_0`, `arr_1`, ... as `numpy.savez` numbers them.
  bool isPositional() const { return positional; }
  const Metadata &metadata() const { return contents.metadata; }
  /// The whole file.
  Bytes bytes() const { return file.bytes(); }

private:
  void index();
  void align(TensorView &tensor);

  std::string path;
  Mapping file;
  FileContents contents;
  /// Positions among `names()`.
  std::map<std::string_view, size_t> byName;
  bool positional = false;
};

/// Whether `path` ends as a file of another kind does, though `writeTensorFile` will write
/// safetensors there.
bool hasMisleadingEnding(const std::string &path);

/// Replaces `path` atomically. A name that ends in `.npz` or `.npy`, in any case, gets NumPy's
/// format, which has no metadata, and any other gets safetensors.
void writeTensorFile(const std::string &path, std::span<const NamedTensor> tensors,
                     const Metadata &metadata = {});

} // namespace kiln::runtime
