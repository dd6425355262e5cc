// The tensors that kiln-run passes to a method.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include <deque>

namespace kiln::run {

class InputSet {
public:
  /// Matches the file's tensors to the method's inputs by name, or in order if they have none.
  static InputSet fromFile(const manifest::MethodT &method, const std::string &path);
  /// Zeros, which are good enough for timing.
  static InputSet zeros(const manifest::MethodT &method);

  std::span<const kiln_tensor> tensors() const { return views; }
  /// The names in the file that are no input's.
  std::vector<std::string> unused;

private:
  void add(runtime::TensorView tensor, bool needsOwnMemory);

  std::optional<runtime::TensorFile> file;
  std::deque<std::vector<int64_t>> shapes;
  std::vector<runtime::Mapping> memory;
  std::vector<kiln_tensor> views;
};

/// `'ids' (i64[1, 128]), 'mask' (i64[1, 128])`.
std::string listInputs(const manifest::MethodT &method);

} // namespace kiln::run
