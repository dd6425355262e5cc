#include "lib/Runtime/Artifact/SizeExpression.h"

#include <charconv>

namespace kiln::runtime {

/// Takes from `text` all up to and including the next `separator`, and returns what came before it.
static std::string_view takeUntil(std::string_view &text, std::string_view separator) {
  std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + separator.size()));
  return first;
}

static std::optional<int64_t> valueOf(std::string_view word, const manifest::MethodT &method,
                                      std::span<const int64_t> values) {
  for (size_t i = 0; i < method.sizes.size(); ++i)
    if (method.sizes[i]->name == word)
      return values[i];
  int64_t number = 0;
  auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end() || number < 0)
    return std::nullopt;
  return number;
}

bool isComputed(const manifest::DimT &dim) {
  return dim.expression.find_first_of("+*") != std::string::npos;
}

std::optional<int64_t> evaluateSize(const manifest::DimT &dim, const manifest::MethodT &method,
                                    std::span<const int64_t> values) {
  if (dim.expression.empty())
    return dim.size;
  int64_t sum = 0;
  for (std::string_view terms = dim.expression; !terms.empty();) {
    int64_t product = 1;
    std::string_view factors = takeUntil(terms, " + ");
    do {
      std::optional<int64_t> factor = valueOf(takeUntil(factors, "*"), method, values);
      if (!factor || __builtin_mul_overflow(product, *factor, &product))
        return std::nullopt;
    } while (!factors.empty());
    if (__builtin_add_overflow(sum, product, &sum))
      return std::nullopt;
  }
  return sum;
}

} // namespace kiln::runtime
