// Reads the graph of a torch.export file, and its parts.
#pragma once

#include "lib/Import/Export/Json.h"
#include "lib/Import/Export/Program.h"

namespace kiln::pt2 {

Graph readGraph(Json graph);
Argument readArgument(Json argument);
TensorType readTensorType(Json meta);
/// A size, or for one that is not fixed its value in the example.
std::optional<int64_t> readExampleSize(Json size);

} // namespace kiln::pt2
