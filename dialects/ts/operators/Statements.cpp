// Python's formatting, identity and type tests, and what a program reports.

#include "dialects/ts/operators/Families.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

void append(Text &text, const Datum &given);

void appendSequence(Text &text, const Datum &sequence) {
  text.characters += sequence.is(Kind::List) ? "[" : "(";
  llvm::ListSeparator comma;
  for (const Datum &item : sequence.items()) {
    text.characters += comma;
    append(text, item);
  }
  text.characters += sequence.is(Kind::List) ? "]" : ")";
}

void appendText(Text &text, const Text &more) {
  std::string renumbered = more.characters;
  auto marker = [](size_t index) { return "{" + std::to_string(index) + "}"; };
  for (size_t i : llvm::reverse(llvm::seq(more.values.size())))
    if (size_t at = renumbered.find(marker(i)); at != std::string::npos)
      renumbered.replace(at, marker(i).size(), marker(text.values.size() + i));
  text.characters += renumbered;
  text.values.append(more.values);
  text.exact &= more.exact;
}

/// Appends what `str` gives for a value.
void append(Text &text, const Datum &given) {
  auto datum = as<Datum>(given);
  bool isScalar = datum.is(Kind::Scalar);
  if (datum.is(Kind::Text))
    return appendText(text, datum.text());
  if (datum.is(Kind::Tuple) || (datum.is(Kind::List) && datum.cell()->contents.is(Kind::Tuple)))
    return appendSequence(text, datum);
  if (datum.is(Kind::None))
    return appendText(text, {"None"});
  if (isScalar && datum.scalar().kind() == Scalar::Kind::Int) {
    Size value = datum.scalar().toInt();
    return appendText(text, value.isConstant() ? Text{value.str()} : Text{"{0}", {value}});
  }
  std::optional<double> number = isScalar ? datum.scalar().constant() : std::nullopt;
  if (number && !datum.scalar().isFloat())
    return appendText(text, {*number != 0 ? "True" : "False"});
  std::string shown;
  if (number)
    llvm::raw_string_ostream(shown) << llvm::format("%g", *number);
  appendText(text, {number ? shown : ("<" + datum.describe() + ">").str(), {}, /*exact=*/false});
}

Text format(const std::string &pattern, const Rest &arguments) {
  Text text;
  llvm::StringRef rest = pattern;
  for (const Datum &argument : arguments) {
    if (!rest.contains("{}"))
      break;
    auto [head, tail] = rest.split("{}");
    text.characters += head;
    append(text, argument);
    rest = tail;
  }
  text.characters += rest;
  return text;
}

/// `pattern % arguments`. Only `%s` and `%d` are followed exactly.
Text percentFormat(const std::string &pattern, const Rest &arguments) {
  Text text;
  Datum given = arguments.size() == 1 ? as<Datum>(arguments.front()) : Datum::tuple(arguments);
  llvm::ArrayRef<Datum> remaining = given.is(Kind::Tuple) ? given.parts() : llvm::ArrayRef(given);
  for (llvm::StringRef rest = pattern; !rest.empty();) {
    auto [head, tail] = rest.split('%');
    text.characters += head;
    rest = tail.ltrim("0123456789.+-");
    if (rest.consume_front("%")) {
      text.characters += "%";
    } else if (!rest.empty() && !remaining.empty()) {
      text.exact &= tail.starts_with("s") ||
                    (tail.starts_with("d") && as<Datum>(remaining.front()).describe() == "an int");
      append(text, remaining.consume_front());
      rest = rest.drop_front();
    }
  }
  return text;
}

/// Python's `is`.
Scalar identical(const Datum &a, const Datum &b) {
  if (a.is(Kind::Scalar) && b.is(Kind::Scalar) && a.scalar().kind() == Scalar::Kind::Bool)
    return python::eq(a.scalar(), b.scalar());
  if (a.isContainer() && b.isContainer() && (a.cell()->frozen || b.cell()->frozen))
    unsupported("`is` between containers that are chosen at run time");
  return Scalar::boolean(!a.is(Kind::Scalar) && a.isSameAs(b));
}

/// Splits `A, B[C, D]` at the commas outside brackets.
llvm::SmallVector<llvm::StringRef> typeArguments(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef> types;
  int depth = 0;
  size_t start = 0;
  for (auto [at, character] : llvm::enumerate(list)) {
    depth += character == '[' ? 1 : character == ']' ? -1 : 0;
    if (character == ',' && depth == 0)
      types.push_back(list.slice(std::exchange(start, at + 1), at).trim());
  }
  types.push_back(list.substr(start).trim());
  return types;
}

/// `type` is written as in an annotation, such as `List[int]`.
bool isInstance(const Datum &given, llvm::StringRef type) {
  auto datum = as<Datum>(given);
  auto [name, rest] = type.split('[');
  auto inner = typeArguments(rest.drop_back(rest.empty() ? 0 : 1));
  if (name == "Any" || (name == "Optional" && datum.is(Kind::None)))
    return true;
  if (name == "Optional" || name == "Union")
    return llvm::any_of(inner, [&](llvm::StringRef one) { return isInstance(datum, one); });
  switch (datum.kind()) {
  case Kind::None:
    return name == "NoneType";
  case Kind::Boxed:
  case Kind::Tensor:
    return name == "Tensor";
  case Kind::Text:
    return name == "str";
  case Kind::Scalar:
    return name == datum.describe().split(' ').second ||
           (name == "number" && datum.scalar().kind() != Scalar::Kind::Bool);
  case Kind::Tuple:
    if (name.contains('.'))
      unsupported("isinstance with the class " + name);
    return name == "tuple" || (name == "Tuple" && llvm::equal(datum.parts(), inner, isInstance));
  case Kind::List:
  case Kind::Dict:
    if (name != (datum.is(Kind::List) ? "List" : "Dict"))
      return name == (datum.is(Kind::List) ? "list" : "dict");
    return llvm::all_of(llvm::enumerate(datum.items()), [&](const auto &item) {
      return isInstance(item.value(), inner[item.index() % inner.size()]);
    });
  default:
    unsupported("isinstance of " + datum.describe());
  }
}

} // namespace

void defineStatements(OperatorTable &table) {
  table.define("__is__", identical);
  table.define("__isnot__",
               [](Datum a, Datum b) { return Scalar::boolean(negate(identical(a, b).toBool())); });
  table.define("prim::unchecked_{cast,unwrap_optional}", [](Datum value) { return value; });
  table.define("_unwrap_optional", [](Datum value) {
    if (value.is(Kind::None))
      reject("unwrapping None");
    return value;
  });
  table.define("prim::isinstance", [](Datum value, Rest types) {
    return llvm::any_of(
        types, [&](const Datum &type) { return isInstance(value, as<std::string>(type)); });
  });

  table.define("format", format);
  table.define("str", [](Datum value) { return format("{}", {{value}}); });
  table.define("add.str", [](Datum a, Datum b) { return format("{}{}", {{a, b}}); });
  table.define("percentFormat", percentFormat);

  table.define("prim::RaiseException", [](Datum message, Rest /*className*/) {
    Text text = format("{}", {{message}});
    throw Refusal{Refusal::Kind::Invalid,
                  text.characters.empty() ? "the model raised an exception" : text.characters,
                  text.values};
  });
  table.define("_assert_scalar",
               [](Scalar condition, std::string message) { require(condition.toBool(), message); });
  table.define("prim::Print _print",
               [](Rest) { Expansion::current().note("the compiled model leaves out this print"); });
  table.define("warn", [](Datum message, Rest) {
    Expansion::current().note("the compiled model leaves out this warning: " +
                              format("{}", {{message}}).characters);
  });
}

} // namespace kiln::ts
