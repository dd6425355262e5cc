#include "dialects/kiln/Diagnostics.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/Operation.h"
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

bool holdsLine(OpaqueLoc location) {
  return location.getUnderlyingTypeID() == TypeID::get<FileLineColRange>();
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

Location withLineOfIR(Location location, FileLineColLoc line) {
  return OpaqueLoc::get(reinterpret_cast<uintptr_t>(line.getAsOpaquePointer()),
                        TypeID::get<FileLineColRange>(), location);
}

void noteLineOfIR(Diagnostic &diagnostic) {
  auto tagged = diagnostic.getLocation()->findInstanceOf<OpaqueLoc>();
  if (!tagged || !holdsLine(tagged) || diagnostic.getSeverity() != DiagnosticSeverity::Error)
    return;
  const auto *line = reinterpret_cast<const void *>(tagged.getUnderlyingLocation());
  diagnostic.attachNote(Location::getFromOpaquePointer(line)) << "from this line of the IR";
}

void forgetLinesOfIR(Operation *root) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](OpaqueLoc location) -> Attribute {
    return holdsLine(location) ? LocationAttr(location.getFallbackLocation()) : location;
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/false, /*replaceLocs=*/true);
}

DiagnosticPrinter::DiagnosticPrinter(MLIRContext *context, llvm::raw_ostream &stream)
    : ScopedDiagnosticHandler(context) {
  context->printOpOnDiagnostic(false);
  setHandler([&stream](Diagnostic &diagnostic) {
    noteLineOfIR(diagnostic);
    printLine(stream, diagnostic, true);
    if (StringRef path = modulePathOf(diagnostic.getLocation()); !path.empty())
      llvm::WithColor::note(stream) << "in " << path << "\n";
    for (const Diagnostic &note : diagnostic.getNotes())
      printLine(stream, note, note.getLocation() != diagnostic.getLocation());
    return success();
  });
}

} // namespace kiln
