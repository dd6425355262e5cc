#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

void defineActivations(OperatorTable &table);
void defineArithmetic(OperatorTable &table);
void defineContainers(OperatorTable &table);
void defineConversions(OperatorTable &table);
void defineConvolutions(OperatorTable &table);
void defineFactories(OperatorTable &table);
void defineIndexing(OperatorTable &table);
void defineLogic(OperatorTable &table);
void defineMatmuls(OperatorTable &table);
void defineNormalizations(OperatorTable &table);
void defineNumbers(OperatorTable &table);
void definePooling(OperatorTable &table);
void defineQueries(OperatorTable &table);
void defineRearrangements(OperatorTable &table);
void defineReductions(OperatorTable &table);
void defineStatements(OperatorTable &table);
void defineViews(OperatorTable &table);

} // namespace kiln::ts
