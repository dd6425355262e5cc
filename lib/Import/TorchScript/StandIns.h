// LibTorch refuses a file that names an operator or a class that it lacks, even in code that never
// runs. Stand-ins let the file load, so that they are errors only where the model can reach them.
#pragma once

#include "lib/Import/TorchScript/Torch.h"

namespace kiln {

/// Calls `load` until LibTorch lacks nothing. If no stand-in helps, its last error is thrown.
torch::jit::Module loadWithStandIns(llvm::function_ref<torch::jit::Module()> load);

/// Where torchvision is installed beside LibTorch, its operators replace their stand-ins.
void useInstalledTorchvision();

} // namespace kiln
