// A file names its arguments and leaves defaults out, so a call needs its operator's schema.
#pragma once

#include "lib/Import/Export/Program.h"
#include "lib/Plugin/Schema.h"

namespace kiln::pt2 {

/// Of an operator that PyTorch or a plugin defines.
std::optional<Schema> findSchema(llvm::StringRef callee);

/// What `node` passes for each of the schema's arguments.
std::vector<Argument> argumentsOf(const Node &node, const Schema &schema);

/// For an overload that writes to one `out=` tensor, the overload that returns a new one instead.
std::optional<llvm::StringRef> calleeWithoutOut(llvm::StringRef callee, const Schema &schema);

} // namespace kiln::pt2
