#include "dialects/ts/operators/Families.h"

#include "dialects/ts/Support.h"
#include "dialects/ts/expansion/Writers.h"
#include "dialects/ts/gradients/Autograd.h"
#include "dialects/ts/operators/Externs.h"
#include "dialects/ts/operators/InternalForms.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::ts {

void defineCopies(OperatorTable &table, llvm::StringRef views) {
  for (llvm::StringRef view : llvm::split(views, ' ')) {
    llvm::StringRef overload = view.substr(view.find('.'));
    table.defineDense(
        (view.drop_back(overload.size()) + "_copy" + overload).str(),
        [name = view.str()](Rest arguments) { return callOperator(name, arguments); });
  }
}

void defineInDouble(OperatorTable &table, llvm::StringRef names,
                    Tensor (*function)(const Tensor &)) {
  table.define(names, Promotion::Float,
               [function](Operand x) { return function(x.to(DType::F64)).to(x.dtype()); });
}

OperatorTable &OperatorTable::get() {
  static OperatorTable shared = [] {
    OperatorTable table;
    defineActivations(table);
    defineArithmetic(table);
    defineAssertions(table);
    defineAutograd(table);
    defineBackward(table);
    defineBessel(table);
    defineContainers(table);
    defineConversions(table);
    defineConvolutions(table);
    defineCounting(table);
    defineDecomposedQuantization(table);
    defineDiagonals(table);
    defineDifferences(table);
    defineEinsum(table);
    defineEmbeddings(table);
    defineExterns(table);
    defineFactories(table);
    defineFormatting(table);
    defineFourier(table);
    defineGathers(table);
    defineGridSampling(table);
    defineIndexing(table);
    defineInternalForms(table);
    defineInterpolation(table);
    defineJoins(table);
    defineLinearAlgebra(table);
    defineLogic(table);
    defineLosses(table);
    defineMathematics(table);
    defineMatmuls(table);
    defineMobile(table);
    defineNormalizations(table);
    defineNorms(table);
    defineNumbers(table);
    definePadding(table);
    definePooling(table);
    definePrims(table);
    defineQuantization(table);
    defineQueries(table);
    defineRandom(table);
    defineRearrangements(table);
    defineRecurrent(table);
    defineReductions(table);
    defineRows(table);
    defineSorting(table);
    defineSpecialFunctions(table);
    defineSplits(table);
    defineStatements(table);
    defineStatistics(table);
    defineStrings(table);
    defineViews(table);
    defineVision(table);
    // It extends some of the queries.
    defineAttention(table);
    // It extends all the views.
    defineComplex(table);
    return table;
  }();
  return shared;
}

bool isSupported(llvm::StringRef operatorName) {
  return OperatorTable::get().lookup(operatorName) || writers().contains(operatorName);
}

} // namespace kiln::ts
