// Prints every name in the operator table, for docs/operators.md.

#include "dialects/ts/expansion/Operator.h"

int main() {
  for (llvm::StringRef name : kiln::ts::OperatorTable::get().names())
    llvm::outs() << name << "\n";
}
