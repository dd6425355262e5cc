#include "dialects/ts/operators/Families.h"

#include "dialects/ts/Support.h"

namespace kiln::ts {

OperatorTable &OperatorTable::get() {
  static OperatorTable shared = [] {
    OperatorTable table;
    defineActivations(table);
    defineArithmetic(table);
    defineContainers(table);
    defineConversions(table);
    defineConvolutions(table);
    defineFactories(table);
    defineIndexing(table);
    defineLogic(table);
    defineMatmuls(table);
    defineNormalizations(table);
    defineNumbers(table);
    definePooling(table);
    defineQueries(table);
    defineRearrangements(table);
    defineReductions(table);
    defineStatements(table);
    defineViews(table);
    return table;
  }();
  return shared;
}

bool isSupported(llvm::StringRef operatorName) {
  return OperatorTable::get().lookup(operatorName).has_value();
}

} // namespace kiln::ts
