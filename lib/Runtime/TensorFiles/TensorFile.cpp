#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/FileKind.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/NumPyFile.h"
#include "lib/Runtime/TensorFiles/Safetensors.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>

namespace kiln::runtime {

namespace fs = std::filesystem;

/// In lower case, with its dot.
static std::string endingOf(const fs::path &path) {
  std::string name = path.filename();
  name.erase(0, name.rfind('.'));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

static bool isNumbered(std::span<const NamedTensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i)
    if (tensors[i].name != concat("arr_", i))
      return false;
  return !tensors.empty();
}

TensorFile::TensorFile(const std::string &path) : path(path), file(Mapping::ofFile(path)) {
  FileKind kind = guessFileKind(bytes());
  if (kind != FileKind::Safetensors && kind != FileKind::NumPy && !isNpz(bytes())) {
    bool isFromPyTorch = kind == FileKind::Zip || kind == FileKind::Pickle;
    rejectFile(quote(path), " is not a safetensors file: it is ", describeFileKind(kind),
               isFromPyTorch ? "; save its tensors with safetensors.torch.save_file" : "",
               kind == FileKind::Unknown ? "; Kiln reads safetensors, .npz and .npy" : "");
  }
  try {
    if (kind == FileKind::Safetensors) {
      parseSafetensors(bytes(), contents);
    } else if (kind == FileKind::NumPy) {
      fs::path name = fs::path(path).filename();
      parseNpy(bytes(), endingOf(name) == ".npy" ? name.stem() : name, contents);
    } else {
      parseNpz(bytes(), contents);
    }
    index();
  } catch (const Error &error) {
    throw Error(error.cause, "cannot read ", quote(path), ": ", error.what());
  }
  positional = kind == FileKind::NumPy || isNumbered(tensors());
  // A file that has nothing else is being read for these.
  if (tensors().empty() && !contents.foreign.empty())
    find(contents.foreign.front().name);
}

void TensorFile::index() {
  auto add = [&](const std::string &name) {
    if (!byName.emplace(name, byName.size()).second)
      rejectFile("it has two tensors named ", quote(name));
  };
  for (auto &[name, tensor] : contents.tensors) {
    add(name);
    align(tensor);
  }
  for (const ForeignTensor &entry : contents.foreign)
    add(entry.name);
}

void TensorFile::align(TensorView &tensor) {
  if (reinterpret_cast<uintptr_t>(tensor.data) % dtypeSize(tensor.dtype) == 0)
    return;
  size_t size = tensor.bytes().size();
  std::byte *copy = contents.copies.emplace_back(Mapping::allocate(size)).data();
  tensor.data = std::memcpy(copy, tensor.data, size);
}

std::vector<std::string> TensorFile::names() const {
  std::vector<std::string> list(byName.size());
  for (auto [name, position] : byName)
    list[position] = name;
  return list;
}

const TensorView *TensorFile::findInput(std::string_view name, size_t position,
                                        size_t count) const {
  if (const TensorView *named = find(name))
    return named;
  return positional && count == tensors().size() ? &tensors()[position].tensor : nullptr;
}

const TensorView *TensorFile::find(std::string_view name) const {
  auto found = byName.find(name);
  if (found == byName.end())
    return nullptr;
  if (found->second < tensors().size())
    return &tensors()[found->second].tensor;
  throw Error(Cause::Unsupported, "cannot read ", quote(path), ": tensor ", quote(name),
              " has the unsupported dtype ",
              quote(contents.foreign[found->second - tensors().size()].dtype));
}

bool hasMisleadingEnding(const std::string &path) {
  constexpr std::string_view kFitting[] = {"", ".safetensors", ".sft", ".st", ".npz", ".npy"};
  return std::ranges::count(kFitting, endingOf(path)) == 0;
}

void writeTensorFile(const std::string &path, std::span<const NamedTensor> tensors,
                     const Metadata &metadata) {
  AtomicFile file(path);
  if (endingOf(path) == ".npz")
    writeNpz(file, tensors);
  else if (endingOf(path) != ".npy")
    writeSafetensors(file, tensors, metadata);
  else if (tensors.size() == 1)
    writeNpy(file, tensors.front());
  else
    throw Error(Cause::InvalidArgument, quote(path), " can hold one array, not ", tensors.size(),
                "; write a .npz or a .safetensors file");
  file.commit();
}

} // namespace kiln::runtime
