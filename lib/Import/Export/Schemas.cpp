#include "lib/Import/Export/Schemas.h"

#include "dialects/ts/Support.h"
#include "dialects/ts/operators/Externs.h"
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

/// The `prims::` operators, by their arguments.
constexpr std::pair<StringRef, StringRef> kPrims[] = {
    {"abs acos acosh asin asinh atan atanh bessel_i0 bessel_i0e bessel_i1 bessel_i1e bessel_j0 "
     "bessel_j1 bitwise_not cbrt ceil cos cosh digamma erf erf_inv erfc erfcx exp exp2 expm1 floor "
     "frexp isfinite lgamma log log10 log1p log2 ndtri neg reciprocal round rsqrt sign signbit sin "
     "sinh spherical_bessel_j0 sqrt tan tanh trunc",
     "Tensor self"},
    {"add atan2 bitwise_and bitwise_or bitwise_xor div eq fmax fmin fmod gcd ge gt hypot le lt "
     "maximum minimum mul ne nextafter pow remainder shift_left shift_right_arithmetic sub zeta",
     "Tensor self, Tensor other"},
    {"amax amin prod sum", "Tensor inp, int[]? dims, ScalarType? output_dtype=None"},
    {"var", "Tensor inp, int[]? dims, float? correction=1, ScalarType? output_dtype=None"},
    {"item view_of", "Tensor a"},
    {"collapse collapse_view", "Tensor a, int start, int end"},
    {"as_strided_scatter", "Tensor self, Tensor src, int[] size, int[] stride, int storage_offset"},
    {"broadcast_in_dim", "Tensor a, int[] shape, int[] broadcast_dimensions"},
    {"cat", "Tensor[] tensors, int dim"},
    {"clone", "Tensor self, MemoryFormat? memory_format=None"},
    {"convert_element_type", "Tensor a, ScalarType dtype"},
    {"copy_strided", "Tensor a, int[] stride"},
    {"device_put", "Tensor a, Device device, bool non_blocking=False"},
    {"fill", "Tensor self, Scalar value"},
    {"reshape", "Tensor a, int[] shape"},
    {"rev", "Tensor a, int[] dims"},
    {"scalar_tensor", "Scalar s, ScalarType? dtype=None, Device? device=None"},
    {"split_dim", "Tensor a, int dim, int outer_length"},
    {"squeeze", "Tensor a, int[] dimensions"},
    {"transpose", "Tensor a, int[] permutation"},
    {"where", "Tensor pred, Tensor a, Tensor b"},
    {"empty", "int[] shape, ScalarType dtype, Device device, bool requires_grad"},
    {"empty_permuted",
     "int[] shape, int[] physical_layout, ScalarType dtype, Device device, bool requires_grad"},
    {"empty_strided",
     "int[] shape, int[] strides, ScalarType dtype, Device device, bool requires_grad"},
    {"full", "int[] shape, Scalar fill_value, ScalarType dtype, Device device, bool requires_grad"},
    {"full_like",
     "Tensor a, Scalar fill_value, ScalarType dtype, Device device, bool requires_grad"},
    {"iota",
     "int length, int start, int step, ScalarType dtype, Device device, bool requires_grad"},
};

/// Those that PyTorch defines in Python. Only the arguments matter.
const std::vector<std::string> &otherSchemas() {
  static const std::vector<std::string> kSchemas = [] {
    std::vector<std::string> all(std::begin(kVisionSchemas), std::end(kVisionSchemas));
    all.emplace_back(ts::kExternSchema);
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
    for (auto [names, arguments] : kPrims)
      for (StringRef name : llvm::split(names, ' '))
        all.push_back(("prims::" + name + "(" + arguments + ")").str());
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
  size_t count = schema.results.size();
  auto isOut = [](const Schema::Formal &formal) {
    return formal.type().ends_with("!)") && formal.name() != "self";
  };
  if (!callee.starts_with("aten::") || count == 0 || count > arguments.size() ||
      !llvm::all_of(arguments.take_back(count), isOut))
    return std::nullopt;
  auto agree = [](const Schema::Formal &a, const Schema::Formal &b) {
    return a.declaration == b.declaration;
  };
  StringRef base = callee.split('.').first;
  for (auto other = schemasByName().lower_bound(base);
       other != schemasByName().end() && other->first.split('.').first == base; ++other)
    if (llvm::equal(Schema(other->second).arguments, arguments.drop_back(count), agree))
      return other->first;
  return callee.ends_with("out") && ts::isSupported(callee) ? std::optional(callee) : std::nullopt;
}

} // namespace kiln::pt2
