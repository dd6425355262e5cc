#include "lib/Import/Export/Inputs.h"

#include "dialects/kiln/Symbols.h"
#include "dialects/ts/Limits.h"
#include "lib/Import/Error.h"
#include "lib/Import/Export/Expression.h"
#include "lib/Support/CommandLine.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <charconv>

using llvm::StringRef;
using llvm::Twine;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;

constexpr llvm::StringLiteral kSeeDescribe = "\nnote: 'kiln-import MODEL --describe' lists them";

std::string spell(const SizeBounds &bounds) {
  return std::to_string(bounds.min) + ".." +
         (bounds.max == INT64_MAX ? "" : std::to_string(bounds.max));
}

bool isSpelt(const Argument &value, StringRef text) {
  if (double number = 0; value.kind == Kind::Float)
    return !text.getAsDouble(number) && number == value.real;
  if (value.kind == Kind::String)
    return text == value.text || text.trim("'\"") == value.text;
  return text.equals_insensitive(spellConstant(value));
}

class Binder {
public:
  Binder(const Program &program, const ImportOptions &options, mlir::MLIRContext &context)
      : program(program), options(options), context(context) {}

  Signature bind() {
    for (const MethodOptions &method : options.methods)
      if (method.name != "forward")
        throw ImportError("an exported program has only the method 'forward', not '" + method.name +
                          "'");
    MethodOptions method = options.methods.empty() ? MethodOptions() : options.methods.front();
    fixConstants(method.constants);
    for (auto [input, value] : llvm::zip_equal(program.inputs, signature.values))
      if (value.isName())
        declare(input);
    joinEqualSizes();
    match(method.inputs);
    takeGivenSizes();
    nameOtherSizes();
    checkShapes();
    bound();
    return signature;
  }

private:
  void fixConstants(std::map<std::string, std::string> constants) {
    for (const Input &input : program.inputs) {
      Argument &value = signature.values.emplace_back(input.value);
      auto given = constants.extract(input.path);
      if (!given)
        continue;
      StringRef text = StringRef(given.mapped()).trim();
      if (int64_t number = 0; value.kind == Kind::SymInt && !text.getAsInteger(10, number))
        value = Argument::ofInt(number);
      else if (value.isName())
        throw ImportError("--const " + input.path + ": only an int can be fixed, as an int");
      else if (!isSpelt(value, text))
        throw ImportError("--const " + input.path + ": the export fixed it as " +
                          spellConstant(value) + ", so it cannot be " + text);
    }
    if (!constants.empty())
      throw ImportError("--const " + constants.begin()->first + ": the program has no such input" +
                        kSeeDescribe);
  }

  void declare(const Input &input) {
    BoundInput &bound = signature.inputs.emplace_back(BoundInput{input.path, input.path});
    std::vector<Expression> &sizes = recorded.emplace_back();
    if (input.value.kind != Kind::Tensor) {
      std::tie(bound.dtype, bound.scalarKind) =
          input.value.kind == Kind::SymInt    ? std::pair(DType::I64, StringRef("int"))
          : input.value.kind == Kind::SymBool ? std::pair(DType::Bool, StringRef("bool"))
                                              : std::pair(DType::F64, StringRef("float"));
      return;
    }
    const TensorType &type = program.graph.typeOf(input.value);
    if (!type.dtype)
      throw ImportError("no support for input '" + input.path + "', a " + type.description +
                        "Tensor" + (type.partDType ? kComplexInputAdvice.str() : ""));
    bound.dtype = *type.dtype;
    for (const std::string &size : type.sizes)
      sizes.push_back(parseExpression(size));
  }

  /// Sizes with one name give tensors one type, which makes for better code.
  void joinEqualSizes() {
    llvm::EquivalenceClasses<StringRef> equal;
    llvm::StringSet<> names;
    auto symbolAt = [&](const std::pair<std::string, int64_t> &place) -> StringRef {
      const TensorType &type = program.graph.typeOf({Kind::Tensor, place.first});
      if (std::cmp_greater_equal(static_cast<uint64_t>(place.second), type.sizes.size()))
        throwDamaged("it relates a size that '" + place.first + "' does not have");
      Expression size = parseExpression(type.sizes[place.second]);
      return size.kind == Expression::Kind::Symbol ? names.insert(size.name).first->getKey() : "";
    };
    for (const auto &[first, second] : program.equalSizes)
      if (!symbolAt(first).empty() && !symbolAt(second).empty())
        equal.unionSets(symbolAt(first), symbolAt(second));
    llvm::StringMap<std::string> firstNames;
    for (std::vector<Expression> &sizes : recorded)
      for (Expression &size : sizes)
        if (size.kind == Expression::Kind::Symbol && equal.contains(size.name))
          size.name =
              firstNames.try_emplace(equal.getLeaderValue(size.name), size.name).first->second;
  }

  /// By path or by name; and else in order, if that leaves no input out.
  void match(llvm::ArrayRef<InputSpec> specs) {
    given.resize(signature.inputs.size());
    std::vector<std::string> paths;
    for (const BoundInput &input : signature.inputs)
      paths.push_back(input.path);
    std::vector<const InputSpec *> unplaced;
    for (const InputSpec &spec : specs) {
      size_t index = llvm::find(paths, spec.path.empty() ? spec.name : spec.path) - paths.begin();
      if (index < paths.size() && given[index])
        throw ImportError("two inputs are given for '" + paths[index] + "'");
      if (index < paths.size())
        given[index] = spec;
      else if (spec.path.empty())
        unplaced.push_back(&spec);
      else
        throw ImportError("--input " + spec.name + ": the program has no input '" + spec.path +
                          "'" + didYouMean(spec.path, paths) + kSeeDescribe);
    }
    if (!unplaced.empty() && std::ssize(unplaced) != llvm::count(given, std::nullopt))
      throw ImportError("cannot tell which input '" + unplaced.front()->name +
                        "' is: the program takes " + llvm::join(paths, ", ") +
                        "; give an --input for each, or write --input " + unplaced.front()->name +
                        "=INPUT:SHAPE");
    for (std::optional<InputSpec> &spec : llvm::reverse(given))
      if (!spec && !unplaced.empty()) {
        spec = *unplaced.back();
        unplaced.pop_back();
      }
  }

  void takeGivenSizes() {
    for (auto [input, spec, sizes] : llvm::zip_equal(signature.inputs, given, recorded)) {
      if (!spec)
        continue;
      input.name = spec->name;
      input.shape = spec->shape;
      if (spec->dtype.value_or(input.dtype) != input.dtype || spec->shape.size() != sizes.size())
        throw ImportError("--input " + input.name + ": '" + input.path + "' was exported as " +
                          nameOf(input.dtype) + " with " + Twine(sizes.size()) +
                          " dimensions, which cannot be changed");
      for (auto [dim, size, own] : llvm::enumerate(input.shape, sizes))
        if (own.kind == Expression::Kind::Int)
          size = keepFixed(input, dim, own.integer);
    }
    for (auto [input, sizes] : llvm::zip_equal(signature.inputs, recorded))
      for (auto [size, own] : llvm::zip(input.shape, sizes)) {
        size = size.substitute([&](StringRef name) {
          return fixed.contains(name) ? std::optional<Size>(fixed.at(name)) : std::nullopt;
        });
        if (own.kind == Expression::Kind::Symbol)
          symbols.try_emplace(own.name, size);
      }
  }

  int64_t keepFixed(const BoundInput &input, size_t dim, int64_t value) {
    const Size &size = input.shape[dim];
    std::string fact = "--input " + input.name + ": the export fixed size " + std::to_string(dim) +
                       " of '" + input.path + "' at " + std::to_string(value);
    std::optional<StringRef> name = size.symbolName();
    if (name ? fixed.try_emplace(*name, value).first->second != value
             : size.constant().value_or(value) != value)
      throw ImportError(fact + ", so it cannot be " + size.str());
    if (!size.isConstant())
      mlir::emitWarning(mlir::UnknownLoc::get(&context))
          << fact << ", so " << size.str() << " can be nothing else; export with dynamic_shapes";
    return value;
  }

  /// As an input's size may be written: a sum or product of numbers and of other inputs' sizes.
  std::optional<Size> polynomialOf(const Expression &size) const {
    constexpr size_t kLongest = 200;
    if (size.kind == Expression::Kind::Int)
      return size.integer;
    if (size.kind == Expression::Kind::Symbol && symbols.contains(size.name))
      return symbols.at(size.name);
    bool isSum = size.name == operatorFor("add");
    if (size.kind != Expression::Kind::Call || !(isSum || size.name == operatorFor("mul")))
      return std::nullopt;
    Size total = isSum ? 0 : 1;
    for (const Expression &operand : size.operands) {
      std::optional<Size> part = polynomialOf(operand);
      if (!part || !llvm::isUInt<31>(part->estimate(1)) || !llvm::isUInt<31>(total.estimate(1)) ||
          total.str().size() > kLongest)
        return std::nullopt;
      total = isSum ? total + *part : total * *part;
    }
    return total;
  }

  /// Any other relation is left to the checks at run time.
  void nameOtherSizes() {
    for (const std::vector<Expression> &sizes : recorded)
      for (const Expression &size : sizes)
        if (size.kind == Expression::Kind::Symbol)
          symbols.try_emplace(size.name, Size::symbol(size.name));
    std::map<std::string, Size> derived;
    for (auto [input, spec, sizes] : llvm::zip_equal(signature.inputs, given, recorded))
      for (size_t dim = 0; !spec && dim < sizes.size(); ++dim) {
        std::string name = "_" + input.path + "_" + std::to_string(dim);
        std::ranges::replace_if(name, std::not_fn(llvm::isAlnum), '_');
        Size own = Size::symbol(StringRef(name).drop_front(llvm::isAlpha(name[1])));
        std::string text = toString(sizes[dim], std::mem_fn(&Expression::name));
        input.shape.push_back(
            polynomialOf(sizes[dim]).value_or(derived.try_emplace(text, own).first->second));
      }
  }

  void checkShapes() const {
    Shape all;
    llvm::StringSet<> names;
    for (const BoundInput &input : signature.inputs) {
      if (!names.insert(input.name).second)
        throw ImportError("two inputs are called '" + input.name + "'; rename one with --input");
      if (std::optional<std::string> limit = ts::limitExceededBy(input.shape))
        throw ImportError("input '" + input.name + "' is above the limit of " + *limit);
      all.append(input.shape);
    }
    if (std::optional<std::string> problem = whyNotInputSizes(all))
      throw ImportError(*problem);
  }

  void bound() {
    std::map<std::string, Range> ranges;
    for (const auto &[text, range] : program.ranges)
      ranges[toString(parseExpression(text), std::mem_fn(&Expression::name))] = range;
    for (auto [input, sizes] : llvm::zip_equal(signature.inputs, recorded))
      for (auto [size, own] : llvm::zip_equal(input.shape, sizes))
        if (std::optional<StringRef> name = size.symbolName()) {
          Range range = ranges[toString(own, std::mem_fn(&Expression::name))];
          SizeBounds &bounds = signature.bounds[name->str()];
          bounds = {std::max(bounds.min, range.min.value_or(0)),
                    std::min(bounds.max, range.max.value_or(INT64_MAX))};
          if (bounds.min > bounds.max)
            throw ImportError("no value of '" + *name + "' is in all the ranges of its sizes");
        }
    for (const auto &[name, wanted] : options.bounds)
      narrow(name, wanted);
  }

  /// An end that is left out stays as it was exported.
  void narrow(const std::string &name, SizeBounds wanted) {
    if (fixed.contains(name) && wanted.min <= fixed.at(name) && fixed.at(name) <= wanted.max)
      return;
    if (!fixed.contains(name) && !signature.bounds.contains(name)) {
      signature.bounds[name] = wanted;
      return;
    }
    SizeBounds exported =
        fixed.contains(name) ? SizeBounds{fixed.at(name), fixed.at(name)} : signature.bounds[name];
    SizeBounds both = {wanted.min == 0 ? exported.min : wanted.min,
                       wanted.max == INT64_MAX ? exported.max : wanted.max};
    if (both.min < exported.min || both.max > exported.max || both.min > both.max)
      throw ImportError("--dim " + name + "=" + spell(wanted) + ": the model was exported for " +
                        spell(exported) + ", which can only be narrowed");
    signature.bounds[name] = both;
  }

  const Program &program;
  const ImportOptions &options;
  mlir::MLIRContext &context;
  Signature signature;
  /// These two go with the signature's inputs.
  std::vector<std::vector<Expression>> recorded;
  std::vector<std::optional<InputSpec>> given;
  /// What the file's symbols are called here.
  llvm::StringMap<Size> symbols;
  /// The user's names for sizes that the export fixed.
  llvm::StringMap<int64_t> fixed;
};

} // namespace

Signature bindInputs(const Program &program, const ImportOptions &options,
                     mlir::MLIRContext &context) {
  return Binder(program, options, context).bind();
}

std::string spellConstant(const Argument &value) {
  if (value.kind == Kind::Bool)
    return value.integer ? "True" : "False";
  if (value.kind == Kind::Int)
    return std::to_string(value.integer);
  if (value.kind == Kind::String)
    return llvm::formatv("{0}", llvm::json::Value(value.text));
  if (value.kind != Kind::Float)
    return "None";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value.real).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

} // namespace kiln::pt2
