// The operators of exported graphs that PyTorch defines in Python, and so LibTorch lacks.
#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln::pt2 {

using PythonOperator = std::vector<c10::IValue> (*)(const std::vector<c10::IValue> &arguments);

/// Null for any other. It takes the arguments of its schema, or without one all the node's, flat.
PythonOperator findPythonOperator(llvm::StringRef callee);

} // namespace kiln::pt2
