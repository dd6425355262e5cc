#include "lib/Runtime/Base/Mapping.h"

#include "lib/Runtime/Base/Descriptor.h"
#include "lib/Runtime/Base/Error.h"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace kiln::runtime {

static size_t pageSize() { return sysconf(_SC_PAGESIZE); }

static size_t mappedSize(size_t size) { return alignUp(std::max<size_t>(size, 1), pageSize()); }

Mapping::~Mapping() {
  if (range.data())
    munmap(range.data(), mappedSize(range.size()));
}

Mapping Mapping::map(size_t size, int protection, int flags, int file) {
  Mapping mapping;
  if (size > PTRDIFF_MAX)
    return mapping;
  // Take a wider range of addresses, and keep the part that starts on a huge page.
  size_t length = mappedSize(size), slack = size >= kHugePage ? kHugePage : 0;
  void *wide = mmap(nullptr, length + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED)
    return mapping;
  size_t skipped = slack ? -reinterpret_cast<uintptr_t>(wide) % kHugePage : 0;
  std::byte *start = static_cast<std::byte *>(wide) + skipped;
  if (mmap(start, length, protection, flags | MAP_FIXED, file, 0) == MAP_FAILED) {
    munmap(wide, length + slack);
    return mapping;
  }
  if (skipped)
    munmap(wide, skipped);
  if (slack) {
    munmap(start + length, slack - skipped);
    madvise(start, length, MADV_HUGEPAGE);
  }
  mapping.range = {start, size};
  return mapping;
}

Mapping Mapping::allocate(size_t size) {
  Mapping mapping = map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (!mapping.data())
    throw Error(Cause::OutOfMemory, "cannot allocate ", size, " bytes");
  return mapping;
}

void Mapping::grow(size_t size) {
  *this = Mapping();
  *this = allocate(size);
  range = {range.data(), mappedSize(size)};
}

std::byte *Mapping::extend(size_t used, size_t size) {
  if (size > range.size()) {
    Mapping larger;
    larger.grow(std::max(size, 2 * range.size()));
    std::copy_n(data(), std::min(used, range.size()), larger.data());
    *this = std::move(larger);
  }
  return data();
}

void Mapping::truncate(size_t size) noexcept {
  size_t kept = alignUp(size, pageSize()), whole = mappedSize(range.size());
  if (range.data() && kept < whole && munmap(range.data() + kept, whole - kept) == 0)
    range = {kept ? range.data() : nullptr, kept};
}

Mapping Mapping::ofFile(const std::string &path) {
  Descriptor file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status;
  if (!file || fstat(file.get(), &status) != 0)
    throwFileError("read", path);
  if (S_ISDIR(status.st_mode)) {
    errno = EISDIR;
    throwFileError("read", path);
  }
  // A device has no size, and so reads as empty.
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
    Descriptor copy(memfd_create("kiln-input", MFD_CLOEXEC));
    if (!copy || !file.copyTo(copy) || fstat(copy.get(), &status) != 0)
      throwFileError("read", path);
    file = std::move(copy);
  }
  if (status.st_size == 0)
    return {};
  Mapping mapping = map(status.st_size, PROT_READ, MAP_PRIVATE, file.get());
  if (!mapping.data())
    throwFileError("map", path);
  return mapping;
}

void prefault(Bytes bytes) {
#ifdef MADV_POPULATE_READ
  auto start = reinterpret_cast<uintptr_t>(bytes.data());
  size_t intoPage = start % pageSize();
  madvise(reinterpret_cast<void *>(start - intoPage), intoPage + bytes.size(), MADV_POPULATE_READ);
#endif
}

} // namespace kiln::runtime
