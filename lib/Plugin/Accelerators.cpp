#include "lib/Plugin/Accelerators.h"

#include "dialects/kiln/Ops.h"

using namespace mlir;

namespace kiln {
namespace {

std::vector<Accelerator> added;

} // namespace

void addAccelerator(Accelerator accelerator) {
  auto refuse = [&](const char *why) {
    throw std::invalid_argument("its accelerator '" + accelerator.symbol + "' " + why);
  };
  if (!ExternOp::isValidSymbol(accelerator.symbol))
    refuse("needs the name of a C function as its symbol");
  if (!accelerator.takes || !accelerator.compile)
    refuse("needs both `takes` and `compile`");
  if (std::ranges::count(added, accelerator.symbol, &Accelerator::symbol))
    refuse("has the symbol of another");
  added.push_back(std::move(accelerator));
}

ArrayRef<Accelerator> accelerators() { return added; }

LogicalResult askAccelerator(const Accelerator &accelerator, Operation *about,
                             function_ref<void()> work) {
  bool hasError = false;
  ScopedDiagnosticHandler watcher(about->getContext(), [&](Diagnostic &diagnostic) {
    hasError |= diagnostic.getSeverity() == DiagnosticSeverity::Error;
    return failure();
  });
  try {
    work();
  } catch (const std::exception &error) {
    return emitError(about->getLoc())
           << "the accelerator '" << accelerator.symbol << "' threw: " << std::string(error.what());
  }
  return failure(hasError);
}

} // namespace kiln
