#include "dialects/kiln/Version.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr StringLiteral kVersionAttribute = "kiln.version";

LogicalResult refuseNewer(InFlightDiagnostic error, uint64_t version) {
  return error << "this IR is of version " << version
               << ", from a newer Kiln; this one reads up to version " << kIRVersion
               << ", so upgrade it, or import the model again";
}

template <typename Entity>
LogicalResult writeAsText(Entity entity, DialectBytecodeWriter &writer) {
  std::string text;
  llvm::raw_string_ostream(text) << entity;
  // The writer keeps only a reference, and the context outlives it.
  writer.writeOwnedString(StringAttr::get(entity.getContext(), text));
  return success();
}

} // namespace

void stampVersion(ModuleOp module) {
  module->setAttr(kVersionAttribute, Builder(module).getI64IntegerAttr(kIRVersion));
}

LogicalResult checkVersionOfText(StringRef text, Location location) {
  for (StringRef line : llvm::split(text, '\n')) {
    // In MLIR's generic form, a module's attributes follow its body.
    if (!line.starts_with("module") && !line.starts_with("})"))
      continue;
    StringRef value = line.split(kVersionAttribute).second.ltrim(" =");
    if (uint64_t version = 0; !value.consumeInteger(10, version) && version > kIRVersion)
      return refuseNewer(emitError(location), version);
  }
  return success();
}

Attribute VersionedBytecode::readAttribute(DialectBytecodeReader &reader) const {
  StringRef text;
  return failed(reader.readString(text)) ? nullptr : parseAttribute(text, getContext());
}

Type VersionedBytecode::readType(DialectBytecodeReader &reader) const {
  StringRef text;
  return failed(reader.readString(text)) ? nullptr : parseType(text, getContext());
}

std::unique_ptr<DialectVersion>
VersionedBytecode::readVersion(DialectBytecodeReader &reader) const {
  uint64_t version = 0;
  if (failed(reader.readVarInt(version)) ||
      (version > kIRVersion && failed(refuseNewer(reader.emitError(), version))))
    return nullptr;
  return std::make_unique<DialectVersion>();
}

LogicalResult VersionedBytecode::writeAttribute(Attribute attribute,
                                                DialectBytecodeWriter &writer) const {
  return writeAsText(attribute, writer);
}

LogicalResult VersionedBytecode::writeType(Type type, DialectBytecodeWriter &writer) const {
  return writeAsText(type, writer);
}

void VersionedBytecode::writeVersion(DialectBytecodeWriter &writer) const {
  writer.writeVarInt(kIRVersion);
}

} // namespace kiln
