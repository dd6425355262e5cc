// Loads a TorchScript file with LibTorch and runs it once, as the peer of kiln-run's start-up.

#include "lib/Runtime/TensorFiles/TensorFile.h"

#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include <cstdio>

int main(int argc, char **argv) {
  if (argc < 3) {
    std::fputs("usage: kiln-torch-once MODEL INPUTS.safetensors NAME...\n", stderr);
    return 2;
  }
  c10::InferenceMode inference;
  // Profiling the graph only pays off in later calls.
  torch::jit::setGraphExecutorOptimize(false);
  kiln::runtime::TensorFile file(argv[2]);
  std::vector<c10::IValue> inputs;
  for (const char *name : std::span(argv + 3, argv + argc)) {
    const kiln::runtime::TensorView &input = *file.find(name);
    auto dtype = input.dtype == kiln::manifest::DType::I64 ? at::kLong : at::kFloat;
    inputs.emplace_back(at::from_blob(const_cast<void *>(input.data), input.shape, dtype));
  }
  torch::jit::load(argv[1]).forward(inputs);
}
