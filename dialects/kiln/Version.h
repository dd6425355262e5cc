// The version of saved IR, which covers the `kiln` and `ts` dialects together.
//
// Later releases must read what this one writes. So ops, attributes and types keep their names and
// spellings, and enums only grow at the end. Any other change raises `kIRVersion`, and needs an
// `upgradeFromVersion` below.
#pragma once

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/BuiltinOps.h"

namespace kiln {

inline constexpr uint64_t kIRVersion = 1;

/// The last version of MLIR's format that stores an op's attributes by name. Later ones store them
/// by position, which changes whenever an op, even one of MLIR's own, gains an attribute.
inline constexpr int64_t kBytecodeFormat = 4;

/// Records `kIRVersion` on a module that is about to be saved.
void stampVersion(mlir::ModuleOp module);

/// Refuses text from a newer release. It is not parsed, since its syntax may be newer too.
mlir::LogicalResult checkVersionOfText(llvm::StringRef text, mlir::Location location);

/// Stores a dialect's attributes and types as their text, and refuses a newer version before
/// reading any of them.
class VersionedBytecode : public mlir::BytecodeDialectInterface {
public:
  explicit VersionedBytecode(mlir::Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  mlir::Attribute readAttribute(mlir::DialectBytecodeReader &reader) const override;
  mlir::Type readType(mlir::DialectBytecodeReader &reader) const override;
  std::unique_ptr<mlir::DialectVersion>
  readVersion(mlir::DialectBytecodeReader &reader) const override;

  mlir::LogicalResult writeAttribute(mlir::Attribute attribute,
                                     mlir::DialectBytecodeWriter &writer) const override;
  mlir::LogicalResult writeType(mlir::Type type,
                                mlir::DialectBytecodeWriter &writer) const override;
  void writeVersion(mlir::DialectBytecodeWriter &writer) const override;
};

} // namespace kiln
