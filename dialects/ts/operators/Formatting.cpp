// Python's `str`, `format` and `%`.

#include "dialects/ts/expansion/Complex.h"
#include "dialects/ts/operators/Composites.h"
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
  text.characters.reserve(listLength(text.characters.size() + renumbered.size()));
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
  if ((datum.is(Kind::Tuple) && !isComplex(datum)) ||
      (datum.is(Kind::List) && datum.cell()->contents.is(Kind::Tuple)))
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

} // namespace

void defineFormatting(OperatorTable &table) {
  table.define("format", format);
  table.define("str", [](Datum value) { return format("{}", {{value}}); });
  table.define("add.str", [](Datum a, Datum b) { return format("{}{}", {{a, b}}); });
  table.define("percentFormat", percentFormat);
}

} // namespace kiln::ts
