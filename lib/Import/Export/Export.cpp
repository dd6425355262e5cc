#include "lib/Import/Export/Export.h"

#include "lib/Import/Description.h"
#include "lib/Import/Error.h"
#include "lib/Import/Export/Assumptions.h"
#include "lib/Import/Export/DTypes.h"
#include "lib/Import/Export/Translator.h"
#include "lib/Import/ModuleOptions.h"

using namespace mlir;

namespace kiln::pt2 {

Export::Export(std::unique_ptr<llvm::MemoryBuffer> file, ImportOptions given, MLIRContext &context)
    : location(FileLineColLoc::get(&context, file->getBufferIdentifier(), 0, 0)),
      archive(readArchive(std::move(file))), assumptions(addAssumptions(archive->program)),
      signature(bindInputs(archive->program, given, context)), options(std::move(given)) {
  if (!archive->program.warning.empty())
    emitWarning(UnknownLoc::get(&context), archive->program.warning);
  options.bounds = signature.bounds;
  if (DType recorded = defaultDTypeOf(archive->program.graph); recorded != DType::F32)
    options.defaultDType = options.defaultDType.value_or(recorded);
}

OwningOpRef<ModuleOp> Export::import() const {
  OwningOpRef<ModuleOp> module = translate(archive, signature, location);
  throwIf(recordOptions(*module, options));
  return module;
}

void Export::describe(raw_ostream &out) const {
  const Program &program = archive->program;
  out << "method forward, exported"
      << (program.torchVersion.empty() ? "" : " by torch " + program.torchVersion)
      << " with schema " << program.schemaVersion << "\n";
  for (const BoundInput &input : signature.inputs)
    out << "  recorded input " << input.name << ": "
        << (input.scalarKind.empty() ? toString(input.shape) + " " + nameOf(input.dtype).str()
                                     : input.scalarKind.str())
        << "\n";
  for (const Input &input : program.inputs)
    if (!input.value.isName())
      out << "  fixed argument " << input.path << ": " << spellConstant(input.value) << "\n";
  for (const std::string &assumption : assumptions)
    out << "  assumes " << assumption << "\n";
  listUnsupportedOperators(*import(), out);
  suggestCommand(location.getFilename(), "", out);
}

} // namespace kiln::pt2
