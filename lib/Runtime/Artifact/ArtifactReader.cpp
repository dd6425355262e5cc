// Reads an artifact, trusting nothing in it that has not been verified.
#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Artifact/ArtifactFormat.h"
#include "lib/Runtime/Artifact/Validation.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/FileKind.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Base/ThreadPool.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <link.h>
#include <set>

namespace kiln::runtime {
namespace {

/// Starting threads takes longer than checking a file of this size.
constexpr size_t kSmallFile = 4 << 20;
/// Bounds how deeply a result may nest.
constexpr unsigned kMaxTableDepth = 128;

template <typename... Parts>
[[noreturn]] void damaged(const Parts &...parts) {
  throw Error(Cause::BadFile, "it is damaged: ", parts...);
}

ArtifactHeader readHeader(Bytes file) {
  if (FileKind kind = guessFileKind(file); kind != FileKind::Artifact)
    throw Error(Cause::BadFile, "it is not a Kiln artifact: it is ", describeFileKind(kind),
                kind == FileKind::Zip ? "; kiln-compile makes an artifact from TorchScript" : "");
  ArtifactHeader header;
  if (file.size() < sizeof header)
    throw Error(Cause::BadFile, "it is truncated: it has only ", file.size(), " bytes");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.headerChecksum != header.computeChecksum() || header.version == 0)
    damaged("its header has the wrong checksum");
  if (header.version > kFormatVersion)
    throw Error(Cause::Unsupported, "it is from a newer release of Kiln: its format is version ",
                header.version, ", and this runtime reads up to version ", kFormatVersion);

  uint64_t end;
  if (__builtin_add_overflow(header.manifestOffset, header.manifestSize, &end) ||
      header.manifestOffset < sizeof header || header.manifestOffset % abi::kAlignment ||
      header.manifestSize >= FLATBUFFERS_MAX_BUFFER_SIZE)
    damaged("its header does not lead to a manifest");
  if (file.size() < end)
    throw Error(Cause::BadFile, "it is truncated: it has ", file.size(), " of its ", end, " bytes");
  if (file.size() > end)
    damaged("it has ", file.size(), " bytes, but should have ", end);
  return header;
}

/// FlatBuffers' verifier aligns a vector's length, but not elements that are wider than that.
bool hasAlignedShapes(const manifest::Manifest &packed) {
  auto allAligned = [](const auto &entries) {
    for (const auto *entry : entries)
      if (entry->shape()->size() > 0 &&
          reinterpret_cast<uintptr_t>(entry->shape()->Data()) % alignof(int64_t) != 0)
        return false;
    return true;
  };
  return allAligned(*packed.parameters()) && allAligned(*packed.weights());
}

std::shared_ptr<manifest::ManifestT> readManifest(Bytes packed, uint64_t expectedChecksum) {
  if (checksum(packed) != expectedChecksum)
    damaged("its manifest has the wrong checksum");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(packed.data()), packed.size(),
                                 kMaxTableDepth, /*max_tables=*/packed.size());
  if (!manifest::VerifyManifestBuffer(verifier) ||
      !hasAlignedShapes(*manifest::GetManifest(packed.data())))
    damaged("its manifest is malformed");
  auto unpacked = std::make_shared<manifest::ManifestT>();
  manifest::GetManifest(packed.data())->UnPackTo(unpacked.get());
  validateManifest(*unpacked);
  return unpacked;
}

/// The part of the file between the header and the manifest.
class BlobArea {
public:
  BlobArea(const SharedBytes &file, size_t end) : file(file), end(end) {}

  /// Checks where a blob lies, and notes it for `verify`.
  SharedBytes take(const manifest::BlobT *blob, std::optional<size_t> expectedSize = std::nullopt) {
    if (!blob)
      return {};
    if (blob->offset > end || blob->size > end - blob->offset || blob->offset % abi::kAlignment)
      damaged("its manifest has a blob at an impossible offset");
    if (expectedSize && blob->size != *expectedSize)
      damaged("a tensor has ", blob->size, " bytes, but should have ", *expectedSize);
    extents.insert({blob->offset, blob->size, blob->checksum});
    return {file.bytes.subspan(blob->offset, blob->size), file.owner};
  }

  void verify(ThreadPool &pool) const {
    verifyPadding();
    verifyChecksums(pool);
  }

private:
  struct Extent {
    uint64_t offset, size, checksum;
    auto operator<=>(const Extent &) const = default;
  };

  void verifyPadding() const {
    size_t next = sizeof(ArtifactHeader);
    auto skipTo = [&](size_t offset) {
      if (offset < next)
        damaged("its blobs overlap");
      for (; next < offset; ++next)
        if (file.bytes[next] != std::byte(0))
          damaged("byte ", next, " is padding, but is not zero");
    };
    for (const Extent &extent : extents) {
      skipTo(extent.offset);
      next += extent.size;
    }
    skipTo(end);
  }

  void verifyChecksums(ThreadPool &pool) const {
    // Taking the largest first leaves small ones to even out the threads.
    std::vector<Extent> queue(extents.begin(), extents.end());
    std::ranges::sort(queue, std::greater(), &Extent::size);
    std::vector<uint64_t> actual(queue.size());
    std::atomic<size_t> next = 0;
    pool.forEach(queue.size(), [&](int64_t, int) {
      size_t i = next++;
      Bytes bytes = file.bytes.subspan(queue[i].offset, queue[i].size);
      prefault(bytes);
      actual[i] = checksum(bytes);
    });
    for (size_t i = 0; i < queue.size(); ++i)
      if (actual[i] != queue[i].checksum)
        damaged("the ", queue[i].size, " bytes at offset ", queue[i].offset,
                " have the wrong checksum");
  }

  SharedBytes file;
  size_t end;
  std::set<Extent> extents;
};

Artifact read(const SharedBytes &file, ThreadPool &pool) {
  ArtifactHeader header = readHeader(file.bytes);
  Artifact artifact;
  artifact.manifest =
      readManifest(file.bytes.subspan(header.manifestOffset), header.manifestChecksum);

  BlobArea blobs(file, header.manifestOffset);
  auto takeTensor = [&](const auto &tensor) {
    return blobs.take(tensor.data.get(), byteSize(tensor.dtype, tensor.shape));
  };
  artifact.code = blobs.take(artifact.manifest->code.get());
  artifact.prepareCode = blobs.take(artifact.manifest->prepare_code.get());
  for (const auto &parameter : artifact.manifest->parameters)
    artifact.parameters.push_back(takeTensor(*parameter));
  for (const auto &weight : artifact.manifest->weights) {
    if (!weight->prepare.empty() && !artifact.prepareCode)
      damaged("it lacks the code that prepares its weights");
    artifact.weights.push_back(takeTensor(*weight));
  }
  blobs.verify(pool);
  return artifact;
}

Artifact readNamed(const SharedBytes &file, std::string_view name, int threads) {
  ThreadPool pool(threads), alone(1);
  try {
    return read(file, file.bytes.size() > kSmallFile ? pool : alone);
  } catch (const Error &error) {
    throw Error(error.cause, "cannot load ", name, ": ", error.what());
  }
}

constexpr std::string_view kInMemory = "the artifact in memory";

/// Whether `bytes` lie in a read-only segment of the program, or of one of its libraries.
bool isConstantOfProgram(Bytes bytes) {
  auto holds = [](dl_phdr_info *object, size_t, void *sought) -> int {
    Bytes bytes = *static_cast<Bytes *>(sought);
    return std::ranges::any_of(
        std::span(object->dlpi_phdr, object->dlpi_phnum), [&](auto &segment) {
          size_t offset =
              reinterpret_cast<uintptr_t>(bytes.data()) - (object->dlpi_addr + segment.p_vaddr);
          return segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) &&
                 offset <= segment.p_memsz && bytes.size() <= segment.p_memsz - offset;
        });
  };
  return dl_iterate_phdr(holds, &bytes) != 0;
}

SharedBytes retain(Bytes bytes, bool lasts) {
  if (lasts && reinterpret_cast<uintptr_t>(bytes.data()) % abi::kAlignment == 0)
    return {bytes, std::make_shared<const Mapping>()};
  Mapping copy = Mapping::allocate(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return SharedBytes::adopt(std::move(copy));
}

} // namespace

Artifact Artifact::load(const std::string &path, int threads) {
  return readNamed(SharedBytes::adopt(Mapping::ofFile(path)), quote(path), threads);
}

Artifact Artifact::loadMemory(Bytes contents, int threads) {
  return readNamed(retain(contents, isConstantOfProgram(contents)), kInMemory, threads);
}

Artifact Artifact::borrowMemory(Bytes contents, int threads) {
  return readNamed(retain(contents, /*lasts=*/true), kInMemory, threads);
}

} // namespace kiln::runtime
