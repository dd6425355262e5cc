// How the evaluator turns a call on complex values into calls on real ones.

#include "dialects/ts/expansion/Complex.h"
#include "passes/frontend/inference/Evaluator.h"

using namespace mlir;

namespace kiln::ts {
namespace {

bool involvesComplex(StringRef name, ArrayRef<Datum> arguments) {
  auto dtype = dtypeArguments().find(name);
  return llvm::any_of(arguments, holdsComplex) ||
         (dtype != dtypeArguments().end() && dtype->second < arguments.size() &&
          partDTypeOf(arguments[dtype->second]));
}

/// `given`, where it is settled which of several values it and its items are.
Datum resolved(const Datum &given) {
  auto datum = as<Datum>(given);
  return datum.is(Datum::Kind::List) ? toDatum(as<std::vector<Datum>>(datum)) : datum;
}

} // namespace

std::optional<Datum> Evaluator::callOnComplex(const Callee &callee, StringRef name,
                                              ArrayRef<Datum> given) {
  if (!involvesComplex(callee.functionalName, given))
    return std::nullopt;
  std::string formName = complexFormOf(callee.functionalName);
  std::optional<Callee> form = OperatorTable::get().lookup(formName);
  if (!form || form->inPlace)
    return std::nullopt;
  Aliasing aliasing = form->functional->aliasing();
  bool isView = aliasing != Aliasing::None && aliasing != Aliasing::Unknown;

  return inspect([&]() -> Datum {
    Datums arguments;
    llvm::transform(given, std::back_inserter(arguments), resolved);
    // A view's other arguments, as in `view_as`, give only their sizes.
    for (Datum &other : llvm::drop_begin(arguments))
      if (isView && isComplex(other))
        other = call("aten::real", other);
    if (!involvesComplex(callee.functionalName, arguments))
      return call(name, arguments);
    Datum self = arguments.front();
    if (callee.inPlace) {
      if (isView || !isComplexTensor(self))
        unsupported(isView ? "changing the shape of a complex tensor in place"
                           : "writing complex values to a real tensor");
      Datum value = call(formName, arguments);
      Datum no = Scalar::boolean(0);
      value = call(complexFormOf("copy"), {self, value, no});
      call("aten::copy_", {Datum::itself(pairsOf(self)), Datum::itself(pairsOf(value)), no});
      return self;
    }
    if (isView)
      arguments.front() = Datum::itself(pairsOf(self));
    return call(formName, arguments);
  });
}

} // namespace kiln::ts
