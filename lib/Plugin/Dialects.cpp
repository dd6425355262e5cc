#include "lib/Plugin/Dialects.h"

#include "kiln/plugin.h"

using namespace mlir;

namespace kiln {

static DialectRegistry &addedDialects() {
  static DialectRegistry dialects;
  return dialects;
}

void addDialects(const DialectRegistry &dialects) {
  for (StringRef name : dialects.getDialectNames())
    if (llvm::is_contained<StringRef>({"func", "ts", "kiln", "exec", "cpu", "cuda"}, name))
      throw std::invalid_argument("its dialect '" + name.str() + "' has the name of Kiln's own");
  dialects.appendTo(addedDialects());
}

bool isOfAddedDialect(Operation *op) {
  StringRef name = op->getName().getDialectNamespace();
  // Every registry has the builtin dialect.
  return name != "builtin" && llvm::is_contained(addedDialects().getDialectNames(), name);
}

void registerAddedDialects(DialectRegistry &registry) {
  addedDialects().appendTo(registry);
  registry.addExtension(+[](MLIRContext *context, KilnDialect *) {
    for (StringRef name : addedDialects().getDialectNames())
      context->getOrLoadDialect(name);
  });
}

} // namespace kiln
