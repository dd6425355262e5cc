// kiln-make-toy OUTPUT [VARIANT]: writes an artifact without the compiler. Most variants have
// valid checksums around something that the runtime must refuse.
#include "lib/Runtime/Artifact/Artifact.h"
#include "lib/Runtime/Artifact/ArtifactFormat.h"
#include "lib/Runtime/Artifact/ArtifactWriter.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Weights/NewArtifact.h"

#include <cstdio>
#include <cstring>
#include <sys/utsname.h>

using namespace kiln;
using namespace kiln::runtime;

static void writeToy(const std::string &path) {
  manifest::ManifestT toy;
  manifest::GetManifest(Mapping::ofFile(TOY_MANIFEST).data())->UnPackTo(&toy);
  utsname host;
  uname(&host);
  toy.architecture = host.machine;

  const float table[] = {0, 1, 2, 3, 4, 5, 6, 7}, scale[] = {1, 2}, gain[] = {3, 4},
              shift[] = {5, 6}, constant = 2;
  const void *data[] = {table, scale, gain, shift, &constant, nullptr};
  std::vector<TensorView> parameters;
  for (const auto &parameter : toy.parameters)
    parameters.push_back({parameter->dtype, parameter->shape, data[parameters.size()]});
  Mapping code = Mapping::ofFile(TOY_CODE);
  writeArtifact(path, std::move(toy), code.bytes(), code.bytes(), parameters,
                {false, false, false, true, false, false});
}

static void alter(std::string_view variant, manifest::ManifestT &toy, ArtifactHeader &header) {
  if (variant == "calibrated")
    toy.calibrated = true;
  else if (variant.starts_with("feature="))
    toy.cpu_features.emplace_back(variant.substr(variant.find('=') + 1));
  else if (variant == "newer")
    header.version = kFormatVersion + 1;
  else if (variant == "architecture")
    toy.architecture = "riscv64";
  else if (variant == "target")
    toy.target = "abacus";
  else if (variant == "symbol")
    toy.methods[0]->symbol = "absent";
  else if (variant == "source")
    toy.weights[1]->sources[0] = 6;
  else if (variant == "dtype")
    toy.methods[0]->inputs[0]->dtype = manifest::DType(10);
  else if (variant == "size-name")
    toy.methods[0]->inputs[0]->shape[0]->expression = "other";
  else if (variant == "size-sum")
    toy.methods[0]->inputs[0]->shape[0]->expression = "other + 1";
  else if (variant == "result")
    toy.methods[0]->result->items.pop_back();
  else if (variant == "blob-offset")
    toy.weights[0]->data->offset = uint64_t(-64);
  else if (variant == "blob-size")
    toy.weights[1]->shape = {3};
  else
    throw Error(Cause::InvalidArgument, "unknown variant ", variant);
}

static void rewrite(const std::string &path, std::string_view variant) {
  Mapping old = Mapping::ofFile(path);
  ArtifactHeader header;
  std::memcpy(&header, old.data(), sizeof header);
  manifest::ManifestT toy = *Artifact::load(path, /*threads=*/1).manifest;
  alter(variant, toy, header);

  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(manifest::Manifest::Pack(builder, &toy));
  Bytes packed = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  header.manifestSize = packed.size();
  header.manifestChecksum = checksum(packed);
  header.headerChecksum = header.computeChecksum();
  AtomicFile file(path);
  file.write(old.bytes().first(header.manifestOffset));
  file.write(packed);
  file.overwrite(0, header.bytes());
  file.commit();
}

int main(int argc, char **argv) try {
  if (argc < 2)
    throw Error(Cause::InvalidArgument, "usage: kiln-make-toy OUTPUT [VARIANT]");
  writeToy(argv[1]);
  if (argc > 2)
    rewrite(argv[1], argv[2]);
} catch (const Error &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
