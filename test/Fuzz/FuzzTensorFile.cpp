// Reads safetensors, .npy and .npz files.
#include "lib/Runtime/Base/Checksum.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "test/Fuzz/MemoryFile.h"

using namespace kiln::runtime;

extern "C" int LLVMFuzzerTestOneInput(const std::byte *data, size_t size) {
  try {
    TensorFile file(MemoryFile({data, size}).path());
    for (const NamedTensor &entry : file.tensors())
      checksum(entry.tensor.bytes());
  } catch (const Error &) {
    return 0;
  }
  return 0;
}
