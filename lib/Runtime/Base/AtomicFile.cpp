#include "lib/Runtime/Base/AtomicFile.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Mapping.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace kiln::runtime {

namespace fs = std::filesystem;

static fs::path followLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code notALink;
    fs::path next = fs::read_symlink(path, notALink);
    if (notALink)
      break;
    path = path.parent_path() / next;
  }
  return path;
}

static std::string folderOf(const fs::path &path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Offers `create` new names beside `target` until one is free. Empty, with `errno`, on failure.
template <typename Create>
static std::string createBeside(const std::string &target, Create create) {
  static std::atomic<unsigned> serial;
  while (true) {
    std::string name = concat(folderOf(target), "/.kiln-", getpid(), "-", serial++, ".tmp");
    if (create(name.c_str()))
      return name;
    if (errno != EEXIST)
      return "";
  }
}

static std::string procPath(const Descriptor &file) { return concat("/proc/self/fd/", file.get()); }

AtomicFile::AtomicFile(std::string destination) : path(std::move(destination)) {
  if (path == "-" || path == "/dev/stdout") {
    openStream(Descriptor(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)));
    return;
  }
  struct stat old;
  bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path.empty()))
    throwFileError("write", path);
  if (exists && !S_ISREG(old.st_mode)) {
    Descriptor opened(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (opened && lseek(opened.get(), 0, SEEK_CUR) >= 0)
      draft = std::move(opened);
    else
      openStream(std::move(opened));
    return;
  }
  openDraft();
  if (exists)
    fchmod(draft.get(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!draftPath.empty())
    unlink(draftPath.c_str());
}

void AtomicFile::openStream(Descriptor opened) {
  stream = std::move(opened);
  if (stream)
    draft = Descriptor(memfd_create("kiln-output", MFD_CLOEXEC));
  if (!draft)
    throwFileError("write", path);
}

void AtomicFile::openDraft() {
  target = followLinks(path);
  // A file without a name leaves nothing behind after a kill. Naming it later takes /proc.
  draft = Descriptor(open(folderOf(target).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (draft && access(procPath(draft).c_str(), F_OK) == 0)
    return;
  draftPath = createBeside(target, [&](const char *name) {
    draft = Descriptor(open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    return bool(draft);
  });
  if (!draft)
    throwFileError("write", path);
}

void AtomicFile::write(Bytes bytes) {
  // The page cache sizes its pages by the writes. Whole huge pages let weights be mapped as such.
  while (!bytes.empty()) {
    std::span piece = bytes.first(std::min(bytes.size(), kHugePage - pending.size()));
    pending.insert(pending.end(), piece.begin(), piece.end());
    bytes = bytes.subspan(piece.size());
    if (pending.size() == kHugePage)
      flush();
  }
}

void AtomicFile::overwrite(uint64_t offset, Bytes bytes) {
  flush();
  writeAt(offset, bytes);
}

void AtomicFile::flush() {
  writeAt(flushed, pending);
  flushed += pending.size();
  pending.clear();
}

void AtomicFile::writeAt(uint64_t offset, Bytes bytes) {
  if (!draft.write(bytes, offset))
    throwFileError("write", path);
}

void AtomicFile::commit() {
  flush();
  if (stream && !draft.copyTo(stream))
    throwFileError("write", path);
  stream = Descriptor();
  if (target.empty())
    return;
  if (draftPath.empty())
    draftPath = createBeside(target, [&](const char *name) {
      return linkat(AT_FDCWD, procPath(draft).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  // A network file system may only report a full disk on closing.
  if (draftPath.empty() || close(draft.release()) != 0 ||
      std::rename(draftPath.c_str(), target.c_str()) != 0)
    throwFileError("write", path);
  draftPath.clear();
}

} // namespace kiln::runtime
