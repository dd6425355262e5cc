#include "lib/Runtime/ArtifactWriter.h"

#include "lib/Runtime/ArtifactFormat.h"
#include "lib/Runtime/Error.h"
#include "lib/Runtime/Preparer.h"
#include "lib/Runtime/Validation.h"

namespace kiln::runtime {

static constexpr size_t kPageAlignment = 4096;
/// Smaller blobs are packed closely, which keeps the padding under 1% of the file.
static constexpr size_t kLargeBlob = 128 * kPageAlignment;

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
  header.manifestOffset = file.size();
  header.manifestSize = packed.size();
  header.manifestChecksum = checksum(packed);
  header.headerChecksum = header.computeChecksum();
  file.write(packed);
  file.overwrite(0, header.bytes());
  file.commit();
}

static void checkParameters(const manifest::ManifestT &manifest,
                            std::span<const TensorView> parameters, const std::vector<bool> &keep) {
  if (parameters.size() != manifest.parameters.size() || keep.size() != parameters.size())
    throw Error(Cause::InvalidArgument, "the manifest has ", manifest.parameters.size(),
                " parameters, but ", parameters.size(), " were given and ", keep.size(), " marked");
  std::vector<bool> needed = keep;
  for (const auto &weight : manifest.weights)
    for (uint32_t source : weight->sources)
      needed[source] = true;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const TensorView &given = parameters[i];
    const manifest::ParameterT &declared = *manifest.parameters[i];
    if (needed[i] && (given.dtype != declared.dtype || given.shape != declared.shape ||
                      (!given.data && !given.bytes().empty())))
      throw Error(Cause::InvalidArgument, "parameter ", i, " needs data of type ",
                  formatType(declared.dtype, declared.shape));
  }
}

void writeArtifact(const std::string &path, manifest::ManifestT manifest, Bytes code,
                   Bytes prepareCode, std::span<const TensorView> parameters,
                   const std::vector<bool> &keep) {
  validateManifest(manifest);
  checkParameters(manifest, parameters, keep);

  ArtifactWriter writer(path);
  manifest.code = writer.add(code);
  manifest.prepare_code = prepareCode.empty() ? nullptr : writer.add(prepareCode);
  std::vector<const void *> data;
  for (size_t i = 0; i < parameters.size(); ++i) {
    data.push_back(parameters[i].data);
    manifest.parameters[i]->data = keep[i] ? writer.add(parameters[i].bytes()) : nullptr;
  }
  Preparer preparer(manifest, prepareCode, /*threads=*/0);
  for (auto &weight : manifest.weights)
    weight->data = weight->prepare.empty() ? writer.add(parameters[weight->sources[0]].bytes())
                                           : writer.add(preparer.prepare(*weight, data).bytes());
  writer.finish(manifest);
}

} // namespace kiln::runtime
