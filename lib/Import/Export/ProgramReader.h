#pragma once

#include "lib/Import/Export/Json.h"
#include "lib/Import/Export/Program.h"

namespace kiln::pt2 {

/// Reads the document that torch.export writes. A schema that is too new is an error.
Program readProgram(Json document);

} // namespace kiln::pt2
