#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

void defineActivations(OperatorTable &table);
void defineArithmetic(OperatorTable &table);
void defineAssertions(OperatorTable &table);
void defineAttention(OperatorTable &table);
void defineBackward(OperatorTable &table);
void defineBessel(OperatorTable &table);
void defineComplex(OperatorTable &table);
void defineContainers(OperatorTable &table);
void defineConversions(OperatorTable &table);
void defineConvolutions(OperatorTable &table);
void defineCounting(OperatorTable &table);
void defineDecomposedQuantization(OperatorTable &table);
void defineDiagonals(OperatorTable &table);
void defineDifferences(OperatorTable &table);
void defineEinsum(OperatorTable &table);
void defineEmbeddings(OperatorTable &table);
void defineFactories(OperatorTable &table);
void defineFormatting(OperatorTable &table);
void defineFourier(OperatorTable &table);
void defineGathers(OperatorTable &table);
void defineGridSampling(OperatorTable &table);
void defineIndexing(OperatorTable &table);
void defineInterpolation(OperatorTable &table);
void defineJoins(OperatorTable &table);
void defineLinearAlgebra(OperatorTable &table);
void defineLogic(OperatorTable &table);
void defineLosses(OperatorTable &table);
void defineMathematics(OperatorTable &table);
void defineMatmuls(OperatorTable &table);
void defineMobile(OperatorTable &table);
void defineNormalizations(OperatorTable &table);
void defineNorms(OperatorTable &table);
void defineNumbers(OperatorTable &table);
void definePadding(OperatorTable &table);
void definePooling(OperatorTable &table);
void definePrims(OperatorTable &table);
void defineQuantization(OperatorTable &table);
void defineQueries(OperatorTable &table);
void defineRandom(OperatorTable &table);
void defineRearrangements(OperatorTable &table);
void defineRecurrent(OperatorTable &table);
void defineReductions(OperatorTable &table);
void defineRows(OperatorTable &table);
void defineSorting(OperatorTable &table);
void defineSpecialFunctions(OperatorTable &table);
void defineSplits(OperatorTable &table);
void defineStatements(OperatorTable &table);
void defineStatistics(OperatorTable &table);
void defineStrings(OperatorTable &table);
void defineViews(OperatorTable &table);
void defineVision(OperatorTable &table);

/// Defines the `_copy` form of each view in a list that is separated by spaces.
void defineCopies(OperatorTable &table, llvm::StringRef views);
/// Defines an elementwise function that is computed in `f64`, whatever its operand's dtype.
void defineInDouble(OperatorTable &table, llvm::StringRef names,
                    Tensor (*function)(const Tensor &));

} // namespace kiln::ts
