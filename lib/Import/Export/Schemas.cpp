#include "lib/Import/Export/Schemas.h"

#include "lib/Import/Error.h"
#include "lib/Import/VisionSchemas.h"
#include "lib/Plugin/Plugins.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;

/// The build takes these from the headers of its LibTorch.
constexpr const char *kAten[] = {
#include "lib/Import/AtenSchemas.inc"
};

/// Those that PyTorch defines in Python. Only the arguments matter.
const std::vector<std::string> &otherSchemas() {
  static const std::vector<std::string> kSchemas = [] {
    std::vector<std::string> all(std::begin(kVisionSchemas), std::end(kVisionSchemas));
    auto add = [&](const llvm::Twine &name, const llvm::Twine &arguments) {
      all.push_back(("quantized_decomposed::" + name + "(Tensor input, " + arguments + ")").str());
    };
    const char *limits = "int quant_min, int quant_max, ScalarType dtype";
    for (auto [name, more] :
         {std::pair{StringRef("quantize"), ""}, {"dequantize", ", ScalarType? out_dtype=None"}}) {
      for (const char *overload : {"", ".tensor", ".tensor2"})
        add(name + "_per_tensor" + overload,
            StringRef("Scalar scale, Scalar zero_point, ") + limits + more);
      add(name + "_per_channel",
          StringRef("Tensor scales, Tensor? zero_points, int axis, ") + limits + more);
    }
    for (const char *name : {"choose_qparams.tensor", "choose_qparams_symmetric.tensor"})
      add(name, "int quant_min, int quant_max, float eps, ScalarType dtype");
    return all;
  }();
  return kSchemas;
}

const std::map<StringRef, StringRef> &schemasByName() {
  static const auto kByName = [] {
    std::map<StringRef, StringRef> byName;
    for (StringRef text : kAten)
      byName[Schema::nameIn(text)] = text;
    for (StringRef text : otherSchemas())
      byName[Schema::nameIn(text)] = text;
    return byName;
  }();
  return kByName;
}

Argument readDefault(StringRef text, StringRef type) {
  constexpr std::pair<StringRef, int64_t> kNamed[] = {
      {"Mean", 1}, {"Sum", 2}, {"long", 4}, {"float", 6}, {"contiguous_format", 0}, {"strided", 0}};
  auto [itemType, length] = type.rtrim("?]").split('[');
  if (text == "None")
    return {};
  if (text.consume_front("[")) {
    Argument list{Kind::List};
    for (StringRef item : llvm::split(text.drop_back(), ','))
      if (!item.trim().empty())
        list.items.push_back(readDefault(item.trim(), itemType));
    return list;
  }
  if (uint8_t count = 0; !length.getAsInteger(10, count))
    return {.kind = Kind::List, .items = {count, readDefault(text, itemType)}};
  if (text == "True" || text == "False")
    return {.kind = Kind::Bool, .integer = text == "True"};
  if (text.starts_with('"') || text.starts_with('\''))
    return {Kind::String, text.drop_front().drop_back().str()};
  for (auto [name, number] : kNamed)
    if (text == name)
      return Argument::ofInt(number);
  if (int64_t integer = 0; itemType != "float" && !text.getAsInteger(10, integer))
    return Argument::ofInt(integer);
  if (double real = 0; !text.getAsDouble(real))
    return {.kind = Kind::Float, .real = real};
  throw ImportError("cannot read the default value " + text + " in an operator's schema");
}

} // namespace

std::optional<Schema> findSchema(StringRef callee) {
  for (StringRef added : llvm::reverse(addedSchemas()))
    if (Schema::nameIn(added) == callee)
      return Schema(added);
  auto found = schemasByName().find(callee);
  return found == schemasByName().end() ? std::nullopt : std::optional(Schema(found->second));
}

std::vector<Argument> argumentsOf(const Node &node, const Schema &schema) {
  std::vector<std::optional<Argument>> given(schema.arguments.size());
  for (auto [position, input] : llvm::enumerate(node.inputs)) {
    auto isIt = [&](const Schema::Formal &formal) { return formal.name() == input.first; };
    size_t index = input.first.empty()
                       ? position
                       : llvm::find_if(schema.arguments, isIt) - schema.arguments.begin();
    if (index >= given.size())
      throw ImportError("no support for the argument '" + input.first + "' of " + node.callee);
    given[index] = input.second;
  }
  std::vector<Argument> arguments;
  for (auto [value, formal] : llvm::zip_equal(given, schema.arguments)) {
    if (!value && formal.defaultValue.empty())
      throw ImportError("the file gives " + node.callee + " no '" + formal.name() + "'");
    arguments.push_back(value ? *value : readDefault(formal.defaultValue, formal.type()));
  }
  return arguments;
}

std::optional<StringRef> calleeWithoutOut(StringRef callee, const Schema &schema) {
  llvm::ArrayRef<Schema::Formal> arguments = schema.arguments;
  if (!callee.starts_with("aten::") || schema.results.size() != 1 || arguments.empty() ||
      arguments.back().declaration != "Tensor(a!) out")
    return std::nullopt;
  auto agree = [](const Schema::Formal &a, const Schema::Formal &b) {
    return a.declaration == b.declaration;
  };
  StringRef base = callee.split('.').first;
  for (auto other = schemasByName().lower_bound(base);
       other != schemasByName().end() && other->first.split('.').first == base; ++other)
    if (llvm::equal(Schema(other->second).arguments, arguments.drop_back(), agree))
      return other->first;
  return std::nullopt;
}

} // namespace kiln::pt2
