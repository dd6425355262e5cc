// The two parts of NVIDIA's CUDA Toolkit that the compiler uses. An error says what is missing.
#pragma once

#include "llvm/Support/Error.h"

namespace kiln {

/// Both look in `CUDA_HOME` if it is set, and else beside a `ptxas` on `PATH` and in the usual
/// places.
llvm::Expected<std::string> findLibdevice();
llvm::Expected<std::string> findPtxas();

/// Gives a cubin.
llvm::Expected<std::string> assemblePtx(llvm::StringRef ptx, llvm::StringRef architecture);

} // namespace kiln
