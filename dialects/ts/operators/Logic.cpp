// Comparisons, bitwise and logical functions, and choosing between values.

#include "dialects/ts/operators/Composites.h"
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
}

Tensor isClose(const Tensor &self, const Tensor &other, double relative, double absolute,
               bool equalNan) {
  requireSameDType(self, other);
  if (relative < 0 || absolute < 0)
    reject("a tolerance must not be negative");
  Tensor same = equalNan ? eq(self, other) | (isNan(self) & isNan(other)) : eq(self, other);
  if (relative == 0 && absolute == 0)
    return same;
  DType dtype = isFloat(self.dtype()) ? self.dtype() : defaultDType();
  Tensor error = abs(self.to(dtype) - other.to(dtype));
  Tensor allowed = abs(other.to(dtype).widen() * relative).to(dtype) + absolute;
  return same | (isFinite(error) & le(error, allowed));
}

Scalar areEqual(const Tensor &a, const Tensor &b) {
  Size sameShape = a.rank() == b.rank();
  for (auto [x, y] : llvm::zip(a.shape(), b.shape()))
    sameShape = both(sameShape, equal(x, y));
  if (!decide(sameShape))
    return Scalar::boolean(0);
  return Scalar::item(call("all", call("eq.Tensor", a, b.reshape(a.shape()))));
}

void defineTests(OperatorTable &table) {
  table.defineDense("isnan", isNan);
  table.defineDense("isfinite", isFinite);
  table.defineDense("isinf", [](Tensor x) { return ~(isFinite(x) | isNan(x)); });
  table.defineDense("isposinf", [](Tensor x) { return ~isFinite(x) & gt(x, 0); });
  table.defineDense("isneginf", [](Tensor x) { return ~isFinite(x) & lt(x, 0); });
  table.defineDense("isreal", [](Tensor x) { return full(x.shape(), 1, DType::Bool); });
  table.defineDense("isclose", isClose);
  table.define("allclose", [](Tensor a, Tensor b, double relative, double absolute, bool equalNan) {
    return Scalar::item(call("all", isClose(a, b, relative, absolute, equalNan)));
  });
  table.define("equal", areEqual);
  table.define("_assert_async{,.msg}", [](Tensor condition, Rest message) {
    requireAll(condition.to(DType::Bool),
               message.empty() ? "the assertion failed" : as<std::string>(message[0]));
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
  if (low && high)
    requireNotBool(self);
  Tensor result = low ? maximum(self, low->checked()) : Tensor(self);
  return high ? minimum(result, high->checked()) : result;
}

void defineSelections(OperatorTable &table) {
  table.define("maximum max.other", Promotion::Exact,
               [](Operand a, Operand b) { return maximum(a, b); });
  table.define("minimum min.other", Promotion::Exact,
               [](Operand a, Operand b) { return minimum(a, b); });
  table.define("fmax", Promotion::Exact,
               [](Operand a, Operand b) { return where(ge(a, b) | isNan(b), a, b); });
  table.define("fmin", Promotion::Exact,
               [](Operand a, Operand b) { return where(le(a, b) | isNan(b), a, b); });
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
                 requireRank(value, 0, "the value");
                 return where(mask, value.checked(), self);
               });
}

} // namespace

void defineLogic(OperatorTable &table) {
  defineComparisons(table);
  defineTests(table);
  defineBitwise(table);
  defineSelections(table);
}

} // namespace kiln::ts
