#include "lib/Plugin/Annotations.h"

#include "llvm/Support/Regex.h"

using llvm::StringRef;

namespace kiln {
namespace {

/// Takes a list such as `(a, b(c, d))` from the front of `text`, and returns its items.
llvm::SmallVector<StringRef> takeList(StringRef &text) {
  llvm::SmallVector<StringRef> items;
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
      // Neither the `*` before keyword arguments nor a default value says anything.
      StringRef item = text.slice(std::exchange(start, at + 1), at).split('=').first.trim();
      if (!item.empty() && item != "*")
        items.push_back(item);
    }
  }
  text = text.substr(at).trim();
  return items;
}

/// An argument or a result.
struct Formal {
  explicit Formal(StringRef text) {
    static const llvm::Regex kAnnotatedTensor(R"(^Tensor[ ?]*(\(([^)]*)\)|!)(.*)$)");
    llvm::SmallVector<StringRef> parts;
    bool isTensor = kAnnotatedTensor.match(text, &parts);
    writesTensors = isTensor && parts[1].contains('!');
    changesContainer = (isTensor ? parts[3] : text).contains('!');
    aliasSet = isTensor ? parts[2].split('!').first.trim() : "";
    isAnnotated = text.contains('(');
    isList = text.contains('[');
  }

  StringRef aliasSet;
  bool writesTensors, changesContainer, isAnnotated, isList;
};

} // namespace

Annotations annotationsOf(StringRef schema) {
  StringRef rest = schema.substr(schema.find('('));
  auto arguments = llvm::to_vector_of<Formal>(takeList(rest));
  rest = rest.substr(rest.find('>') + 1).trim();
  auto results =
      llvm::to_vector_of<Formal>(rest.starts_with('(') ? takeList(rest) : llvm::SmallVector{rest});

  Annotations found;
  ts::Writer &writer = found.writer;
  writer.resultCount = writer.valueCount = results.size();
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    found.changesContainer |= argument.changesContainer;
    if (!argument.writesTensors)
      continue;
    auto *same = llvm::find_if(results, [&](const Formal &result) {
      return result.writesTensors && result.aliasSet == argument.aliasSet &&
             result.isList == argument.isList;
    });
    size_t value = same == results.end() ? writer.valueCount++ : same - results.begin();
    writer.writes.push_back({index, value, argument.isList});
    if (same != results.end())
      same->writesTensors = same->isAnnotated = false;
  }
  found.returnsAlias = llvm::any_of(results, [](const Formal &each) { return each.isAnnotated; });
  return found;
}

} // namespace kiln
