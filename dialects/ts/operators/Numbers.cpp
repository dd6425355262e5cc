// Python's ints, floats and bools.

#include "dialects/ts/operators/Families.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace kiln::ts {
namespace {

/// The overloads of a function of two numbers.
std::string overloads(llvm::StringRef name) {
  return (name + "{,.int,.float,.int_float,.float_int}").str();
}

void defineOperators(OperatorTable &table) {
  table.define(overloads("add"), python::add);
  table.define(overloads("sub"), python::subtract);
  table.define(overloads("mul"), python::multiply);
  table.define("div{,.int,.float}", python::divide);
  table.define(overloads("floordiv"), python::floorDivide);
  table.define(overloads("remainder"), python::remainder);
  table.define(overloads("prim::min"), python::minimum);
  table.define(overloads("prim::max"), python::maximum);
  table.define(overloads("eq") + " eq.bool", python::eq);
  table.define(overloads("ne") + " ne.bool", python::ne);
  table.define(overloads("lt"), python::lt);
  table.define(overloads("le"), python::le);
  table.define(overloads("gt"), python::gt);
  table.define(overloads("ge"), python::ge);
  table.define("pow.{int,float,int_float,float_int,Scalar_Scalar}",
               [](Scalar a, Scalar b) { return python::power(a.toFloat(), b.toFloat()); });
  table.define("pow.int_to_int", python::power);
  table.define("neg.{int,float,Scalar}", python::negative);
  table.define("prim::abs.{int,float,Scalar}", python::absolute);
  table.define("prim::abs", [](Tensor x) { return abs(x); });
  table.define("divmod.{int,float,int_float,float_int}", [](Scalar a, Scalar b) {
    return std::pair(python::floorDivide(a, b), python::remainder(a, b));
  });

  table.define("__not__", [](Scalar x) { return Scalar::boolean(negate(x.toBool())); });
  table.define("__and__.bool", [](Size a, Size b) { return Scalar::boolean(both(a, b)); });
  table.define("__or__.bool", [](Size a, Size b) { return Scalar::boolean(either(a, b)); });
  table.define("__xor__.bool", python::ne);
}

void defineBitwise(OperatorTable &table, llvm::StringRef name, Function function,
                   int64_t (*fold)(int64_t, int64_t)) {
  table.define(name, [=](Size a, Size b) -> Size {
    if (a.isConstant() && b.isConstant())
      return fold(a.constantTerm(), b.constantTerm());
    return bindInteger(map(function, tensorOf(a), tensorOf(b)));
  });
}

void defineOnFloats(OperatorTable &table, llvm::StringRef names, Function function,
                    double (*fold)(double, double)) {
  table.define(names, [=](Scalar a, Scalar b) { return python::apply(function, fold, a, b); });
}

void defineMath(OperatorTable &table) {
  struct Entry {
    const char *name;
    Function function;
    double (*fold)(double);
  };
  using enum Function;
  const Entry functions[] = {
      {"sqrt", Sqrt, std::sqrt},    {"exp", Exp, std::exp},          {"expm1", Expm1, std::expm1},
      {"log", Log, std::log},       {"log1p", Log1p, std::log1p},    {"log10", Log10, std::log10},
      {"sin", Sin, std::sin},       {"cos", Cos, std::cos},          {"tan", Tan, std::tan},
      {"asin", Asin, std::asin},    {"acos", Acos, std::acos},       {"atan", Atan, std::atan},
      {"sinh", Sinh, std::sinh},    {"cosh", Cosh, std::cosh},       {"tanh", Tanh, std::tanh},
      {"asinh", Asinh, std::asinh}, {"acosh", Acosh, std::acosh},    {"atanh", Atanh, std::atanh},
      {"erfc", Erfc, std::erfc},    {"lgamma", Lgamma, std::lgamma}, {"erf", Erf, std::erf},
      {"fabs", Abs, std::fabs},     {"round", Round, std::nearbyint}};
  for (const Entry &entry : functions)
    table.define(std::string(entry.name) + ".{int,float,Scalar}",
                 [entry](Scalar x) { return python::apply(entry.function, entry.fold, x); });
  for (const Entry &entry : {Entry{"floor", Floor, std::floor}, Entry{"ceil", Ceil, std::ceil}})
    table.define(std::string(entry.name) + ".{int,float,Scalar}", [entry](Scalar x) {
      return (x.isFloat() ? python::apply(entry.function, entry.fold, x) : x).toInt();
    });
  table.define(
      "log.{int_int,float_float,int_float,float_int,Scalar_Scalar}", [](Scalar x, Scalar base) {
        return python::divide(python::apply(Log, std::log, x), python::apply(Log, std::log, base));
      });
  table.define("degrees.{int,float,Scalar}",
               [](Scalar x) { return python::multiply(x, Scalar::real(180 / std::numbers::pi)); });
  table.define("radians.{int,float,Scalar}",
               [](Scalar x) { return python::multiply(x, Scalar::real(std::numbers::pi / 180)); });
  defineOnFloats(table, "atan2.{int,float,int_float,float_int}", Atan2, std::atan2);
  defineOnFloats(table, overloads("fmod"), Rem, std::fmod);
  defineOnFloats(table, overloads("copysign"), Copysign, std::copysign);
  table.define("gcd.int", [](int64_t a, int64_t b) { return std::gcd(a, b); });
  table.define("isfinite.float",
               [](Scalar x) { return python::lt(python::absolute(x), Scalar::real(INFINITY)); });
  table.define("isnan.float", [](Scalar x) { return python::ne(x, x); });
  table.define("isinf.float",
               [](Scalar x) { return python::eq(python::absolute(x), Scalar::real(INFINITY)); });
}

} // namespace

void defineNumbers(OperatorTable &table) {
  defineOperators(table);
  defineMath(table);
  defineBitwise(table, "__and__.int", Function::And, [](int64_t a, int64_t b) { return a & b; });
  defineBitwise(table, "__or__.int", Function::Or, [](int64_t a, int64_t b) { return a | b; });
  defineBitwise(table, "__xor__.int", Function::Xor, [](int64_t a, int64_t b) { return a ^ b; });
  defineBitwise(table, "__lshift__.int", Function::Shl,
                [](int64_t a, int64_t b) { return b < 0 || b > 63 ? 0 : a << b; });
  defineBitwise(table, "__rshift__.int", Function::Shr,
                [](int64_t a, int64_t b) { return a >> (b < 0 || b > 63 ? 63 : b); });

  table.define("Int.{bool,float,Scalar}", [](Scalar x) { return x.toInt(); });
  table.define("Float.{bool,int,Scalar}", [](Scalar x) { return x.toFloat(); });
  table.define("Bool.{int,float}", [](Scalar x) { return Scalar::boolean(x.toBool()); });
  table.define("__range_length", [](Size start, Size end, Size step) {
    require(negate(equal(step, 0)), "the step of a range must not be zero");
    return max(ceilDiv(end - start, step), 0);
  });
  table.define("kiln::round_to_int", [](Scalar x) {
    return (x.isFloat() ? python::apply(Function::Round, std::nearbyint, x) : x).toInt();
  });
  table.define("kiln::if_else",
               [](bool condition, Scalar a, Scalar b) { return condition ? a : b; });
  // How inferred IR spells a boxed scalar, and how it names a long expression.
  table.define("prim::NumToTensor", Datum::boxed);
  table.define("kiln::name", [](Size value) { return bindInteger(tensorOf(value)); });
  table.define("kiln::name_size", [](Size value) { return bindCount(tensorOf(max(value, 0))); });
  table.define("__derive_index",
               [](Size index, Size start, Size step) { return start + index * step; });
}

} // namespace kiln::ts
