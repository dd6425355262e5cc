// Sizes as text, such as `2*batch*seq + div(h + 1, 2) - 1`. Named atoms are defined first, as in
// `@1 = max(n - 2, m); @1*@1 + 1`.

#include "dialects/kiln/SizeAtoms.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

namespace kiln {
namespace {

/// An atom with a longer text gets a name.
constexpr size_t kLongestAtom = 200;

class Parser {
public:
  explicit Parser(llvm::StringRef text) : rest(text) {}

  std::optional<Size> parseAll() {
    while (consume("@" + std::to_string(definitions.size() + 1))) {
      expect("=");
      definitions.push_back(enclose(parseSum()));
      expect(";");
      failed |= definitions.size() > kMaxDefinitions;
    }
    Size size = parseSum();
    return failed || !rest.ltrim().empty() ? std::nullopt : std::optional(size);
  }

private:
  static constexpr int kMaxDepth = 200;
  static constexpr size_t kMaxDefinitions = 10'000;

  bool consume(llvm::StringRef token) {
    rest = rest.ltrim();
    return !failed && rest.consume_front(token);
  }

  void expect(llvm::StringRef token) { failed |= !consume(token); }

  Size parseSum() {
    failed |= ++depth > kMaxDepth;
    Size sum = consume("-") ? -parseProduct() : parseProduct();
    while (true) {
      if (consume("+"))
        sum += parseProduct();
      else if (consume("-"))
        sum += -parseProduct();
      else
        break;
    }
    --depth;
    return sum;
  }

  Size parseProduct() {
    Size result = parseFactor();
    while (consume("*"))
      result *= parseFactor();
    return result;
  }

  Size parseName() {
    size_t number = 0;
    failed |= rest.consumeInteger(10, number) || number == 0 || number > definitions.size();
    return failed ? 0 : definitions[number - 1];
  }

  Size parseFactor() {
    if (consume("@"))
      return parseName();
    rest = rest.ltrim();
    if (uint64_t number = 0; !rest.consumeInteger(10, number))
      return number;
    llvm::StringRef name = rest.take_while([](char c) {
      return llvm::isAlnum(c) || llvm::is_contained("_$.", c) || !llvm::isASCII(c);
    });
    rest = rest.drop_front(name.size());
    failed |= name.empty();
    if (!consume("("))
      return Size::symbol(name);

    auto *function = llvm::StringSwitch<Size (*)(const Size &, const Size &)>(name)
                         .Case("div", floorDiv)
                         .Case("mod", mod)
                         .Case("min", min)
                         .Case("max", max)
                         .Case("eq", equal)
                         .Case("lt", less)
                         .Default(nullptr);
    Size a = parseSum();
    expect(",");
    Size b = parseSum();
    expect(")");
    failed |= !function;
    return failed ? 0 : function(a, b);
  }

  llvm::StringRef rest;
  std::vector<Size> definitions;
  int depth = 0;
  bool failed = false;
};

using Spelling = llvm::function_ref<std::string(const Atom &)>;

void print(std::string &text, const Size::Term &term, Spelling spell) {
  bool negative = term.coefficient < 0;
  if (text.empty())
    text = negative ? "-" : "";
  else
    text += negative ? " - " : " + ";
  auto magnitude = static_cast<uint64_t>(term.coefficient);
  magnitude = negative ? -magnitude : magnitude;
  llvm::ListSeparator times("*");
  if (magnitude != 1 || term.factors.empty())
    text += llvm::StringRef(times).str() + std::to_string(magnitude);
  for (const auto &factor : term.factors)
    text += llvm::StringRef(times).str() + spell(*factor);
}

std::string print(const Size &size, Spelling spell) {
  std::string text;
  for (const Size::Term &term : size.variableTerms())
    print(text, term, spell);
  if (size.constantTerm() != 0 || size.isConstant())
    print(text, {size.constantTerm(), {}}, spell);
  return text;
}

std::string printFunction(const Atom &atom, Spelling spell) {
  constexpr const char *kInOrderOfKind[] = {nullptr, "div", "mod", "min", "max", "eq", "lt"};
  std::string first = print(atom.operands[0], spell);
  if (isEnclosure(atom))
    return first;
  return kInOrderOfKind[static_cast<size_t>(atom.kind)] + ("(" + first) + ", " +
         print(atom.operands[1], spell) + ")";
}

std::string textOf(const Atom &atom) { return atom.text; }

/// Spells atoms, and defines each name when it is first needed.
struct Definitions {
  std::string operator()(const Atom &atom) {
    if (!llvm::StringRef(atom.text).contains('@'))
      return atom.text;
    if (!isNamed(atom))
      return printFunction(atom, *this);
    if (auto found = names.find(atom.text); found != names.end())
      return found->second;
    std::string value = printFunction(atom, *this);
    std::string name = "@" + std::to_string(names.size() + 1);
    text += name + " = " + value + "; ";
    return names[atom.text] = name;
  }

  std::string text;
  llvm::StringMap<std::string> names;
};

} // namespace

Atom functionAtom(Atom::Kind kind, const Size &a, const Size &b) {
  Atom atom{kind, "", {a, b}};
  atom.text = printFunction(atom, textOf);
  if (atom.text.size() > kLongestAtom || isEnclosure(atom)) {
    llvm::XXH128_hash_t digest = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(atom.text));
    atom.text = llvm::formatv("@{0:x-16}{1:x-16}", digest.high64, digest.low64);
  }
  return atom;
}

std::string briefText(const Size &size) { return print(size, textOf); }

std::optional<Size> Size::parse(llvm::StringRef text) { return Parser(text).parseAll(); }

std::string Size::str() const {
  Definitions definitions;
  std::string text = print(*this, definitions);
  return definitions.text + text;
}

std::string toString(llvm::ArrayRef<Size> sizes) {
  auto texts = llvm::map_range(sizes, [](const Size &size) { return size.str(); });
  return "[" + llvm::join(texts, ", ") + "]";
}

} // namespace kiln
