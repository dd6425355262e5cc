# Finds LLVM and MLIR.

# LLVM's own compression library, not the copy in LibTorch's environment.
set(zstd_ROOT /usr CACHE PATH "Where zstd is")
find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
