#include "dialects/kiln/Diagnostics.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/MLIRContext.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;

namespace kiln {
namespace {

void printLine(llvm::raw_ostream &stream, const Diagnostic &diagnostic, bool withLocation) {
  auto line = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (line && withLocation) {
    stream << line.getFilename().getValue() << ":";
    if (line.getLine())
      stream << line.getLine() << ":" << line.getColumn() << ":";
    stream << " ";
  }
  switch (diagnostic.getSeverity()) {
  case DiagnosticSeverity::Error:
    llvm::WithColor::error(stream);
    break;
  case DiagnosticSeverity::Warning:
    llvm::WithColor::warning(stream);
    break;
  default:
    llvm::WithColor::note(stream);
  }
  stream << diagnostic << "\n";
}

} // namespace

StringRef modulePathOf(Location location) {
  auto name = location->findInstanceOf<NameLoc>();
  return name ? name.getName().getValue() : "";
}

std::string describePlace(Location location) {
  SmallVector<std::string> parts;
  if (StringRef path = modulePathOf(location); !path.empty())
    parts.push_back("in " + path.str());
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    parts.push_back(
        ("at " + llvm::sys::path::filename(line.getFilename()) + ":" + Twine(line.getLine()))
            .str());
  return parts.empty() ? "" : " (" + llvm::join(parts, ", ") + ")";
}

DiagnosticPrinter::DiagnosticPrinter(MLIRContext *context, llvm::raw_ostream &stream)
    : ScopedDiagnosticHandler(context) {
  context->printOpOnDiagnostic(false);
  setHandler([&stream](Diagnostic &diagnostic) {
    printLine(stream, diagnostic, true);
    if (StringRef path = modulePathOf(diagnostic.getLocation()); !path.empty())
      llvm::WithColor::note(stream) << "in " << path << "\n";
    for (const Diagnostic &note : diagnostic.getNotes())
      printLine(stream, note, note.getLocation() != diagnostic.getLocation());
    return success();
  });
}

} // namespace kiln
