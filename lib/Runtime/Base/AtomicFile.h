// An output file that appears whole or not at all.
#pragma once

#include "lib/Runtime/Base/Descriptor.h"

#include <string>
#include <vector>

namespace kiln::runtime {

/// Nothing reaches `path` before `commit`, so an error, a kill or a full disk leaves the old file
/// as it was. `-` is standard output; devices and pipes are written to, not replaced.
class AtomicFile {
public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Appends.
  void write(Bytes bytes);
  void write(std::string_view text) { write(asBytes(text)); }
  /// Replaces bytes that were written before.
  void overwrite(uint64_t offset, Bytes bytes);
  uint64_t size() const { return flushed + pending.size(); }

  void commit();

private:
  void writeAt(uint64_t offset, Bytes bytes);
  void flush();
  void openDraft();
  void openStream(Descriptor opened);

  std::string path;
  /// `path` with its symbolic links followed. Empty for a device or a pipe.
  std::string target;
  /// The draft's name, while it has one.
  std::string draftPath;
  Descriptor draft;
  /// Receives the draft, where the destination cannot seek.
  Descriptor stream;
  uint64_t flushed = 0;
  std::vector<std::byte> pending;
};

} // namespace kiln::runtime
