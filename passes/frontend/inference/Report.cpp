#include "passes/frontend/inference/Report.h"

#include "dialects/kiln/Diagnostics.h"

#include <dlfcn.h>
#include <filesystem>

using namespace mlir;

namespace kiln::ts {

/// Where a package has a page of the manual, given that this library is in its `lib/kiln`. Without
/// a package, the user has the sources.
static std::string placeOfPage(const char *page) {
  namespace fs = std::filesystem;
  Dl_info self;
  if (!dladdr(reinterpret_cast<void *>(&placeOfPage), &self))
    return page;
  std::error_code missing;
  fs::path installed = fs::canonical(
      fs::path(self.dli_fname).parent_path() / "../../share/doc/kiln" / page, missing);
  return missing ? page : installed.string();
}

void Report::missingOperator(StringRef name, Operation *use) {
  unsupported(name, use);
  errors[name.str()].isMissingOperator = true;
}

void Report::unsupported(const Twine &what, Operation *use) { errors[what.str()].uses.insert(use); }

void Report::emit() const {
  DenseSet<std::pair<Attribute, StringRef>> shown;
  for (const auto &[op, text] : notes)
    if (!hasErrors() && shown.insert({op->getLoc()->findInstanceOf<FileLineColLoc>(), text}).second)
      emitRemark(op->getLoc(), text);

  for (const auto &[what, error] : errors) {
    size_t count = error.uses.size();
    Location first = error.uses.front()->getLoc();
    InFlightDiagnostic diagnostic = emitError(first) << "no support for " << what;
    if (error.isMissingOperator || count > 1)
      diagnostic << " (" << count << (count == 1 ? " use)" : " uses)");
    SetVector<StringRef> paths;
    for (Operation *use : error.uses)
      paths.insert(modulePathOf(use->getLoc()));
    paths.remove_if([&](StringRef path) { return path.empty() || path == modulePathOf(first); });
    if (!paths.empty())
      diagnostic.attachNote(first) << "also in " << llvm::join(paths, ", ");
    if (error.isMissingOperator)
      diagnostic.attachNote(first) << "add an operator (" << placeOfPage("docs/operators.md")
                                   << "), load it with --plugin, or map it with --extern";
  }
}

} // namespace kiln::ts
