// What the user says about a model's signature, and the flags that say it.
#pragma once

#include "dialects/kiln/DType.h"
#include "dialects/kiln/Size.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// One `--input`.
struct InputSpec {
  std::string name;
  /// The argument or item that it binds, such as `batch.ids`. Empty to bind by position.
  std::string path;
  Shape shape;
  std::optional<DType> dtype;
};

struct MethodOptions {
  std::string name = "forward";
  std::vector<InputSpec> inputs;
  /// From an argument's name to its value as typed.
  std::map<std::string, std::string> constants;
};

/// Both ends are included.
struct SizeBounds {
  int64_t min = 0;
  int64_t max = INT64_MAX;
};

struct ImportOptions {
  /// Empty stands for `forward` with no `--input`.
  std::vector<MethodOptions> methods;
  /// A tensor file that types the methods that have no `inputs`.
  std::string exampleInputs;
  /// `f32` if unset.
  std::optional<DType> defaultDType;
  std::map<std::string, SizeBounds> bounds;
};

/// Reads `NAME[=PATH]:SHAPE[:DTYPE]`.
llvm::Expected<InputSpec> parseInputSpec(llvm::StringRef text);
/// Reads `1,128`, `batch,seq`, `1x3x224x224` or `[1, 3]`.
llvm::Expected<Shape> parseShape(llvm::StringRef text);
/// Reads `NAME=MIN..MAX`. Either end may be left out.
llvm::Expected<std::pair<std::string, SizeBounds>> parseSizeBounds(llvm::StringRef text);

/// Registers the import flags for as long as it lives. Make one before parsing the command line.
class ImportFlags {
public:
  explicit ImportFlags(llvm::cl::OptionCategory &category);

  /// What the parsed command line says. An error is bad usage.
  llvm::Expected<ImportOptions> read() const;

private:
  llvm::Error readMethods(ImportOptions &options) const;

  llvm::cl::list<std::string> inputs;
  llvm::cl::opt<std::string> exampleInputs;
  llvm::cl::list<std::string> constants;
  llvm::cl::list<std::string> methods;
  llvm::cl::opt<std::string> defaultDType;
  llvm::cl::list<std::string> dims;
};

} // namespace kiln
