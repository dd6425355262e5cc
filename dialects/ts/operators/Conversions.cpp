// Copying a tensor, and changing its dtype, device or memory format.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Format = std::optional<MemoryFormat>;

/// Everything runs on one device, so only the dtype can change.
Datum convert(const Tensor &self, std::optional<DType> dtype, bool copy, Format format = {}) {
  bool same = !copy && dtype.value_or(self.dtype()) == self.dtype();
  if (same && format.value_or(MemoryFormat::Preserve) == MemoryFormat::Preserve)
    return Datum::itself(self);
  if (same)
    Expansion::current().aliasing = Aliasing::Unknown;
  return self.to(dtype.value_or(self.dtype()));
}

Tensor copyInto(const Tensor &self, const Tensor &source, Ignored /*nonBlocking*/) {
  return fitTo(source.to(self.dtype()), self.shape());
}

} // namespace

void defineConversions(OperatorTable &table) {
  table
      .define("to.dtype", [](Tensor self, DType dtype, Ignored, bool copy,
                             Format format) { return convert(self, dtype, copy, format); })
      .dense();
  table.define("to.dtype_layout",
               [](Tensor self, Options options, Ignored, bool copy, Format format) {
                 return convert(self, options.dtype, copy, format);
               });
  table.define("to.device", [](Tensor self, Ignored, DType dtype, Ignored, bool copy,
                               Format format) { return convert(self, dtype, copy, format); });
  table.define("to.other", [](Tensor self, Tensor other, Ignored, bool copy, Format format) {
    return convert(self, other.dtype(), copy, format);
  });
  table.define("to.prim_Device", [](Tensor self, Ignored, std::optional<DType> dtype, Ignored,
                                    bool copy) { return convert(self, dtype, copy); });
  table.define("to.prim_dtype", [](Tensor self, std::optional<DType> dtype, Ignored, bool copy) {
    return convert(self, dtype, copy);
  });
  table.define("to.prim_other",
               [](Tensor self, Ignored, bool copy) { return convert(self, std::nullopt, copy); });
  table.define("_to_copy", [](Tensor self, Options options, Ignored, Format format) {
    return convert(self, options.dtype, /*copy=*/true, format);
  });
  table.define("type_as",
               [](Tensor self, Tensor other) { return convert(self, other.dtype(), false); });
  for (auto [name, dtype] : {std::pair{"Byte", DType::U8},
                             {"Char", DType::I8},
                             {"Short", DType::I16},
                             {"Int", DType::I32},
                             {"Long", DType::I64},
                             {"Half", DType::F16},
                             {"Float", DType::F32},
                             {"Double", DType::F64}})
    table.define(std::string("_cast_") + name,
                 [dtype](Tensor self, Ignored) { return convert(self, dtype, false); });
  table.define("cpu cuda conj conj_physical real resolve_{conj,neg} lift_fresh positive",
               [](Datum self) { return self; });

  table
      .define("contiguous",
              [](Tensor self, MemoryFormat format) {
                if (format != MemoryFormat::Contiguous)
                  Expansion::current().aliasing = Aliasing::Unknown;
                return self;
              })
      .aliases(Aliasing::IfContiguous);
  table
      .define("detach alias prim::data",
              [](Datum self) { return self.isNumber() ? self : Datum(self.tensor()); })
      .view();
  table.define("clone", [](Tensor self, Format) { return self; }).dense();
  table.defineDense("lift_fresh_copy", [](Tensor self) { return self; });
  table.define("copy{,.Tensor}", copyInto);
  table.define("copy.{int,float}", [](Tensor self, Scalar value) {
    return value.to(self.dtype()).expand(self.shape());
  });
  table.define("fill.{Tensor,Scalar}", Promotion::Filling, [](Operand self, Operand value) {
    requireRank(value, 0, "the value");
    return value.checked().expand(self.shape());
  });
  // What the importer makes of an `out=` argument, in its in-place form.
  table.define("kiln::assign", [](Tensor out, Tensor value) {
    auto differ = [](const Size &a, const Size &b) { return equal(a, b) == 0; };
    if (out.dtype() != value.dtype() ||
        !llvm::equal(out.shape(), value.shape(), std::not_fn(differ)))
      unsupported("an out= tensor whose shape or dtype is not the result's");
    return value;
  });
  // An added operator's write to an argument, likewise.
  table.define("kiln::update", [](Datum target, Datum value) -> Datum {
    if (target.is(Datum::Kind::None))
      return target;
    if (!target.is(Datum::Kind::Tensor))
      unsupported("a write to a number that a trace recorded as a tensor");
    if (!value.is(Datum::Kind::Tensor))
      unsupported("a definition that returns no new value for an argument that it writes to");
    return value.tensor();
  });
  table.define("zero", [](Tensor self) { return full(self.shape(), 0, self.dtype()); });
}

} // namespace kiln::ts
