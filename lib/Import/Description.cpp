#include "lib/Import/Description.h"

#include "dialects/ts/Ops.h"
#include "dialects/ts/QuantizedTensors.h"
#include "dialects/ts/Support.h"
#include "lib/Support/CommandLine.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace kiln {

void listUnsupportedOperators(ModuleOp module, raw_ostream &out) {
  module.walk(ts::followQuantizedTensors);
  llvm::MapVector<StringRef, SmallVector<Location>> uses;
  module.walk([&](ts::OperatorOp op) {
    if (!ts::isSupported(op.getCallee()))
      uses[op.getCallee()].push_back(op.getLoc());
  });
  out << "  unsupported operators:"
      << (uses.empty() ? " none\n" : " (an error only in a branch that can run)\n");
  for (const auto &[callee, places] : uses) {
    out << "    " << callee << " (" << places.size() << (places.size() == 1 ? " use)" : " uses)");
    if (auto line = places.front()->findInstanceOf<FileLineColLoc>(); line && line.getLine())
      out << " at " << line.getFilename().getValue() << ":" << line.getLine();
    out << "\n";
  }
}

void suggestCommand(StringRef path, StringRef flags, raw_ostream &out) {
  out << "  compile it with:\n    kiln-compile " << shellWord(path) << flags << " -o "
      << shellWord((llvm::sys::path::stem(path) + ".kiln").str()) << "\n";
}

} // namespace kiln
