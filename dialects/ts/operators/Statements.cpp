// Python's identity and type tests, and what a program reports.

#include "dialects/ts/expansion/Complex.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// Python's `is`. Type inference refuses two tensors for which the answer is in doubt.
Scalar identical(const Datum &a, const Datum &b) {
  if (a.is(Kind::Scalar) && b.is(Kind::Scalar) && a.scalar().kind() == Scalar::Kind::Bool)
    return python::eq(a.scalar(), b.scalar());
  if (a.isContainer() && b.isContainer() && (a.cell()->frozen || b.cell()->frozen))
    unsupported("`is` between containers that are chosen at run time");
  if (isComplex(a) && isComplex(b) && !a.isSameAs(b))
    unsupported("`is` between complex values");
  return Scalar::boolean(!a.is(Kind::Scalar) && a.isSameAs(b));
}

/// Splits `A, B[C, D]` at the commas outside brackets.
llvm::SmallVector<llvm::StringRef> typeArguments(llvm::StringRef list) {
  llvm::SmallVector<llvm::StringRef> types;
  int depth = 0;
  size_t start = 0;
  for (auto [at, character] : llvm::enumerate(list)) {
    depth += character == '[' ? 1 : character == ']' ? -1 : 0;
    if (character == ',' && depth == 0)
      types.push_back(list.slice(std::exchange(start, at + 1), at).trim());
  }
  types.push_back(list.substr(start).trim());
  return types;
}

/// `type` is written as in an annotation, such as `List[int]`.
bool isInstance(const Datum &given, llvm::StringRef type) {
  auto datum = as<Datum>(given);
  auto [name, rest] = type.split('[');
  auto inner = typeArguments(rest.drop_back(rest.empty() ? 0 : 1));
  if (name == "Any" || (name == "Optional" && datum.is(Kind::None)))
    return true;
  if (name == "Optional" || name == "Union")
    return llvm::any_of(inner, [&](llvm::StringRef one) { return isInstance(datum, one); });
  if (isComplex(datum))
    return isComplexTensor(datum) ? name == "Tensor" : name == "complex" || name == "number";
  switch (datum.kind()) {
  case Kind::None:
    return name == "NoneType";
  case Kind::Boxed:
  case Kind::Tensor:
    return name == "Tensor";
  case Kind::Text:
    return name == "str";
  case Kind::Scalar:
    return name == datum.scalar().typeName() ||
           (name == "number" && datum.scalar().kind() != Scalar::Kind::Bool);
  case Kind::Tuple:
    if (name.contains('.'))
      unsupported("isinstance with the class " + name);
    return name == "tuple" || (name == "Tuple" && llvm::equal(datum.parts(), inner, isInstance));
  case Kind::List:
  case Kind::Dict:
    if (name != (datum.is(Kind::List) ? "List" : "Dict"))
      return name == (datum.is(Kind::List) ? "list" : "dict");
    return llvm::all_of(llvm::enumerate(datum.items()), [&](const auto &item) {
      return isInstance(item.value(), inner[item.index() % inner.size()]);
    });
  default:
    unsupported("isinstance of " + datum.describe());
  }
}

} // namespace

void defineStatements(OperatorTable &table) {
  // The importer gives the second names to the tests by which PyTorch's layers choose a quick path.
  table.define("__is__ kiln::is_plainly", identical);
  table.define("__isnot__ kiln::is_not_plainly",
               [](Datum a, Datum b) { return Scalar::boolean(negate(identical(a, b).toBool())); });
  table.define("prim::unchecked_{cast,unwrap_optional}", [](Datum value) { return value; });
  table.define("_unwrap_optional", [](Datum value) {
    if (value.is(Kind::None))
      reject("unwrapping None");
    return value;
  });
  table.define("prim::isinstance", [](Datum value, Rest types) {
    return llvm::any_of(
        types, [&](const Datum &type) { return isInstance(value, as<std::string>(type)); });
  });

  table.define("prim::RaiseException", [](Datum message, Rest /*className*/) {
    Text text = call<Datum>("str", message).text();
    throw Refusal{Refusal::Kind::Invalid,
                  text.characters.empty() ? "the model raised an exception" : text.characters,
                  text.values};
  });
  table.define("prim::Print _print",
               [](Rest) { Expansion::current().note("the compiled model leaves out this print"); });
  table.define("warn", [](Datum message, Rest) {
    Expansion::current().note("the compiled model leaves out this warning: " +
                              call<Datum>("str", message).text().characters);
  });
}

} // namespace kiln::ts
