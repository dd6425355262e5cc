#include "lib/Runtime/Base/FileKind.h"

namespace kiln::runtime {

FileKind guessFileKind(Bytes contents) {
  using namespace std::string_view_literals;
  std::string_view text = asText(contents);
  if (text.empty())
    return FileKind::Empty;
  if (text.starts_with({kArtifactMagic.data(), kArtifactMagic.size()}))
    return FileKind::Artifact;
  // The high half of a header's length, then the start of its JSON.
  if (text.size() > 8 && text.substr(4).starts_with("\0\0\0\0{"sv))
    return FileKind::Safetensors;
  if (text.starts_with("PK\3\4"))
    return FileKind::Zip;
  if (text.starts_with("\x80\2") || text.starts_with("\x80\4") || text.starts_with("\x80\5"))
    return FileKind::Pickle;
  if (text.starts_with("\x93NUMPY"))
    return FileKind::NumPy;
  if (text.starts_with("version https://git-lfs"))
    return FileKind::GitLfsPointer;
  return FileKind::Unknown;
}

std::string_view describeFileKind(FileKind kind) {
  switch (kind) {
  case FileKind::Empty:
    return "empty";
  case FileKind::Artifact:
    return "a Kiln artifact";
  case FileKind::Safetensors:
    return "a safetensors file";
  case FileKind::Zip:
    return "a zip archive, such as a TorchScript model or a PyTorch checkpoint";
  case FileKind::Pickle:
    return "a Python pickle";
  case FileKind::NumPy:
    return "a NumPy array";
  case FileKind::GitLfsPointer:
    return "a Git LFS pointer; fetch the real file with `git lfs pull`";
  case FileKind::Unknown:
    break;
  }
  return "damaged, or in some other format";
}

} // namespace kiln::runtime
