#include "lib/Import/Export/Archive.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/GraphReader.h"
#include "lib/Import/Export/Limits.h"
#include "lib/Import/Export/Pickle.h"
#include "lib/Import/Export/ProgramReader.h"
#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/TensorFiles/ZipArchive.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"

using llvm::StringRef;
using llvm::Twine;

namespace kiln::pt2 {
namespace {

using Tensors = std::map<std::string, StoredTensor>;

/// A zip archive, without the one folder that PyTorch may have put everything in.
class Zip {
public:
  Zip(StringRef contents, Archive &archive) : archive(archive) {
    std::vector<runtime::ZipEntry> all;
    try {
      all = runtime::readZipDirectory(runtime::asBytes(contents));
    } catch (const runtime::Error &error) {
      throwDamaged(Twine("a part of it is ") + error.what());
    }
    for (const runtime::ZipEntry &entry : all) {
      auto [folder, name] = StringRef(entry.name).split('/');
      entries[name.empty() ? folder : name] = {entry};
    }
  }

  bool has(const Twine &name) const { return entries.contains(name.str()); }
  auto names() const { return llvm::make_first_range(entries); }

  StringRef read(const Twine &name, uint64_t limit = UINT64_MAX) {
    auto found = entries.find(name.str());
    if (found == entries.end())
      throwDamaged("it has no '" + name + "'");
    auto &[entry, contents] = found->second;
    if (entry.size > limit)
      throw ImportError(name + " is above the limit of " + Twine(limit) + " bytes");
    if (!contents && !(contents = runtime::readWhole(entry, archive.inflated)))
      throwDamaged("the CRC checksum of '" + name + "' does not match; download or save it again");
    return runtime::asText(*contents);
  }

  llvm::json::Value readJson(const std::string &name) {
    return parseJson(read(name, kMostJsonBytes), name);
  }

  void requireLittleEndian() {
    if (has("byteorder") && read("byteorder") != "little")
      throw ImportError("no support for a file from a big-endian machine");
  }

private:
  struct Entry {
    runtime::ZipEntry stored;
    std::optional<runtime::Bytes> contents;
  };

  Archive &archive;
  std::map<StringRef, Entry> entries;
};

Tensors readSaved(StringRef contents, Archive &archive) {
  if (contents.empty())
    return {};
  Zip zip(contents, archive);
  zip.requireLittleEndian();
  return readPickledTensors(zip.read("data.pkl", kMostJsonBytes),
                            [&](StringRef key) { return zip.read("data/" + key); });
}

StoredTensor readRaw(Json payload, const std::string &folder, Zip &zip) {
  if (payload["use_pickle"].boolean())
    return {.description = "Pickled"};
  Json meta = payload["tensor_meta"];
  TensorType type = readTensorType(meta);
  if (!type.dtype && !type.partDType)
    return {.description = type.description};
  auto fixed = [](Json size) { return readExampleSize(size).value_or(-1); };
  StoredTensor tensor{type.dtype ? type.dtype : type.partDType, "",
                      zip.read(folder + payload["path_name"].string()),
                      fixed(meta["storage_offset"])};
  llvm::transform(meta["sizes"].items(), std::back_inserter(tensor.shape), fixed);
  llvm::transform(meta["strides"].items(), std::back_inserter(tensor.strides), fixed);
  return type.partDType ? asPairs(tensor) : tensor;
}

/// `kind` is `weights` or `constants`.
Tensors readTensors(Zip &zip, const std::string &model, const std::string &kind, Archive &archive) {
  std::string folder = "data/" + kind + "/";
  if (std::string list = folder + model + "_" + kind + "_config.json"; zip.has(list)) {
    Tensors tensors;
    llvm::json::Value document = zip.readJson(list);
    for (auto [name, payload] : Json(document, list)["config"].fields())
      tensors[name.str()] = readRaw(payload, folder, zip);
    return tensors;
  }
  std::string flat = kind == "weights" ? "serialized_state_dict" : "serialized_constants";
  for (const std::string &name : {folder + model + ".pt", flat + ".pt", flat + ".json"})
    if (zip.has(name))
      return readSaved(zip.read(name), archive);
  return {};
}

/// Schema 1 has its constants in the graph.
void readInlineConstants(Json graph, Archive &archive) {
  if (std::optional<Json> constants = graph.find("constants"))
    for (auto [name, text] : constants->fields()) {
      std::vector<char> &bytes = archive.decoded.emplace_back();
      throwIf(llvm::decodeBase64(text.string(), bytes));
      StoredTensor tensor = readSaved({bytes.data(), bytes.size()}, archive)[""];
      archive.program.graph.tensors[name] = {tensor.dtype, tensor.description};
      archive.tensors[name.str()] = std::move(tensor);
    }
}

/// Empty for the layout that came before torch 2.8, which has room for only one.
std::string nameOfModel(const Zip &zip) {
  std::vector<StringRef> models;
  for (StringRef name : zip.names())
    if (name.consume_front("models/") && name.consume_back(".json"))
      models.push_back(name);
  if (models.size() == 1 || llvm::is_contained(models, "model"))
    return models.size() == 1 ? models.front().str() : "model";
  if (!models.empty())
    throw ImportError("the file holds several programs (" + llvm::join(models, ", ") +
                      "); save the one to compile with torch.export.save");
  if (!zip.has("serialized_exported_program.json"))
    throw ImportError("the file holds no exported program, perhaps only AOTInductor's code; save "
                      "the program with torch.export.save");
  return "";
}

void checkBounds(const StoredTensor &tensor, StringRef name) {
  auto isNegative = [](int64_t number) { return number < 0; };
  if (tensor.shape.size() != tensor.strides.size() || tensor.offset < 0 ||
      llvm::any_of(llvm::concat<const int64_t>(tensor.shape, tensor.strides), isNegative))
    throwDamaged("'" + name + "' has an impossible shape");
  uint64_t width = byteWidth(*tensor.dtype), last = tensor.offset, bytes = width;
  for (auto [size, stride] : llvm::zip_equal(tensor.shape, tensor.strides)) {
    last = llvm::SaturatingMultiplyAdd<uint64_t>(std::max<int64_t>(size - 1, 0), stride, last);
    bytes = llvm::SaturatingMultiply<uint64_t>(bytes, size);
  }
  if (bytes > 0 && tensor.storage.empty())
    throw ImportError("the file has no values for '" + name +
                      "'; export a model whose weights are real, not fake or on the meta device");
  if (bytes > 0 && last >= tensor.storage.size() / width)
    throwDamaged("'" + name + "' reaches beyond its storage");
  if (bytes > tensor.storage.size() + kMostRepeatedBytes)
    throw ImportError("'" + name + "' repeats its elements beyond the limit of " +
                      Twine(kMostRepeatedBytes) + " bytes");
}

} // namespace

std::shared_ptr<Archive> readArchive(std::unique_ptr<llvm::MemoryBuffer> file) {
  auto archive = std::make_shared<Archive>();
  archive->file = std::move(file);
  Zip zip(archive->file->getBuffer(), *archive);
  if (zip.has("archive_version") && zip.read("archive_version") != "0")
    throw ImportError("the file has version " + zip.read("archive_version").take_front(20) +
                      " of the .pt2 archive, and this Kiln reads up to 0");
  zip.requireLittleEndian();

  std::string model = nameOfModel(zip);
  std::string name =
      model.empty() ? "serialized_exported_program.json" : "models/" + model + ".json";
  llvm::json::Value document = zip.readJson(name);
  archive->program = readProgram({document, name});
  readInlineConstants(Json(document, name)["graph_module"]["graph"], *archive);
  Tensors stateDict = readTensors(zip, model, "weights", *archive);
  archive->tensors.insert(stateDict.begin(), stateDict.end());
  archive->tensors.merge(readTensors(zip, model, "constants", *archive));

  std::vector<Weight> &weights = archive->program.weights;
  for (const Weight &weight : weights) {
    if (!archive->tensors.contains(weight.name))
      throwDamaged("it has no tensor for '" + weight.name + "'");
    stateDict.erase(weight.name);
  }
  // The graph may take a tied weight under only one of its names.
  for (const std::string &unread : llvm::make_first_range(stateDict))
    weights.push_back({"", unread, Weight::Role::Parameter});
  for (const auto &[key, tensor] : archive->tensors)
    if (tensor.dtype)
      checkBounds(tensor, key);
  return archive;
}

StringRef extentOf(const StoredTensor &tensor) {
  if (llvm::is_contained(tensor.shape, 0))
    return tensor.storage.take_front(0);
  int64_t width = byteWidth(*tensor.dtype), count = 1;
  for (auto [size, stride] : llvm::zip_equal(tensor.shape, tensor.strides))
    count += (size - 1) * stride;
  return tensor.storage.substr(tensor.offset * width, count * width);
}

} // namespace kiln::pt2
