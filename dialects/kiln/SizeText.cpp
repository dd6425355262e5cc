// Sizes as text, such as `2*batch*seq + div(h + 1, 2) - 1`.

#include "dialects/kiln/Size.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace kiln {
namespace {

class Parser {
public:
  explicit Parser(llvm::StringRef text) : rest(text) {}

  std::optional<Size> parseAll() {
    Size size = parseSum();
    return failed || !rest.ltrim().empty() ? std::nullopt : std::optional(size);
  }

private:
  static constexpr int kMaxDepth = 200;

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

  Size parseFactor() {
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
  int depth = 0;
  bool failed = false;
};

void print(std::string &text, const Size::Term &term) {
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
    text += llvm::StringRef(times).str() + factor->text;
}

} // namespace

std::optional<Size> Size::parse(llvm::StringRef text) { return Parser(text).parseAll(); }

std::string Size::str() const {
  std::string text;
  for (const Term &term : terms)
    print(text, term);
  if (offset != 0 || terms.empty())
    print(text, {offset, {}});
  return text;
}

std::string toString(llvm::ArrayRef<Size> sizes) {
  auto texts = llvm::map_range(sizes, [](const Size &size) { return size.str(); });
  return "[" + llvm::join(texts, ", ") + "]";
}

} // namespace kiln
