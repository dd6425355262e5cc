#include "lib/Runtime/TensorFiles/ZipArchive.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/LittleEndian.h"

#include <functional>
#include <memory>

#define ZLIB_CONST
#include <zlib.h>

namespace kiln::runtime {
namespace {

using std::string_view;

constexpr string_view kLocalHeader = "PK\3\4";
constexpr string_view kDirectoryEntry = "PK\1\2";
constexpr string_view kDirectoryEnd = "PK\5\6";
constexpr string_view kDirectoryEnd64 = "PK\6\6";
constexpr string_view kLocator64 = "PK\6\7";
constexpr size_t kLocalHeaderSize = 30;
constexpr size_t kDirectoryEntrySize = 46;
constexpr size_t kDirectoryEndSize = 22;
constexpr size_t kLocator64Size = 20;
/// The tag of the extra field that holds 64-bit sizes, and the version that brought it.
constexpr uint16_t kWideFields = 1, kWideVersion = 45;

[[noreturn]] void rejectDirectory() {
  throw Error(Cause::BadFile, "damaged: its zip directory is invalid");
}

/// Fields that overflow 32 bits are saturated, and follow in order in an extra field.
void readWideFields(string_view extra, std::initializer_list<uint64_t *> fields) {
  while (!extra.empty() && numberAt(extra, 0, 2) != kWideFields)
    extra = after(extra, 4 + numberAt(extra, 2, 2));
  uint64_t offset = 4;
  for (uint64_t *value : fields)
    if (*value == UINT32_MAX)
      *value = numberAt(extra, std::exchange(offset, offset + 8), 8);
}

struct Directory {
  uint64_t start, count;
};

Directory findDirectory(string_view archive) {
  constexpr size_t kLongestEnd = kLocator64Size + kDirectoryEndSize + UINT16_MAX;
  string_view tail = archive.substr(archive.size() - std::min(archive.size(), kLongestEnd));
  size_t end = tail.rfind(kDirectoryEnd);
  if (end == string_view::npos || tail.size() - end < kDirectoryEndSize)
    throw Error(Cause::BadFile, "truncated: its zip directory is missing");
  if (end < kLocator64Size || !tail.substr(end - kLocator64Size).starts_with(kLocator64))
    return {numberAt(tail, end + 16, 4), numberAt(tail, end + 10, 2)};
  string_view record = after(archive, numberAt(tail, end - kLocator64Size + 8, 8));
  if (!record.starts_with(kDirectoryEnd64))
    rejectDirectory();
  return {numberAt(record, 48, 8), numberAt(record, 32, 8)};
}

/// Moves `record` on to the next entry.
ZipEntry readEntry(string_view archive, string_view &record) {
  if (record.size() < kDirectoryEntrySize)
    rejectDirectory();
  uint64_t storedSize = numberAt(record, 20, 4);
  uint64_t size = numberAt(record, 24, 4);
  uint64_t nameSize = numberAt(record, 28, 2);
  uint64_t extraSize = numberAt(record, 30, 2);
  uint64_t offset = numberAt(record, 42, 4);
  string_view name = record.substr(kDirectoryEntrySize, nameSize);
  readWideFields(after(record, kDirectoryEntrySize + nameSize).substr(0, extraSize),
                 {&size, &storedSize, &offset});

  string_view local = after(archive, offset);
  string_view data =
      after(local, kLocalHeaderSize + numberAt(local, 26, 2) + numberAt(local, 28, 2))
          .substr(0, storedSize);
  if (!local.starts_with(kLocalHeader) || firstZipName(asBytes(local)) != name ||
      data.size() != storedSize)
    rejectDirectory();
  ZipEntry entry{name, asBytes(data), size, uint32_t(numberAt(record, 16, 4)),
                 numberAt(record, 10, 2) == Z_DEFLATED};
  record = after(record, kDirectoryEntrySize + nameSize + extraSize + numberAt(record, 32, 2));
  return entry;
}

using Visitor = std::function<bool(Bytes)>;

/// Calls `visit` on successive pieces of the contents while it returns true.
bool forEachPiece(const ZipEntry &entry, const Visitor &visit) {
  if (!entry.isDeflated)
    return visit(entry.data);
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
  std::unique_ptr<z_stream, decltype(&inflateEnd)> finish(&stream, inflateEnd);
  Bytes rest = entry.data;
  std::vector<std::byte> piece(size_t{1} << 16);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<const Bytef *>(rest.data());
      stream.avail_in = std::min<size_t>(rest.size(), INT32_MAX);
      rest = rest.subspan(stream.avail_in);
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

uint32_t extendChecksum(uint32_t checksum, Bytes bytes) {
  // A null pointer would start the checksum afresh.
  return bytes.empty()
             ? checksum
             : crc32_z(checksum, reinterpret_cast<const Bytef *>(bytes.data()), bytes.size());
}

/// Also copies the contents to `copy`, unless it is null.
bool verify(const ZipEntry &entry, std::byte *copy) {
  uint32_t checksum = 0;
  uint64_t size = 0;
  bool isComplete = forEachPiece(entry, [&](Bytes piece) {
    if (piece.size() > entry.size - size)
      return false;
    if (copy)
      std::ranges::copy(piece, copy + size);
    checksum = extendChecksum(checksum, piece);
    size += piece.size();
    return true;
  });
  // `torch.serialization.set_crc32_options(False)` writes zero.
  return isComplete && size == entry.size && (checksum == entry.checksum || entry.checksum == 0);
}

} // namespace

std::vector<ZipEntry> readZipDirectory(Bytes archive) {
  Directory directory = findDirectory(asText(archive));
  std::vector<ZipEntry> entries;
  for (string_view record = after(asText(archive), directory.start);
       record.starts_with(kDirectoryEntry);)
    entries.push_back(readEntry(asText(archive), record));
  if (entries.size() != directory.count)
    rejectDirectory();
  return entries;
}

std::string_view firstZipName(Bytes archive) {
  string_view local = asText(archive);
  if (!local.starts_with(kLocalHeader))
    return {};
  return after(local, kLocalHeaderSize).substr(0, numberAt(local, 26, 2));
}

bool isIntact(const ZipEntry &entry) { return verify(entry, nullptr); }

std::string readStart(const ZipEntry &entry, size_t limit) {
  std::string start;
  forEachPiece(entry, [&](Bytes piece) {
    start += asText(piece).substr(0, limit - start.size());
    return start.size() < limit;
  });
  return start;
}

std::optional<Bytes> readWhole(const ZipEntry &entry, std::vector<Mapping> &copies) {
  if (!entry.isDeflated)
    return isIntact(entry) ? std::optional(entry.data) : std::nullopt;
  // Deflate shrinks nothing by more, so a damaged size gets no memory.
  constexpr uint64_t kBestRatio = 1032;
  if (entry.size / kBestRatio > entry.data.size())
    return std::nullopt;
  const Mapping &copy = copies.emplace_back(Mapping::allocate(entry.size));
  return verify(entry, copy.data()) ? std::optional(copy.bytes()) : std::nullopt;
}

void ZipWriter::add(std::string_view name, std::initializer_list<Bytes> parts) {
  constexpr uint16_t kNameIsUtf8 = 1 << 11, kStored = 0, kMidnight = 0, kEarliestDate = 0x21;
  uint32_t checksum = 0;
  uint64_t size = 0, offset = file.size();
  for (Bytes part : parts) {
    checksum = extendChecksum(checksum, part);
    size += part.size();
  }
  // What the entry's own header shares with its place in the directory.
  auto describe = [&](const std::string &extra) {
    return packNumbers(kWideVersion, kNameIsUtf8, kStored, kMidnight, kEarliestDate, checksum,
                       UINT32_MAX, UINT32_MAX, uint16_t(name.size()), uint16_t(extra.size()));
  };

  std::string extra = packNumbers(kWideFields, uint16_t{16}, size, size);
  file.write(concat(kLocalHeader, describe(extra), name, extra));
  for (Bytes part : parts)
    file.write(part);

  extra = packNumbers(kWideFields, uint16_t{24}, size, size, offset);
  std::string noCommentOrAttributes(10, '\0');
  directory += concat(kDirectoryEntry, packNumbers(kWideVersion), describe(extra),
                      noCommentOrAttributes, packNumbers(UINT32_MAX), name, extra);
  ++count;
}

void ZipWriter::finish() {
  constexpr uint32_t kFirstDisk = 0, kDisks = 1;
  constexpr uint64_t kRestOfEnd64 = 44;
  // An empty archive is known by starting with the plain end.
  if (count == 0)
    return file.write(concat(kDirectoryEnd, std::string(18, '\0')));
  uint64_t start = file.size(), size = directory.size();
  file.write(directory);
  file.write(
      concat(kDirectoryEnd64, packNumbers(kRestOfEnd64, kWideVersion, kWideVersion, kFirstDisk,
                                          kFirstDisk, count, count, size, start)));
  file.write(concat(kLocator64, packNumbers(kFirstDisk, start + size, kDisks)));
  std::string saturatedFields(12, '\xff');
  file.write(
      concat(kDirectoryEnd, packNumbers(kFirstDisk), saturatedFields, packNumbers(uint16_t{0})));
}

} // namespace kiln::runtime
