// How the evaluator calls an added operator that writes to its arguments.

#include "passes/frontend/inference/Evaluator.h"

using namespace mlir;

namespace kiln::ts {

Datum Evaluator::callWriter(const Writer &writer, ArrayRef<Datum> arguments) {
  Datums values = unpack(call(writer.functionalName, arguments), writer.valueCount);
  for (const Writer::Write &write : writer.writes) {
    if (write.argument >= arguments.size())
      unsupported("a call with fewer arguments than its schema");
    Datum target = narrow(arguments[write.argument]);
    Datum value = std::exchange(values[write.value], target);
    if (!write.isList) {
      call("kiln::update_", {target, value});
    } else if (!target.is(Datum::Kind::None) && !target.is(Datum::Kind::Unknown)) {
      Datum tensors = target.isContainer() ? narrow(target.cell()->contents) : target;
      if (!tensors.is(Datum::Kind::Tuple))
        unsupported("a write to the tensors of a list that is known only at run time");
      for (auto [tensor, item] : llvm::zip(tensors.parts(), unpack(value, tensors.parts().size())))
        call("kiln::update_", {tensor, item});
    }
  }
  values.resize(writer.resultCount);
  return values.size() == 1 ? values.front() : Datum::tuple(std::move(values));
}

} // namespace kiln::ts
