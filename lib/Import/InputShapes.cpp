// Shapes and their bounds, as people type them.

#include "dialects/ts/Limits.h"
#include "lib/Import/ImportOptions.h"

#include "llvm/ADT/StringExtras.h"

using llvm::createStringError;
using llvm::Expected;
using llvm::StringRef;

namespace kiln {
namespace {

/// Bounds both the terms of a size and the depth of its brackets.
constexpr size_t kMostOperators = 16;
constexpr double kLargestCoefficient = 0x1p48;

bool isIdentifier(StringRef text) {
  return !text.empty() && !llvm::isDigit(text.front()) &&
         llvm::all_of(text, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

bool isFormula(StringRef text) { return text.size() > 1 && text.find_first_of("+*") != text.npos; }

/// An `x` separates sizes only where it cannot be part of a name: `1x3xHxW`, but not `max_len`.
llvm::SmallVector<StringRef> splitSizes(StringRef text) {
  llvm::SmallVector<StringRef> sizes;
  if (text.contains(',')) {
    text.consume_back(",");
    text.split(sizes, ',');
  } else if (text.contains("×")) {
    text.split(sizes, "×");
  } else if (!isFormula(text) && (llvm::isDigit(text.front()) || text.contains(" x "))) {
    text.split(sizes, text.contains(" x ") ? " x " : text.contains('x') ? "x" : "X");
  } else {
    sizes.push_back(text);
  }
  return sizes;
}

Expected<Size> parseWord(StringRef text) {
  if (int64_t value = 0; !text.getAsInteger(10, value) && value >= 0)
    return Size(value);
  if (text == "-1" || text == "?" || text == "*" || text == "None")
    return createStringError(
        "give a size chosen at run time a name, such as 'batch', in place of '" + text + "'");
  if (!isIdentifier(text))
    return createStringError("'" + text + "' is neither a size nor a name such as 'batch'");
  if (parseDType(text) && text.find_first_of("0123456789") != StringRef::npos)
    return createStringError("'" + text +
                             "' is a dtype where the shape belongs; a 0-dim input is " +
                             "written NAME::" + text);
  auto [before, after] = text.rsplit('x');
  if (!before.empty() && !after.empty() && llvm::all_of(after, llvm::isDigit) &&
      !before.ends_with("ma") && !before.ends_with("id"))
    return createStringError("'" + text + "' could be one name or several sizes; use commas");
  return Size::symbol(text);
}

/// Where `symbol` first stands outside brackets.
size_t findOutside(StringRef text, char symbol) {
  int depth = 0;
  for (auto [at, character] : llvm::enumerate(text)) {
    if (character == symbol && depth == 0)
      return at;
    depth += character == '(' ? 1 : character == ')' ? -1 : 0;
  }
  return StringRef::npos;
}

bool isBracketed(StringRef text) {
  return text.size() > 1 && text.consume_front("(") && findOutside(text, ')') == text.size() - 1;
}

Expected<Size> parseFormula(StringRef text) {
  text = text.trim();
  if (isBracketed(text))
    return parseFormula(text.drop_front().drop_back());
  size_t plus = findOutside(text, '+');
  size_t at = plus == StringRef::npos ? findOutside(text, '*') : plus;
  if (at == StringRef::npos)
    return text.empty() ? createStringError("a + or * needs a size on each side") : parseWord(text);

  Size left, right;
  if (llvm::Error error = parseFormula(text.take_front(at)).moveInto(left))
    return error;
  if (llvm::Error error = parseFormula(text.drop_front(at + 1)).moveInto(right))
    return error;
  // With each name at 1, a size is the sum of its coefficients, which must not wrap.
  auto a = static_cast<double>(left.estimate(1)), b = static_cast<double>(right.estimate(1));
  if ((at == plus ? a + b : a * b) > kLargestCoefficient)
    return createStringError("'" + text + "' is above the limit of 2^48 elements");
  return at == plus ? left + right : left * right;
}

Expected<Size> parseSize(StringRef text) {
  if (!isFormula(text))
    return parseWord(text);
  if (text.count('+') + text.count('*') + text.count('(') > kMostOperators)
    return createStringError("a size is above the limit of " + llvm::Twine(kMostOperators) +
                             " operators and brackets");
  return parseFormula(text);
}

} // namespace

Expected<Shape> parseShape(StringRef text) {
  text = text.trim();
  if (text.starts_with("torch.Size(") && text.ends_with(")"))
    text = text.drop_front(StringRef("torch.Size(").size()).drop_back();
  if ((text.starts_with("[") && text.ends_with("]")) || isBracketed(text))
    text = text.drop_front().drop_back().trim();

  Shape shape;
  if (text.empty())
    return shape;
  if (isFormula(text) && text.find_first_not_of("0123456789* ") == StringRef::npos)
    return createStringError("'" + text + "' could be one size or several; use commas");
  for (StringRef word : splitSizes(text)) {
    Expected<Size> size = parseSize(word.trim());
    if (!size)
      return size.takeError();
    shape.push_back(std::move(*size));
  }
  if (std::optional<std::string> limit = ts::limitExceededBy(shape))
    return createStringError("the shape is above the limit of " + *limit);
  return shape;
}

Expected<std::pair<std::string, SizeBounds>> parseSizeBounds(StringRef text) {
  auto [name, range] = text.split('=');
  auto [low, high] = range.split("..");
  auto read = [](StringRef end, int64_t &value) {
    return end.trim().empty() || (!end.trim().getAsInteger(10, value) && value >= 0);
  };
  SizeBounds bounds;
  if (!isIdentifier(name.trim()) || !range.contains("..") || !read(low, bounds.min) ||
      !read(high, bounds.max))
    return createStringError("expected NAME=MIN..MAX, as in seq=1..512");
  if (bounds.min > bounds.max)
    return createStringError("the minimum is above the maximum");
  return std::pair(name.trim().str(), bounds);
}

} // namespace kiln
