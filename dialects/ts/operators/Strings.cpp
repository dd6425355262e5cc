// Python's strings, which are worked out at compile time.

#include "dialects/ts/operators/Families.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;
using std::string;

namespace kiln::ts {
namespace {

/// Positions and letter cases agree between bytes and characters only for ASCII.
const string &ascii(const string &text) {
  if (!llvm::isASCII(text))
    unsupported("a string that is not ASCII");
  return text;
}

/// The part of `text` that a method with these arguments searches.
StringRef searched(const string &text, int64_t start, int64_t end) {
  if (start != 0 || end != -1)
    unsupported("searching part of a string");
  return text;
}

std::vector<string> split(const string &text, const std::optional<string> &separator,
                          int64_t most) {
  if (separator == "")
    reject("the separator is empty");
  if (!separator && most >= 0)
    unsupported("a limited split at white space");
  llvm::SmallVector<StringRef> parts;
  if (separator)
    StringRef(text).split(parts, *separator, static_cast<int>(std::max<int64_t>(most, -1)));
  else
    llvm::SplitString(text, parts);
  return {parts.begin(), parts.end()};
}

std::vector<string> characters(const string &text) {
  std::vector<string> result;
  for (char character : ascii(text))
    result.emplace_back(1, character);
  return result;
}

} // namespace

void defineStrings(OperatorTable &table) {
  table.define("len.str", [](string text) {
    return llvm::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  });
  table.define("list", characters);
  table.define("__getitem__.str", [](string text, Size index) {
    return call<Datum>("__getitem__.t", characters(text), index);
  });
  table.define("slice.str", [](string text, Datum start, Datum end, Datum step) {
    return llvm::join(call<std::vector<string>>("slice.t", characters(text), start, end, step), "");
  });
  table.define("lower", [](string text) { return StringRef(ascii(text)).lower(); });
  table.define("upper", [](string text) { return StringRef(ascii(text)).upper(); });
  table.define("strip", [](string text, string any) { return StringRef(text).trim(any).str(); });
  table.define("lstrip", [](string text, string any) { return StringRef(text).ltrim(any).str(); });
  table.define("rstrip", [](string text, string any) { return StringRef(text).rtrim(any).str(); });
  table.define("startswith", [](string text, string part, int64_t start, int64_t end) {
    return searched(text, start, end).starts_with(part);
  });
  table.define("endswith", [](string text, string part, int64_t start, int64_t end) {
    return searched(text, start, end).ends_with(part);
  });
  table.define("find", [](string text, string part, int64_t start, int64_t end) {
    return static_cast<int64_t>(searched(ascii(text), start, end).find(part));
  });
  table.define("split.str", split);
  table.define("join", [](string separator, std::vector<string> parts) {
    return llvm::join(parts, separator);
  });
  table.define("replace", [](string text, string old, string replacement, int64_t most) {
    if (old.empty())
      unsupported("replacing the empty string");
    return llvm::join(split(text, old, most), replacement);
  });
  table.define("lt.str", [](string a, string b) { return a < b; });
  table.define("le.str", [](string a, string b) { return a <= b; });
  table.define("gt.str", [](string a, string b) { return a > b; });
  table.define("ge.str", [](string a, string b) { return a >= b; });
  table.define("Int.str", [](string text) {
    int64_t value = 0;
    if (StringRef(text).trim().getAsInteger(10, value))
      unsupported("reading '" + text + "' as an int");
    return value;
  });
}

} // namespace kiln::ts
