#include "lib/Plugin/Schema.h"

using llvm::StringRef;

namespace kiln {
namespace {

/// Takes a list such as `(a, b(c, d))` from the front of `text`, and returns its items.
llvm::SmallVector<Schema::Formal> takeList(StringRef &text) {
  llvm::SmallVector<Schema::Formal> items;
  int depth = 0;
  char quote = 0;
  size_t at = 0;
  for (size_t start = 1; at < text.size() && (at == 0 || depth > 0); ++at) {
    char character = text[at];
    if (quote || character == '"' || character == '\'') {
      at += character == '\\';
      quote = !quote ? character : character == quote ? '\0' : quote;
      continue;
    }
    depth += StringRef("([").contains(character) - StringRef(")]").contains(character);
    if (depth == 0 || (depth == 1 && character == ',')) {
      auto [item, value] = text.slice(std::exchange(start, at + 1), at).split('=');
      if (!item.trim().empty() && item.trim() != "*")
        items.push_back({item.trim(), value.trim()});
    }
  }
  text = text.substr(at).trim();
  return items;
}

} // namespace

Schema::Schema(StringRef text) {
  text = text.substr(text.find('('));
  arguments = takeList(text);
  text = text.substr(text.find('>') + 1).trim();
  results = text.starts_with('(') ? takeList(text) : llvm::SmallVector<Formal>{{text}};
}

} // namespace kiln
