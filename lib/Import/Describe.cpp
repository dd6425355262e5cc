#include "lib/Import/Describe.h"

#include "dialects/ts/Ops.h"
#include "dialects/ts/QuantizedTensors.h"
#include "lib/Import/Schema.h"
#include "lib/Import/Translator.h"
#include "lib/Support/CommandLine.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using c10::TypeKind;

namespace kiln {
namespace {

void suggestFlags(const c10::TypePtr &type, const std::string &path, raw_ostream &out) {
  auto input = [&](StringRef rest) { out << " --input " << shellWord(path + rest.str()); };
  switch (type->kind()) {
  case TypeKind::TensorType:
  case TypeKind::AnyType:
    return input(":SHAPE:DTYPE");
  case TypeKind::IntType:
    return input("::i64");
  case TypeKind::FloatType:
  case TypeKind::NumberType:
    return input("::f64");
  case TypeKind::BoolType:
    return input("::bool");
  case TypeKind::NoneType:
    return;
  case TypeKind::OptionalType:
    return suggestFlags(type->containedType(0), path, out);
  case TypeKind::DictType:
    return suggestFlags(type->containedType(1), path + ".KEY", out);
  case TypeKind::TupleType:
    for (auto [i, item] : llvm::enumerate(type->containedTypes()))
      suggestFlags(item, path + "." + itemName(type->expectRef<c10::TupleType>(), i), out);
    return;
  case TypeKind::ListType:
    if (StringRef(type->str()).contains("Tensor"))
      return suggestFlags(type->containedType(0), path + ".0", out);
    [[fallthrough]];
  default:
    out << " --const " << shellWord(path + "=VALUE");
  }
}

bool canBeSpelt(const InputSpec &input) {
  return input.name.find_first_of(":=") == std::string::npos;
}

std::string flagValue(const InputSpec &input) {
  auto sizes = llvm::map_range(input.shape, [](const Size &size) { return size.str(); });
  return input.name + ":" + llvm::join(sizes, ",") + ":" + nameOf(*input.dtype).str();
}

void listUnsupported(const TorchModel &model, const std::string &name, Location location,
                     llvm::function_ref<bool(StringRef)> isSupported, raw_ostream &out) {
  BoundMethod method{name, &model.method(name)};
  method.arguments.resize(parametersOf(*method.function).size(), {Argument::Kind::Unknown});
  Translation translation = translate(model, method, location);
  translation.module->walk(ts::followQuantizedTensors);

  llvm::MapVector<StringRef, SmallVector<Location>> uses;
  translation.module->walk([&](ts::OperatorOp op) {
    if (!isSupported(op.getCallee()))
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

} // namespace

void describe(const TorchModel &model, FileLineColLoc file,
              llvm::function_ref<bool(StringRef)> isSupported, raw_ostream &out) {
  StringRef path = file.getFilename();
  if (model.methodNames().empty())
    out << "the model has no methods\n";
  for (const std::string &name : model.methodNames()) {
    torch::jit::Function &function = model.method(name);
    out << "method " << signatureOf(function) << " -> "
        << function.getSchema().returns()[0].type()->annotation_str() << "\n";
    std::vector<InputSpec> recorded = recordedInputs(model, name);
    for (const InputSpec &input : recorded)
      out << "  recorded input " << input.name << ": " << toString(input.shape) << " "
          << nameOf(*input.dtype) << "\n";
    listUnsupported(model, name, file, isSupported, out);

    out << "  compile it with:\n    kiln-compile " << shellWord(path);
    if (name != "forward")
      out << " --method " << shellWord(name);
    // What is recorded needs no flags, so they are left out if one cannot be spelt.
    if (llvm::all_of(recorded, canBeSpelt))
      for (const InputSpec &input : recorded)
        out << " --input " << shellWord(flagValue(input));
    for (const c10::Argument &parameter : parametersOf(function))
      if (recorded.empty() && !parameter.default_value())
        suggestFlags(parameter.type(), parameter.name(), out);
    out << " -o " << shellWord((llvm::sys::path::stem(path) + ".kiln").str()) << "\n";
  }
}

} // namespace kiln
