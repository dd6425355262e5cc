// Recognises the files that people pass by mistake.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace kiln::runtime {

enum class FileKind { Unknown, Empty, Artifact, Safetensors, Zip, Pickle, NumPy, GitLfsPointer };

/// Judges by the first few bytes.
FileKind guessFileKind(std::span<const std::byte> contents);

/// Completes "it is ...".
std::string_view describeFileKind(FileKind kind);

} // namespace kiln::runtime
