#include "passes/frontend/inference/Layouts.h"

using namespace mlir;

namespace kiln::ts {
namespace {

StringRef baseOf(StringRef callee) {
  callee = callee.split('.').first;
  return callee.consume_front("aten::sym_") || callee.consume_front("aten::") ? callee : "";
}

} // namespace

bool Layouts::answers(StringRef callee) {
  return llvm::is_contained(
      {"stride", "storage_offset", "is_contiguous", "as_strided", "as_strided_copy"},
      baseOf(callee));
}

Value Layouts::analyzed(const Datum &given) {
  Datum datum = evaluator.narrow(given);
  Value tensor = datum.is(Datum::Kind::Tensor) ? datum.tensor().identity() : nullptr;
  return tensor && succeeded(aliases.analyzeUpTo(tensor, entry, module)) ? tensor : nullptr;
}

std::optional<Datum> Layouts::call(StringRef callee, ArrayRef<Datum> arguments) {
  Value tensor = arguments.empty() ? nullptr : analyzed(arguments.front());
  if (!tensor)
    return std::nullopt;
  if (baseOf(callee).starts_with("as_strided"))
    return viewOfStorage(callee, tensor, arguments);
  Strided layout = aliases.layoutOf(tensor);
  Value root = tensor;
  while (Value parent = aliases.parentOf(root))
    root = parent;
  if (!layout.strides || (baseOf(callee) == "storage_offset" && !aliases.ownsItsStorage(root)))
    return std::nullopt;
  std::vector<Datum> known = {toDatum(layout.shape), toDatum(*layout.strides),
                              toDatum(layout.offset)};
  llvm::append_range(known, arguments.drop_front());
  return evaluator.call(("kiln::" + baseOf(callee)).str(), known);
}

// It counts from the start of the storage, which some tensor before it fills.
std::optional<Datum> Layouts::viewOfStorage(StringRef callee, Value tensor,
                                            std::vector<Datum> arguments) {
  Strided own = aliases.layoutOf(tensor);
  if (aliases.spansItsStorage(tensor) || arguments.size() != 4)
    return std::nullopt;
  Value root = tensor;
  while (Value parent = aliases.parentOf(root))
    root = parent;
  bool hasOffset = !evaluator.narrow(arguments[3]).is(Datum::Kind::None);
  if (!aliases.ownsItsStorage(root) || (!hasOffset && !own.strides))
    return std::nullopt;
  // `t_` and the like may have changed the root's shape.
  Value whole = analyzed(Datum::itself(root));
  auto order = whole ? aliases.layoutOf(whole).denseOrder() : std::nullopt;
  if (!order)
    return std::nullopt;
  if (!hasOffset)
    arguments[3] = toDatum(own.offset);
  arguments[0] = evaluator.call("aten::permute", {Datum::itself(whole), toDatum(*order)});
  Value storage = analyzed(arguments[0]);
  if (!storage || !aliases.spansItsStorage(storage))
    return std::nullopt;
  return evaluator.call(callee, arguments);
}

} // namespace kiln::ts
