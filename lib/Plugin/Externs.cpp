#include "lib/Plugin/Externs.h"

#include "dialects/ts/operators/Externs.h"
#include "kiln/plugin.h"
#include "lib/Plugin/Annotations.h"
#include "lib/Plugin/Schema.h"
#include "lib/Support/CommandLine.h"

#include "llvm/Support/Regex.h"

using llvm::StringRef;

namespace kiln {
namespace {

using ts::Datum;
using ts::Tensor;

llvm::StringMap<ExternOperator> operators;
runtime::KernelSource supplied;

/// How an argument reaches the kernel.
struct Parameter {
  explicit Parameter(const Schema::Formal &formal) {
    StringRef type = formal.type();
    StringRef item = type.take_while(llvm::isAlpha);
    if (item == "int" || item == "SymInt")
      number = DType::I64;
    else if (item == "float" || item == "bool")
      number = item == "float" ? DType::F64 : DType::Bool;
    else if (item != "Tensor" && type.rtrim('?') != "Scalar")
      throw std::invalid_argument("a kernel takes tensors, numbers and lists of either, and not '" +
                                  formal.declaration.str() + "'");
    isList = type.contains('[');
  }

  void append(const Datum &given, std::vector<Tensor> &inputs) const {
    auto argument = ts::as<Datum>(given);
    if (!isList || argument.is(Datum::Kind::None)) {
      inputs.push_back(tensorOf(argument));
      return;
    }
    std::vector<Tensor> items;
    for (const Datum &item : argument.items())
      items.push_back(tensorOf(ts::as<Datum>(item)));
    if (!number) {
      llvm::append_range(inputs, items);
      return;
    }
    auto rows = llvm::map_to_vector(items, [](const Tensor &x) { return x.reshape({1}).value(); });
    inputs.emplace_back(rows.empty() ? tensorOf(Datum()).value() : ts::graph().concat(rows, 0));
  }

  Tensor tensorOf(const Datum &item) const {
    if (item.is(Datum::Kind::None))
      return ts::graph().constant(0, {Size(0)}, number.value_or(DType::F32));
    if (!number && !item.isNumber())
      return item.tensor();
    ts::Scalar value = item.isNumber() ? item.scalar() : ts::Scalar::item(item.tensor());
    if (value.isFloat() && number && !isFloat(*number))
      ts::unsupported("a float, where --extern declares an int or a bool");
    return value.to(number.value_or(value.dtype()));
  }

  /// Unset for a tensor, and for a number that may be of any kind.
  std::optional<DType> number;
  bool isList;
};

size_t positionOfTensor(const Schema &schema, StringRef name) {
  std::vector<std::string> tensors;
  for (auto [position, formal] : llvm::enumerate(schema.arguments)) {
    if (formal.type() != "Tensor")
      continue;
    if (formal.name() == name)
      return position;
    tensors.push_back(formal.name().str());
  }
  throw std::invalid_argument("it has no Tensor argument '" + name.str() + "'" +
                              didYouMean(name, tensors));
}

/// One name serves for all the results.
std::vector<size_t> readLike(const Schema &schema, StringRef names) {
  auto isTensor = [](const Schema::Formal &result) { return result.type() == "Tensor"; };
  if (schema.results.empty() || !llvm::all_of(schema.results, isTensor))
    throw std::invalid_argument("a kernel's operator returns a Tensor, or a tuple of them");
  std::vector<size_t> like;
  for (StringRef name : llvm::split(names, ','))
    like.push_back(positionOfTensor(schema, name.trim()));
  if (like.size() != 1 && like.size() != schema.results.size())
    throw std::invalid_argument("`like` needs one argument, or one for each result");
  like.resize(schema.results.size(), like.front());
  return like;
}

void declare(StringRef declaration) {
  static const llvm::Regex kForm("^[[:space:]]*([^(]*\\(.*\\)[[:space:]]*->[^=]*)=[[:space:]]*"
                                 "([^[:space:]]+)[[:space:]]+like[[:space:]](.*)$",
                                 llvm::Regex::IgnoreCase);
  llvm::SmallVector<StringRef> parts;
  if (!kForm.match(declaration, &parts))
    throw std::invalid_argument("expected SCHEMA = SYMBOL like ARG, such as "
                                "'demo::twice(Tensor x) -> Tensor = demo_twice like x'");
  // An exported graph prints the overload that has no name so.
  static const llvm::Regex kDefaultOverload("^([^(]*)\\.default *\\(");
  std::string text = kDefaultOverload.sub("\\1(", parts[1].trim());
  StringRef symbol = parts[2];
  if (!ExternOp::isValidSymbol(symbol))
    throw std::invalid_argument("'" + symbol.str() + "' is not the name of a C function");
  if (Annotations annotations = annotationsOf(text); !annotations.writer.writes.empty() ||
                                                     annotations.changesContainer ||
                                                     annotations.returnsAlias)
    throw std::invalid_argument("a kernel may neither write to its arguments nor return them");
  Schema schema(text);
  auto parameters = llvm::to_vector_of<Parameter>(schema.arguments);
  ExternOperator added{symbol.str(), readLike(schema, parts[3])};
  operators[Schema::nameIn(text)] = added;

  addOperator(text, ts::Promotion::None, [parameters, added](const ts::Rest &arguments) {
    if (arguments.size() != parameters.size())
      ts::unsupported(llvm::Twine(arguments.size()) + " arguments, where --extern declares " +
                      llvm::Twine(parameters.size()));
    std::vector<Tensor> inputs, like;
    for (auto [parameter, argument] : llvm::zip_equal(parameters, arguments))
      parameter.append(argument, inputs);
    for (size_t position : added.like)
      like.push_back(ts::as<Tensor>(arguments[position]));
    std::vector<Tensor> results = ts::callKernel(added.symbol, inputs, like);
    return results.size() == 1 ? Datum(results.front())
                               : Datum::tuple({results.begin(), results.end()});
  });
}

} // namespace

llvm::Error addExternOperator(StringRef declaration) {
  try {
    declare(declaration);
  } catch (const std::invalid_argument &error) {
    return llvm::createStringError("--extern '" + declaration.trim() + "': " + error.what());
  }
  return llvm::Error::success();
}

const ExternOperator *findExternOperator(StringRef name) {
  auto found = operators.find(name);
  return found == operators.end() ? nullptr : &found->second;
}

llvm::Error supplyKernels(llvm::ArrayRef<std::string> libraries) {
  try {
    supplied = runtime::openKernelLibraries(libraries);
  } catch (const std::exception &error) {
    return llvm::createStringError(error.what());
  }
  return llvm::Error::success();
}

const runtime::KernelSource &suppliedKernels() { return supplied; }

} // namespace kiln
