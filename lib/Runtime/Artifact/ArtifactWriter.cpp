#include "lib/Runtime/Artifact/ArtifactWriter.h"

#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Artifact/ArtifactFormat.h"
#include "lib/Runtime/Artifact/SizeExpression.h"
#include "lib/Runtime/Artifact/States.h"
#include "lib/Runtime/Base/Mapping.h"

namespace kiln::runtime {

static constexpr size_t kPageAlignment = 4096;
/// Smaller blobs are packed closely, which keeps the padding under 1% of the file.
static constexpr size_t kLargeBlob = 128 * kPageAlignment;

static bool hasPaddedList(const std::unique_ptr<manifest::NestingT> &nesting) {
  return nesting->kind == manifest::Kind::PaddedList ||
         std::ranges::any_of(nesting->items, hasPaddedList);
}

static uint64_t versionNeededBy(const manifest::ManifestT &manifest) {
  if (std::ranges::any_of(manifest.sites, &manifest::SiteT::external) || !manifest.variants.empty())
    return 5;
  if (drawsRandomNumbers(manifest) ||
      std::ranges::any_of(manifest.methods, hasPaddedList, &manifest::MethodT::result))
    return 4;
  if (manifest.edits_in_place ||
      (manifest.gpu && std::ranges::any_of(manifest.gpu->kernels, &manifest::GpuKernelT::counts)))
    return 3;
  for (const auto &method : manifest.methods)
    for (const auto &input : method->inputs)
      for (const auto &dim : input->shape)
        if (isComputed(*dim))
          return 2;
  return 1;
}

ArtifactWriter::ArtifactWriter(const std::string &path) : file(path) {
  file.write(ArtifactHeader().bytes());
}

void ArtifactWriter::padTo(size_t alignment) {
  static constexpr std::byte kZeros[kPageAlignment] = {};
  file.write(Bytes(kZeros, alignUp(file.size(), alignment) - file.size()));
}

std::unique_ptr<manifest::BlobT> ArtifactWriter::add(Bytes bytes) {
  auto [entry, isNew] = stored.try_emplace(fingerprint(bytes));
  manifest::BlobT &blob = entry->second;
  if (isNew) {
    padTo(bytes.size() >= kLargeBlob ? kPageAlignment : abi::kAlignment);
    blob.offset = file.size();
    blob.size = bytes.size();
    blob.checksum = checksum(bytes);
    file.write(bytes);
  }
  return std::make_unique<manifest::BlobT>(blob);
}

void ArtifactWriter::finish(const manifest::ManifestT &manifest) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(manifest::Manifest::Pack(builder, &manifest));
  Bytes packed = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));

  padTo(abi::kAlignment);
  ArtifactHeader header;
  header.version = versionNeededBy(manifest);
  header.manifestOffset = file.size();
  header.manifestSize = packed.size();
  header.manifestChecksum = checksum(packed);
  header.headerChecksum = header.computeChecksum();
  file.write(packed);
  file.overwrite(0, header.bytes());
  file.commit();
}

} // namespace kiln::runtime
