// The parts of the quantised family that have files of their own.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

void defineQuantizedEmbeddings(OperatorTable &table);

} // namespace kiln::ts
