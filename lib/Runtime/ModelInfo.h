// A manifest, in the structs of the C API.
#pragma once

#include "kiln/runtime.h"
#include "lib/Runtime/Manifest_generated.h"

#include <deque>

namespace kiln::runtime {

/// Points into the manifest, which must outlive it.
class ModelInfo {
public:
  struct Method {
    kiln_method_info info;
    std::vector<kiln_tensor_info> inputs, outputs;
  };

  explicit ModelInfo(const manifest::ManifestT &manifest);
  ModelInfo(const ModelInfo &) = delete;

  std::vector<Method> methods;
  /// Those that have a name.
  std::vector<kiln_tensor_info> parameters;

private:
  kiln_tensor_info describe(const manifest::TensorT &tensor);
  kiln_tensor_info describe(const manifest::ParameterT &parameter);

  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<const char *>> nameLists;
};

} // namespace kiln::runtime
