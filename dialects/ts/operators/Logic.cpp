// Comparisons, bitwise and logical functions, and choosing between values.

#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Bound = std::optional<Operand>;

void defineComparisons(OperatorTable &table) {
  struct Comparison {
    const char *names;
    Tensor (*onTensors)(const Element &, const Element &);
    Scalar (*onNumbers)(const Scalar &, const Scalar &);
  };
  const Comparison comparisons[] = {
      {"eq", eq, python::eq},           {"{ne,not_equal}", ne, python::ne},
      {"{lt,less}", lt, python::lt},    {"{le,less_equal}", le, python::le},
      {"{gt,greater}", gt, python::gt}, {"{ge,greater_equal}", ge, python::ge}};
  for (auto [names, onTensors, onNumbers] : comparisons)
    table
        .define(std::string(names) + ".{Tensor,Scalar}", Promotion::Exact,
                [onTensors](Operand self, Operand other) { return onTensors(self, other); })
        .onNumbers(onNumbers);

  table.define("isnan", [](Tensor x) { return isNan(x); }).dense();
  table.define("isinf", [](Tensor x) {
    return isFloat(x.dtype()) ? eq(abs(x), INFINITY) : full(x.shape(), 0, DType::Bool);
  });
  table.define("isfinite", [](Tensor x) {
    return isFloat(x.dtype()) ? lt(abs(x), INFINITY) : full(x.shape(), 1, DType::Bool);
  });
}

void defineBitwise(OperatorTable &table) {
  const std::pair<const char *, Function> functions[] = {
      {"bitwise_and.{Tensor,Scalar,Scalar_Tensor} __and__.{Tensor,Scalar}", Function::And},
      {"bitwise_or.{Tensor,Scalar,Scalar_Tensor} __or__.{Tensor,Scalar}", Function::Or},
      {"bitwise_xor.{Tensor,Scalar,Scalar_Tensor} __xor__.{Tensor,Scalar}", Function::Xor},
      {"bitwise_left_shift.{Tensor,Tensor_Scalar,Scalar_Tensor} __lshift__.{Tensor,Scalar}",
       Function::Shl},
      {"bitwise_right_shift.{Tensor,Tensor_Scalar,Scalar_Tensor} __rshift__.{Tensor,Scalar}",
       Function::Shr}};
  for (auto [names, function] : functions)
    table.define(names, Promotion::Exact,
                 [function](Operand self, Operand other) { return map(function, self, other); });
  table.define("bitwise_not", Promotion::Exact, [](Operand x) { return ~x; });

  table.define("logical_and", Promotion::Logical, [](Operand a, Operand b) { return a & b; });
  table.define("logical_or", Promotion::Logical, [](Operand a, Operand b) { return a | b; });
  table.define("logical_xor", Promotion::Logical, [](Operand a, Operand b) { return a ^ b; });
  table.define("logical_not", Promotion::Logical, [](Operand x) { return ~x; });
}

Tensor clampTo(const Operand &self, const Bound &low, const Bound &high) {
  if (!low && !high)
    reject("at least one of min and max must be given");
  Tensor result = low ? maximum(self, low->checked()) : Tensor(self);
  return high ? minimum(result, high->checked()) : result;
}

void defineSelections(OperatorTable &table) {
  table.define("maximum max.other", Promotion::Exact,
               [](Operand a, Operand b) { return maximum(a, b); });
  table.define("minimum min.other", Promotion::Exact,
               [](Operand a, Operand b) { return minimum(a, b); });
  table.define("{clamp,clip}{.Tensor,}", Promotion::Exact, clampTo);
  table.define("clamp_min{.Tensor,}", Promotion::Exact,
               [](Operand self, Operand low) { return clampTo(self, low, std::nullopt); });
  table.define("clamp_max{.Tensor,}", Promotion::Exact,
               [](Operand self, Operand high) { return clampTo(self, std::nullopt, high); });
  table.define("where.{self,ScalarSelf,ScalarOther,Scalar}", Promotion::Exact,
               [](Tensor condition, Operand self, Operand other) {
                 bool isByteMask = condition.dtype() == DType::U8;
                 return where(isByteMask ? condition.to(DType::Bool) : condition, self.checked(),
                              other.checked());
               });
  table.define("masked_fill.{Tensor,Scalar}", Promotion::Filling,
               [](Operand self, Tensor mask, Operand value) {
                 if (value.rank() != 0)
                   reject("the value must be 0-dim");
                 return where(mask, value.checked(), self);
               });
}

} // namespace

void defineLogic(OperatorTable &table) {
  defineComparisons(table);
  defineBitwise(table);
  defineSelections(table);
}

} // namespace kiln::ts
