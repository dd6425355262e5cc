#include "lib/Plugin/Annotations.h"

#include "lib/Plugin/Schema.h"

#include "llvm/Support/Regex.h"

using llvm::StringRef;

namespace kiln {
namespace {

/// An argument or a result.
struct Formal {
  explicit Formal(const Schema::Formal &formal) {
    StringRef text = formal.declaration;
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

Annotations annotationsOf(StringRef text) {
  Schema schema(text);
  auto arguments = llvm::to_vector_of<Formal>(schema.arguments);
  auto results = llvm::to_vector_of<Formal>(schema.results);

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
