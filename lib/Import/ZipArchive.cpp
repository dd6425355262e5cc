#include "lib/Import/ZipArchive.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/DataExtractor.h"

#include <zlib.h>

using llvm::StringRef;

namespace kiln {
namespace {

constexpr llvm::StringLiteral kLocalHeader = "PK\3\4";
constexpr llvm::StringLiteral kDirectoryEntry = "PK\1\2";
constexpr llvm::StringLiteral kDirectoryEnd = "PK\5\6";
constexpr llvm::StringLiteral kDirectoryEnd64 = "PK\6\6";
constexpr llvm::StringLiteral kLocator64 = "PK\6\7";
constexpr size_t kLocator64Size = 20;
constexpr size_t kDirectoryEndSize = 22;
constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kDirectoryEntrySize = 46;

/// A little-endian field; zero if it lies beyond the end.
uint64_t field(StringRef record, uint64_t offset, uint32_t width) {
  return llvm::DataExtractor(record, /*IsLittleEndian=*/true, 8).getUnsigned(&offset, width);
}

/// Fields that overflow 32 bits are saturated, and follow in order in an extra field.
void readWideFields(StringRef extra, llvm::ArrayRef<uint64_t *> fields) {
  while (extra.size() >= 4 && field(extra, 0, 2) != 1)
    extra = extra.substr(4 + field(extra, 2, 2));
  uint64_t offset = 4;
  for (uint64_t *value : fields)
    if (*value == UINT32_MAX)
      *value = field(extra, std::exchange(offset, offset + 8), 8);
}

/// Calls `visit` on successive pieces of the contents while it returns true.
bool forEachPiece(const ZipEntry &entry, llvm::function_ref<bool(StringRef)> visit) {
  if (!entry.deflated)
    return visit(entry.data);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    return false;
  llvm::scope_exit finish([&] { inflateEnd(&stream); });
  StringRef rest = entry.data;
  std::vector<char> piece(size_t{1} << 16);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.next_in = const_cast<Bytef *>(rest.bytes_begin());
      stream.avail_in = std::min<size_t>(rest.size(), INT32_MAX);
      rest = rest.drop_front(stream.avail_in);
    }
    stream.next_out = reinterpret_cast<Bytef *>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) ||
        !visit({piece.data(), piece.size() - stream.avail_out}))
      return false;
  }
  return true;
}

} // namespace

llvm::Expected<std::vector<ZipEntry>> readZipDirectory(StringRef archive) {
  StringRef tail = archive.take_back(kLocator64Size + kDirectoryEndSize + UINT16_MAX);
  size_t end = tail.rfind(kDirectoryEnd);
  if (end == StringRef::npos || tail.size() - end < kDirectoryEndSize)
    return llvm::createStringError("is truncated: its zip directory is missing");
  auto damaged = [] { return llvm::createStringError("is damaged: its zip directory is invalid"); };

  uint64_t count = field(tail, end + 10, 2);
  uint64_t start = field(tail, end + 16, 4);
  if (end >= kLocator64Size && tail.substr(end - kLocator64Size).starts_with(kLocator64)) {
    StringRef record = archive.substr(field(tail, end - kLocator64Size + 8, 8));
    if (!record.starts_with(kDirectoryEnd64))
      return damaged();
    count = field(record, 32, 8);
    start = field(record, 48, 8);
  }

  std::vector<ZipEntry> entries;
  for (StringRef record = archive.substr(start); entries.size() < count;) {
    if (record.size() < kDirectoryEntrySize || !record.starts_with(kDirectoryEntry))
      return damaged();
    uint64_t method = field(record, 10, 2);
    uint64_t storedSize = field(record, 20, 4);
    uint64_t size = field(record, 24, 4);
    uint64_t nameSize = field(record, 28, 2);
    uint64_t extraSize = field(record, 30, 2);
    uint64_t offset = field(record, 42, 4);
    StringRef name = record.substr(kDirectoryEntrySize, nameSize);
    readWideFields(record.substr(kDirectoryEntrySize + nameSize, extraSize),
                   {&size, &storedSize, &offset});

    StringRef local = archive.substr(offset);
    StringRef data =
        local.substr(kLocalHeaderSize + field(local, 26, 2) + field(local, 28, 2), storedSize);
    if (!local.starts_with(kLocalHeader) || local.substr(kLocalHeaderSize, nameSize) != name ||
        data.size() != storedSize)
      return damaged();
    entries.push_back(
        {name, data, size, static_cast<uint32_t>(field(record, 16, 4)), method == Z_DEFLATED});
    record = record.substr(kDirectoryEntrySize + nameSize + extraSize + field(record, 32, 2));
  }
  return entries;
}

bool isIntact(const ZipEntry &entry) {
  uLong checksum = 0;
  uint64_t size = 0;
  bool complete = forEachPiece(entry, [&](StringRef piece) {
    checksum = crc32_z(checksum, piece.bytes_begin(), piece.size());
    size += piece.size();
    return size <= entry.size;
  });
  // `torch.serialization.set_crc32_options(False)` writes zero.
  return complete && size == entry.size && (checksum == entry.checksum || entry.checksum == 0);
}

std::string readStart(const ZipEntry &entry, size_t limit) {
  std::string start;
  forEachPiece(entry, [&](StringRef piece) {
    start += piece.take_front(limit - start.size());
    return start.size() < limit;
  });
  return start;
}

} // namespace kiln
