// The files that `defineComplex` is made of.
#pragma once

#include "dialects/ts/expansion/Complex.h"

namespace kiln::ts {

void defineComplexArithmetic(OperatorTable &table);
void defineComplexLinearMaps(OperatorTable &table);

} // namespace kiln::ts
