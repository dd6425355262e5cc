// Recognises the files that people pass by mistake.
#pragma once

#include "lib/Runtime/Base/Bytes.h"

#include <array>

namespace kiln::runtime {

inline constexpr std::array kArtifactMagic = {'\x89', 'K', 'I', 'L', 'N', '\r', '\n', '\x1a'};

enum class FileKind { Unknown, Empty, Artifact, Safetensors, Zip, Pickle, NumPy, GitLfsPointer };

/// Judges by the first few bytes.
FileKind guessFileKind(Bytes contents);

/// Completes "it is ...".
std::string_view describeFileKind(FileKind kind);

} // namespace kiln::runtime
