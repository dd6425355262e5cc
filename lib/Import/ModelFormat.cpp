#include "lib/Import/ModelFormat.h"

#include "lib/Import/BytecodeChecksum.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/FileKind.h"
#include "lib/Runtime/TensorFiles/ZipArchive.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using llvm::createStringError;
using llvm::StringRef;

namespace kiln {
namespace {

constexpr llvm::StringLiteral kHowToSave =
    "torch.export.save(torch.export.export(model.eval(), inputs), path), or "
    "torch.jit.trace(model.eval(), inputs).save(path)";
constexpr llvm::StringLiteral kFetchAgain = "; download or save it again";

llvm::Error notAProgram(const llvm::Twine &what, const llvm::Twine &firstStep) {
  return createStringError("is " + what + ", not TorchScript or a torch.export program; " +
                           firstStep + " and save it with " + kHowToSave);
}

llvm::Error onlyWeights(StringRef what) {
  return notAProgram(what + ", which holds weights but no code",
                     "load the weights into their model");
}

llvm::Error explainPickle(StringRef pickle) {
  if (pickle.contains("_forward_hooks"))
    return notAProgram("a pickled module from torch.save(model)",
                       "read it with torch.load(path, weights_only=False)");
  return onlyWeights("a state_dict or checkpoint from torch.save");
}

llvm::Expected<ModelFormat> identifyArchive(StringRef contents) {
  using runtime::ZipEntry;
  std::vector<ZipEntry> entries;
  try {
    entries = runtime::readZipDirectory(runtime::asBytes(contents));
  } catch (const runtime::Error &error) {
    return createStringError(llvm::Twine("is ") + error.what() + kFetchAgain);
  }

  // PyTorch puts every record in one folder, named after the file.
  auto find = [&](StringRef record) {
    auto entry = llvm::find_if(entries, [&](const ZipEntry &entry) {
      return StringRef(entry.name).split('/').second == record;
    });
    return entry == entries.end() ? nullptr : &*entry;
  };
  auto hasSuffix = [&](StringRef suffix) {
    return llvm::any_of(entries, [&](const ZipEntry &e) { return e.name.ends_with(suffix); });
  };

  if (find("constants.pkl") && find("data.pkl")) {
    for (const ZipEntry &entry : entries)
      if (!isIntact(entry))
        return createStringError("is damaged: the CRC checksum of '" + StringRef(entry.name) +
                                 "' does not match" + kFetchAgain);
    return ModelFormat::TorchScriptZip;
  }
  if (find("archive_format") || hasSuffix("serialized_exported_program.json"))
    return ModelFormat::Export;
  if (const ZipEntry *pickle = find("data.pkl"))
    return explainPickle(readStart(*pickle, size_t{1} << 20));
  if (find("model.json"))
    return createStringError("is TorchScript from PyTorch 1.2 or older, which LibTorch no longer "
                             "reads; load and save it with PyTorch 1.3");
  if (hasSuffix(".npy"))
    return onlyWeights("a NumPy .npz file");
  return createStringError("is a zip archive with no model at its top; if the model "
                           "is inside, unpack it first");
}

/// A protobuf message that starts with a small `ir_version`, then another of ModelProto's fields.
bool isOnnx(StringRef contents) {
  return contents.size() > 2 && contents[0] == '\x08' && contents[1] > 0 && contents[1] < 32 &&
         StringRef("\x12\x1a\x22\x28\x32\x3a\x42").contains(contents[2]);
}

/// Such as "an ONNX model"; empty for any other file.
StringRef foreignModelIn(StringRef contents) {
  if (contents.starts_with("GGUF"))
    return "a GGUF model";
  if (contents.starts_with("\x89HDF"))
    return "an HDF5 file, as from Keras";
  if (contents.substr(4).starts_with("TFL3"))
    return "a TensorFlow Lite model";
  if (contents.substr(4).starts_with("ET12"))
    return "an ExecuTorch program (.pte)";
  return isOnnx(contents) ? "an ONNX model" : "";
}

bool isText(StringRef contents) {
  return llvm::none_of(contents.take_front(4096), [](char c) {
    return static_cast<unsigned char>(c) < ' ' && !llvm::isSpace(c);
  });
}

} // namespace

llvm::Expected<ModelFormat> identifyModel(StringRef contents) {
  if (contents.substr(4).starts_with("PTMF"))
    return ModelFormat::TorchScriptFlatbuffer;
  if (contents.starts_with("ML\xEFR")) {
    if (failsItsChecksum(contents))
      return createStringError("is damaged or truncated: its checksum does not match" +
                               kFetchAgain);
    return ModelFormat::IR;
  }

  switch (runtime::guessFileKind(runtime::asBytes(contents))) {
  case runtime::FileKind::Zip:
    return identifyArchive(contents);
  case runtime::FileKind::Empty:
    return createStringError("is empty" + kFetchAgain);
  case runtime::FileKind::GitLfsPointer:
    return createStringError("is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  case runtime::FileKind::Artifact:
    return createStringError("is a compiled artifact already; run it with kiln-run");
  case runtime::FileKind::Safetensors:
    return onlyWeights("a safetensors file");
  case runtime::FileKind::Pickle:
    return explainPickle(contents.take_front(size_t{1} << 20));
  case runtime::FileKind::NumPy:
    return onlyWeights("a NumPy .npy file");
  case runtime::FileKind::Unknown:
    break;
  }

  if (StringRef model = foreignModelIn(contents); !model.empty())
    return notAProgram(model, "take the model in PyTorch");
  if (contents.substr(257).starts_with("ustar") && !isText(contents))
    return createStringError("is a tar archive; if the model is inside, unpack it first");
  if (contents.starts_with("\x1f\x8b"))
    return createStringError("is compressed with gzip; unpack it first");
  if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff"))
    return createStringError("is UTF-16 text; if it is IR, convert it to UTF-8");
  if (StringRef start = contents.ltrim();
      start.starts_with_insensitive("<!doctype") || start.starts_with_insensitive("<html"))
    return createStringError("is a web page, not a model; download the file that it links to");
  if (isText(contents))
    return ModelFormat::IR;
  return createStringError("is damaged, or in no format that Kiln knows; save the model with " +
                           kHowToSave);
}

} // namespace kiln
