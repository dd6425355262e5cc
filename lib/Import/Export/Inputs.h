// The signature of an exported program, as the user's options rename and narrow it.
#pragma once

#include "lib/Import/Export/Program.h"
#include "lib/Import/ImportOptions.h"
#include "lib/Import/ModuleBuilder.h"

namespace kiln::pt2 {

struct Signature {
  /// In the file's order.
  std::vector<BoundInput> inputs;
  /// For each input of the program: its name in the graph, or the value that it is fixed as.
  std::vector<Argument> values;
  std::map<std::string, SizeBounds> bounds;
};

/// Warnings go to `context`.
Signature bindInputs(const Program &program, const ImportOptions &options,
                     mlir::MLIRContext &context);

/// A fixed argument, as Python would read it.
std::string spellConstant(const Argument &value);

} // namespace kiln::pt2
