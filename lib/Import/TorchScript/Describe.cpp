#include "lib/Import/TorchScript/Describe.h"

#include "lib/Import/Description.h"
#include "lib/Import/TorchScript/Schema.h"
#include "lib/Import/TorchScript/Translator.h"
#include "lib/Support/CommandLine.h"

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
  case TypeKind::ClassType:
    for (const auto &[name, field] : fieldsOf(type).value_or(Fields()))
      suggestFlags(field, path + "." + name, out);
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
                     raw_ostream &out) {
  BoundMethod method{name, &model.method(name)};
  method.arguments.resize(parametersOf(*method.function).size(), {Argument::Kind::Unknown});
  listUnsupportedOperators(*translate(model, method, location).module, out);
}

} // namespace

void describe(const TorchModel &model, FileLineColLoc file, raw_ostream &out) {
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
    listUnsupported(model, name, file, out);

    std::string text;
    llvm::raw_string_ostream flags(text);
    if (name != "forward")
      flags << " --method " << shellWord(name);
    // What is recorded needs no flags, so they are left out if one cannot be spelt.
    if (llvm::all_of(recorded, canBeSpelt))
      for (const InputSpec &input : recorded)
        flags << " --input " << shellWord(flagValue(input));
    for (const c10::Argument &parameter : parametersOf(function))
      if (recorded.empty() && !parameter.default_value())
        suggestFlags(parameter.type(), parameter.name(), flags);
    suggestCommand(file.getFilename(), text, out);
  }
}

} // namespace kiln
