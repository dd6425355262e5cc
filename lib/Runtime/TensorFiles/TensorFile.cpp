#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/FileKind.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/NumPyFile.h"
#include "lib/Runtime/TensorFiles/Safetensors.h"

#include <cstring>

namespace kiln::runtime {

TensorFile::TensorFile(const std::string &path) : file(Mapping::ofFile(path)) {
  FileKind kind = guessFileKind(bytes());
  if (kind != FileKind::Safetensors && kind != FileKind::NumPy && !isNpz(bytes())) {
    bool isFromPyTorch = kind == FileKind::Zip || kind == FileKind::Pickle;
    rejectFile(quote(path), " is not a safetensors file: it is ", describeFileKind(kind),
               isFromPyTorch ? "; save its tensors with safetensors.torch.save_file" : "");
  }
  try {
    if (kind == FileKind::Safetensors) {
      entries = parseSafetensors(bytes(), notes);
    } else if (kind == FileKind::NumPy) {
      std::string name = path.substr(path.rfind('/') + 1);
      entries.push_back({name.substr(0, name.rfind(".npy")), parseNpy(bytes(), copies)});
    } else {
      entries = parseNpz(bytes(), copies);
    }
    for (auto &[name, tensor] : entries) {
      if (!byName.emplace(name, &tensor).second)
        rejectFile("it has two tensors named ", quote(name));
      align(tensor);
    }
  } catch (const Error &error) {
    throw Error(error.cause, "cannot read ", quote(path), ": ", error.what());
  }
}

void TensorFile::align(TensorView &tensor) {
  if (reinterpret_cast<uintptr_t>(tensor.data) % dtypeSize(tensor.dtype) == 0)
    return;
  size_t size = tensor.bytes().size();
  tensor.data = std::memcpy(copies.emplace_back(Mapping::allocate(size)).data(), tensor.data, size);
}

bool TensorFile::isNpy() const { return guessFileKind(bytes()) == FileKind::NumPy; }

const TensorView *TensorFile::findInput(std::string_view name, size_t count) const {
  return count == 1 && isNpy() ? &entries.front().tensor : find(name);
}

const TensorView *TensorFile::find(std::string_view name) const {
  auto found = byName.find(name);
  return found == byName.end() ? nullptr : found->second;
}

void writeTensorFile(const std::string &path, std::span<const NamedTensor> tensors,
                     const Metadata &metadata) {
  AtomicFile file(path);
  if (path.ends_with(".npz"))
    writeNpz(file, tensors);
  else if (!path.ends_with(".npy"))
    writeSafetensors(file, tensors, metadata);
  else if (tensors.size() == 1)
    writeNpy(file, tensors.front());
  else
    throw Error(Cause::InvalidArgument, quote(path), " can hold one array, not ", tensors.size(),
                "; write a .npz or a .safetensors file");
  file.commit();
}

} // namespace kiln::runtime
