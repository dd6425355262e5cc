#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

void defineInternalForms(OperatorTable &table);

} // namespace kiln::ts
