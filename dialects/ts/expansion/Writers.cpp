#include "dialects/ts/expansion/Writers.h"

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// A value that no write changes, even where it is one of the arguments.
Datum copyOf(const Datum &value) {
  if (value.is(Kind::Tensor))
    return value.tensor();
  if (!value.is(Kind::List) && !value.is(Kind::Tuple))
    return value;
  std::vector<Datum> items;
  for (const Datum &item : value.items())
    items.push_back(copyOf(as<Datum>(item)));
  return value.is(Kind::List) ? Datum::list(std::move(items)) : Datum::tuple(std::move(items));
}

Datum valuesIn(const Datum &returned, size_t count) {
  bool isSeveral = count > 1 && (returned.is(Kind::Tuple) || returned.is(Kind::List));
  std::vector<Datum> values = isSeveral ? returned.items() : std::vector{returned};
  if (values.size() != count)
    unsupported("a definition that does not return " + llvm::Twine(count) +
                " values: the results, and then each other argument that is written to");
  if (Expansion::current().aliasing == Aliasing::View)
    unsupported("a view that writes to its argument");
  return copyOf(Datum::tuple(std::move(values)));
}

} // namespace

llvm::StringMap<Writer> &writers() {
  static llvm::StringMap<Writer> byName;
  return byName;
}

Operator &defineWriter(llvm::StringRef name, Writer writer, Promotion promotion,
                       Definition definition) {
  definition.run = [run = std::move(definition.run), count = writer.valueCount](auto &arguments) {
    return valuesIn(run(arguments), count);
  };
  writer.functionalName = (name + ".new_values").str();
  const Writer &entry = writers()[name] = std::move(writer);
  return OperatorTable::get().define(entry.functionalName, promotion, std::move(definition));
}

} // namespace kiln::ts
