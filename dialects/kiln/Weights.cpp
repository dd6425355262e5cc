#include "dialects/kiln/Weights.h"

#include "lib/Runtime/Base/Checksum.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr const char *kChecksumKey = "kiln.checksum";

struct FileReference {
  std::string file;
  std::string checksum;
};

std::optional<FileReference> referenceOf(ModuleOp module) {
  auto entry = module->getAttrOfType<DictionaryAttr>(kWeightsFile);
  auto file = entry ? entry.getAs<StringAttr>("file") : nullptr;
  auto checksum = entry ? entry.getAs<StringAttr>("checksum") : nullptr;
  if (!file || !checksum)
    return std::nullopt;
  return FileReference{file.str(), checksum.str()};
}

void setReference(ModuleOp module, StringRef file, StringRef checksum) {
  llvm::SmallString<128> absolute(file);
  if (llvm::sys::fs::real_path(file, absolute))
    absolute = file;
  Builder builder(module);
  module->setAttr(kWeightsFile,
                  builder.getDictionaryAttr({{"file", builder.getStringAttr(absolute)},
                                             {"checksum", builder.getStringAttr(checksum)}}));
}

/// Covers names, types and bytes, whatever their order in the file.
std::string checksumOf(std::span<const runtime::NamedTensor> tensors) {
  uint64_t sum = 0;
  for (const auto &[name, tensor] : tensors) {
    std::string summary = name + runtime::formatType(tensor.dtype, tensor.shape) +
                          std::to_string(runtime::checksum(tensor.bytes()));
    sum += runtime::checksum(std::as_bytes(std::span(summary)));
  }
  return llvm::utohexstr(sum, /*LowerCase=*/true, /*Width=*/16);
}

DialectResourceBlobManager &blobsOf(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context).getBlobManager();
}

/// A mapped file's tensors are kept as resources that no attribute refers to, so they belong to the
/// context but are never printed.
std::string cacheKey(const FileReference &reference, StringRef tensor) {
  return (kWeightsFile + "/" + reference.checksum + "/" + tensor).str();
}

LogicalResult mapFile(ModuleOp module, const FileReference &reference) {
  auto fail = [&](const Twine &reason) {
    return emitError(UnknownLoc::get(module.getContext()))
           << "cannot use the weights file '" << reference.file << "': " << reason
           << "; run kiln-import again, or put its weights file beside the IR";
  };
  std::shared_ptr<runtime::TensorFile> file;
  try {
    file = std::make_shared<runtime::TensorFile>(reference.file);
  } catch (const std::exception &error) {
    return fail(error.what());
  }
  if (checksumOf(file->tensors()) != reference.checksum)
    return fail("its checksum differs from the IR's, so it is damaged or from another import");

  DialectResourceBlobManager &blobs = blobsOf(module.getContext());
  for (const auto &[name, tensor] : file->tensors())
    blobs.insert(cacheKey(reference, name),
                 UnmanagedAsmResourceBlob::allocateWithAlign(
                     {static_cast<const char *>(tensor.data), tensor.bytes().size()},
                     runtime::dtypeSize(tensor.dtype), [file](void *, size_t, size_t) {}));
  blobs.insert(cacheKey(reference, ""));
  return success();
}

FailureOr<ArrayRef<char>> bytesOfResource(ParamOp param, DenseResourceElementsHandle resource) {
  if (const AsmResourceBlob *blob = resource.getBlob())
    return blob->getData();
  auto module = param->getParentOfType<ModuleOp>();
  std::optional<FileReference> reference = referenceOf(module);
  if (!reference)
    return param.emitError() << "the IR has no data for parameter '" << param.getSymName()
                             << "', and names no weights file";
  DialectResourceBlobManager &blobs = blobsOf(module.getContext());
  if (!blobs.lookup(cacheKey(*reference, "")) && failed(mapFile(module, *reference)))
    return failure();
  auto *entry = blobs.lookup(cacheKey(*reference, resource.getKey()));
  if (!entry || !entry->getBlob())
    return param.emitError() << "'" << reference->file << "' has no tensor '" << resource.getKey()
                             << "'";
  return entry->getBlob()->getData();
}

/// Hand-written IR may use `dense<...>`, which stores a splat once and a `bool` as a bit.
ArrayRef<char> bytesOfDense(DenseElementsAttr dense) {
  bool isBool = dtypeOf(dense.getType()) == DType::Bool;
  if (!isBool && !dense.isSplat())
    return dense.getRawData();
  std::string bytes;
  if (isBool)
    llvm::append_range(bytes, dense.getValues<bool>());
  else
    for (int64_t i = 0; i < dense.getNumElements(); ++i)
      llvm::append_range(bytes, dense.getRawData());
  auto &entry = blobsOf(dense.getContext())
                    .insert("kiln.dense", HeapAsmResourceBlob::allocateAndCopyWithAlign(
                                              {bytes.data(), bytes.size()}, alignof(int64_t)));
  return entry.getBlob()->getData();
}

} // namespace

FailureOr<ArrayRef<char>> bytesOf(ParamOp param) {
  if (auto dense = dyn_cast<DenseElementsAttr>(param.getData()))
    return bytesOfDense(dense);
  auto resource = dyn_cast<DenseResourceElementsAttr>(param.getData());
  if (!resource)
    return param.emitError("a parameter's data must be dense, or a dense_resource");
  FailureOr<ArrayRef<char>> bytes = bytesOfResource(param, resource.getRawHandle());
  int64_t expected = resource.getNumElements() * byteWidth(dtypeOf(resource.getType()));
  if (succeeded(bytes) && std::cmp_not_equal(bytes->size(), expected))
    return param.emitError() << "parameter '" << param.getSymName() << "' has " << bytes->size()
                             << " bytes of data, but its type needs " << expected;
  return bytes;
}

DenseResourceElementsAttr makeResource(StringRef name, ShapedType type, AsmResourceBlob bytes) {
  std::string key = "w_" + name.str();
  std::ranges::replace_if(key, [](char c) { return !llvm::isAlnum(c) && c != '.'; }, '_');
  return DenseResourceElementsAttr::get(
      type, StringRef(key).drop_front(llvm::isAlpha(key[2]) ? 2 : 0), std::move(bytes));
}

LogicalResult embedWeights(ModuleOp module) {
  if (!referenceOf(module))
    return success();
  for (ParamOp param : module.getOps<ParamOp>()) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(param.getData());
    if (!resource || resource.getRawHandle().getBlob())
      continue;
    FailureOr<ArrayRef<char>> bytes = bytesOf(param);
    if (failed(bytes))
      return failure();
    resource.getRawHandle().getResource()->setBlob(UnmanagedAsmResourceBlob::allocateWithAlign(
        *bytes, byteWidth(dtypeOf(resource.getType()))));
  }
  module->removeAttr(kWeightsFile);
  return success();
}

LogicalResult writeWeightsFile(ModuleOp module, StringRef path) {
  std::vector<runtime::NamedTensor> tensors;
  llvm::DenseSet<StringRef> keys;
  for (ParamOp param : module.getOps<ParamOp>()) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(param.getData());
    if (!resource || !keys.insert(resource.getRawHandle().getKey()).second)
      continue;
    FailureOr<ArrayRef<char>> bytes = bytesOf(param);
    if (failed(bytes))
      return failure();
    tensors.push_back({resource.getRawHandle().getKey().str(),
                       {static_cast<manifest::DType>(dtypeOf(resource.getType())),
                        resource.getType().getShape().vec(), bytes->data()}});
  }
  if (tensors.empty())
    return success();

  std::string checksum = checksumOf(tensors);
  try {
    runtime::writeTensorFile(path.str(), tensors, {{kChecksumKey, checksum}});
  } catch (const std::exception &error) {
    return emitError(UnknownLoc::get(module.getContext()), error.what());
  }
  setReference(module, path, checksum);
  return success();
}

void findWeightsBeside(ModuleOp module, StringRef irPath) {
  std::optional<FileReference> reference = referenceOf(module);
  if (!reference)
    return;
  llvm::SmallString<128> beside = llvm::sys::path::parent_path(irPath);
  llvm::sys::path::append(beside, llvm::sys::path::filename(reference->file));
  bool matches = false;
  try {
    runtime::TensorFile file(beside.str().str());
    auto stated = file.metadata().find(kChecksumKey);
    matches = stated != file.metadata().end() && stated->second == reference->checksum;
  } catch (const std::exception &) {
    matches = false;
  }
  if (matches)
    setReference(module, beside, reference->checksum);
}

} // namespace kiln
