// A file names its arguments and leaves defaults out, so a call needs its operator's schema.
#pragma once

#include "lib/Import/Export/Program.h"
#include "lib/Plugin/Schema.h"

namespace kiln::pt2 {

/// Of an operator that PyTorch or a plugin defines.
std::optional<Schema> findSchema(llvm::StringRef callee);

/// What `node` passes for each of the schema's arguments.
std::vector<Argument> argumentsOf(const Node &node, const Schema &schema);

/// For an overload that writes its results to `out=` tensors, the one that returns new ones
/// instead. A factory's is the overload itself, whose definition takes the dtype from that tensor.
std::optional<llvm::StringRef> calleeWithoutOut(llvm::StringRef callee, const Schema &schema);

} // namespace kiln::pt2
