#pragma once

#include "lib/Import/Export/Program.h"

namespace kiln::pt2 {

/// Starts the graph with nodes that check what the file assumes of its inputs: the ranges of their
/// sizes, the relations between those, and the guards. One that cannot be read is an error.
/// Adds the guards that equate two sizes to `equalSizes`, and gives each assumption in words.
std::vector<std::string> addAssumptions(Program &program);

} // namespace kiln::pt2
