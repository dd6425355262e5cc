#include "lib/Import/TorchScript/Literals.h"

using c10::IValue;
using c10::TypeKind;
using llvm::StringRef;

namespace kiln {
namespace {

std::optional<IValue> parseInt(StringRef text) {
  int64_t value = 0;
  text.consume_front("+");
  return text.getAsInteger(10, value) ? std::nullopt : std::optional<IValue>(value);
}

std::optional<IValue> parseFloat(StringRef text) {
  double value = 0;
  return !text.empty() && llvm::to_float(text, value) ? std::optional<IValue>(value) : std::nullopt;
}

std::optional<IValue> parseBool(StringRef text) {
  if (text.equals_insensitive("true") || text == "1")
    return IValue(true);
  if (text.equals_insensitive("false") || text == "0")
    return IValue(false);
  return std::nullopt;
}

StringRef unquote(StringRef text) {
  bool isQuoted = text.size() >= 2 && text.front() == text.back() &&
                  (text.front() == '"' || text.front() == '\'');
  return isQuoted ? text.drop_front().drop_back() : text;
}

/// Splits `[a, (b, c), "d,e"]`, or the same without the outer brackets, into its items.
llvm::SmallVector<StringRef> splitItems(StringRef text) {
  if ((text.starts_with("[") && text.ends_with("]")) ||
      (text.starts_with("(") && text.ends_with(")")))
    text = text.drop_front().drop_back();
  llvm::SmallVector<StringRef> items;
  size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (auto [i, c] : llvm::enumerate(text)) {
    if (quote)
      quote = c == quote ? '\0' : quote;
    else if (c == '"' || c == '\'')
      quote = c;
    else if (c == ',' && depth == 0)
      items.push_back(text.slice(std::exchange(start, i + 1), i).trim());
    else
      depth += (c == '[' || c == '(') - (c == ']' || c == ')');
  }
  if (StringRef last = text.substr(start).trim(); !last.empty())
    items.push_back(last);
  return items;
}

std::optional<IValue> parseSequence(StringRef text, const c10::TypePtr &type) {
  llvm::SmallVector<StringRef> words = splitItems(text);
  auto tuple = type->cast<c10::TupleType>();
  if (tuple && words.size() != tuple->elements().size())
    return std::nullopt;
  std::vector<IValue> items;
  for (auto [i, word] : llvm::enumerate(words)) {
    std::optional<IValue> item = parseLiteral(word, type->containedType(tuple ? i : 0));
    if (!item)
      return std::nullopt;
    items.push_back(*item);
  }
  if (tuple)
    return IValue(c10::ivalue::Tuple::createNamed(items, tuple));
  c10::impl::GenericList list(type->containedType(0));
  for (const IValue &item : items)
    list.push_back(item);
  return IValue(list);
}

/// The first reading that fits a type that admits several.
std::optional<IValue> parseAlternatives(StringRef text, const c10::TypePtr &type) {
  const std::array<c10::TypePtr, 5> scalars = {c10::NoneType::get(), c10::IntType::get(),
                                               c10::FloatType::get(), c10::BoolType::get(),
                                               c10::StringType::get()};
  for (const c10::TypePtr &scalar : scalars)
    if (scalar->isSubtypeOf(*type))
      if (std::optional<IValue> value = parseLiteral(text, scalar))
        return value;
  for (const c10::TypePtr &alternative : type->containedTypes())
    if (std::optional<IValue> value = parseLiteral(text, alternative))
      return value;
  return std::nullopt;
}

} // namespace

std::optional<IValue> parseLiteral(StringRef text, const c10::TypePtr &type) {
  switch (type->kind()) {
  case TypeKind::NoneType:
    return text.trim().equals_insensitive("none") ? std::optional(IValue()) : std::nullopt;
  case TypeKind::IntType:
    return parseInt(text.trim());
  case TypeKind::FloatType:
    return parseFloat(text.trim());
  case TypeKind::BoolType:
    return parseBool(text.trim());
  case TypeKind::StringType:
    return IValue(unquote(text).str());
  case TypeKind::DeviceObjType:
    return IValue(c10::Device(c10::kCPU));
  case TypeKind::ListType:
  case TypeKind::TupleType:
    return parseSequence(text.trim(), type);
  case TypeKind::OptionalType:
  case TypeKind::UnionType:
  case TypeKind::NumberType:
  case TypeKind::AnyType:
    return parseAlternatives(text, type);
  default:
    return std::nullopt;
  }
}

} // namespace kiln
