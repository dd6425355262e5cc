// Reads the parts of a torch.export file that are text or pickles. The first byte chooses which.
#include "lib/Import/Error.h"
#include "lib/Import/Export/Assumptions.h"
#include "lib/Import/Export/Expression.h"
#include "lib/Import/Export/HigherOrder.h"
#include "lib/Import/Export/Pickle.h"
#include "lib/Import/Export/ProgramReader.h"

#include <functional>

using namespace kiln::pt2;

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  llvm::StringRef text(data, size);
  try {
    if (text.starts_with("{")) {
      Program program = readProgram({parseJson(text, "the input"), "the input"});
      addAssumptions(program);
      forEachNode(program.graph, [](const Node &node, const Graph &) { HigherOrder::of(node); });
    } else if (text.starts_with("\x80")) {
      readPickledTensors(text, std::identity());
    } else {
      toString(parseExpression(text), std::mem_fn(&Expression::name));
    }
  } catch (const kiln::ImportError &) {
    return 0;
  }
  return 0;
}
