#include "dialects/ts/expansion/Scalar.h"

#include <cmath>

namespace kiln::ts {
namespace {

/// The values that PyTorch lets a scalar have when it becomes a `dtype`.
std::pair<double, double> rangeOf(DType dtype, bool fromFloat) {
  switch (dtype) {
  case DType::U8: // A negative int wraps round.
    return {fromFloat ? 0 : -255, 255};
  case DType::F16:
    return {-65504, 65504};
  case DType::BF16:
    return {-0x1.fep127, 0x1.fep127};
  case DType::F32:
    return {-0x1.fffffep127, 0x1.fffffep127};
  case DType::Bool:
  case DType::F64:
    return {-INFINITY, INFINITY};
  default:
    return {llvm::minIntN(8 * byteWidth(dtype)), llvm::maxIntN(8 * byteWidth(dtype))};
  }
}

template <typename Fold, typename Expand>
Scalar onFloats(const Scalar &a, const Scalar &b, Fold fold, Expand expand) {
  if (a.constant() && b.constant())
    return Scalar::real(fold(*a.constant(), *b.constant()));
  return Scalar::real(expand(a.to(DType::F64), b.to(DType::F64)));
}

template <typename Operation>
Scalar arithmetic(const Scalar &a, const Scalar &b, Operation operation) {
  if (a.isFloat() || b.isFloat())
    return onFloats(a, b, operation, operation);
  return Scalar::integer(operation(a.toInt(), b.toInt()));
}

template <typename Fold>
Scalar compare(const Scalar &a, const Scalar &b, Fold fold, Function function,
               Size (*onSizes)(const Size &, const Size &)) {
  if (!a.isFloat() && !b.isFloat())
    return Scalar::boolean(onSizes(a.toInt(), b.toInt()));
  if (a.constant() && b.constant())
    return Scalar::boolean(fold(*a.constant(), *b.constant()));
  return Scalar::item(map(function, a.to(DType::F64), b.to(DType::F64)));
}

Size checkedDivisor(const Scalar &divisor) {
  require(divisor.toBool(), "division by zero");
  return divisor.toInt();
}

} // namespace

Scalar Scalar::boolean(const Size &condition) {
  Scalar result = integer(condition);
  result.valueKind = Kind::Bool;
  return result;
}

Scalar Scalar::integer(const Size &value) {
  Scalar result;
  result.whole = value;
  return result;
}

Scalar Scalar::real(double value) {
  Scalar result;
  result.valueKind = Kind::Float;
  result.number = value;
  return result;
}

Scalar Scalar::real(const Tensor &value) {
  Scalar result = real(0.0);
  result.tensor = value;
  return result;
}

Scalar Scalar::item(const Tensor &tensor) {
  require(equal(tensor.numel(), 1), "a tensor with {0} elements is not a scalar", {tensor.numel()});
  Tensor value = tensor.reshape({});
  if (kiln::isFloat(tensor.dtype()))
    return real(value.to(DType::F64));
  if (tensor.dtype() == DType::Bool)
    return boolean(less(0, bindCount(value.to(DType::I64))));
  return integer(bindInteger(value.to(DType::I64)));
}

DType Scalar::dtypeOf(Kind kind) {
  return kind == Kind::Float ? DType::F64 : kind == Kind::Int ? DType::I64 : DType::Bool;
}

Scalar::Kind Scalar::kindOf(DType dtype) {
  return kiln::isFloat(dtype) ? Kind::Float : isInteger(dtype) ? Kind::Int : Kind::Bool;
}

llvm::StringRef Scalar::typeName() const {
  return isFloat() ? "float" : valueKind == Kind::Int ? "int" : "bool";
}

std::optional<double> Scalar::constant() const {
  if (tensor || !whole.isConstant())
    return std::nullopt;
  return isFloat() ? number : static_cast<double>(whole.constantTerm());
}

Size Scalar::toBool() const {
  if (tensor)
    return item(tensor->to(DType::Bool)).whole;
  if (isFloat())
    return number != 0;
  return valueKind == Kind::Bool ? whole : negate(equal(whole, 0));
}

Size Scalar::toInt() const {
  if (tensor)
    return bindInteger(tensor->to(DType::I64));
  if (!isFloat())
    return whole;
  if (!(number >= -0x1p63 && number < 0x1p63))
    reject("cannot convert the float " + llvm::formatv("{0:e}", number) + " to an int");
  return static_cast<int64_t>(number);
}

Scalar Scalar::toFloat() const {
  if (isFloat())
    return *this;
  return constant() ? real(*constant()) : real(to(DType::F64));
}

Tensor Scalar::to(DType dtype) const {
  if (tensor)
    return tensor->to(dtype);
  return isFloat() ? full({}, number, dtype) : tensorOf(whole, dtype);
}

Tensor Scalar::toChecked(DType dtype) const {
  auto [low, high] = rangeOf(dtype, isFloat());
  std::string message = ("the value cannot become " + nameOf(dtype) + " without overflow").str();
  if (std::optional<double> value = constant()) {
    bool fits = std::isfinite(*value) ? low <= *value && *value <= high : !isInteger(dtype);
    require(fits, message);
  } else if (tensor) {
    return graph().cast(*tensor, dtype, /*checked=*/dtype != DType::Bool);
  } else if (high < 0x1p62) {
    require(both(lessOrEqual(static_cast<int64_t>(low), whole),
                 lessOrEqual(whole, static_cast<int64_t>(high))),
            message);
  }
  return to(dtype);
}

bool Scalar::isSameAs(const Scalar &other) const {
  auto source = [](const Scalar &x) { return x.tensor ? x.tensor->identity() : mlir::Value(); };
  return valueKind == other.valueKind && whole == other.whole && source(*this) == source(other) &&
         std::bit_cast<uint64_t>(number) == std::bit_cast<uint64_t>(other.number);
}

Scalar python::add(const Scalar &a, const Scalar &b) {
  return arithmetic(a, b, [](auto x, auto y) { return x + y; });
}

Scalar python::subtract(const Scalar &a, const Scalar &b) {
  return arithmetic(a, b, [](auto x, auto y) { return x - y; });
}

Scalar python::multiply(const Scalar &a, const Scalar &b) {
  return arithmetic(a, b, [](auto x, auto y) { return x * y; });
}

Scalar python::divide(const Scalar &a, const Scalar &b) {
  auto quotient = [](auto x, auto y) { return x / y; };
  return onFloats(a, b, quotient, quotient);
}

Scalar python::floorDivide(const Scalar &a, const Scalar &b) {
  if (!a.isFloat() && !b.isFloat())
    return Scalar::integer(floorDiv(a.toInt(), checkedDivisor(b)));
  auto fold = [](double x, double y) {
    return std::round((x - *remainder(Scalar::real(x), Scalar::real(y)).constant()) / y);
  };
  return onFloats(a, b, fold, ts::floorDivide);
}

Scalar python::remainder(const Scalar &a, const Scalar &b) {
  if (!a.isFloat() && !b.isFloat())
    return Scalar::integer(mod(a.toInt(), checkedDivisor(b)));
  auto fold = [](double x, double y) {
    double rest = std::fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  };
  return onFloats(a, b, fold, ts::remainder);
}

Scalar python::power(const Scalar &a, const Scalar &b) {
  constexpr int64_t kLargestExpandedPower = 63;
  if (a.isFloat() || b.isFloat() || b.constant().value_or(0) < 0)
    return apply(Function::Pow, std::pow, a, b);
  if (b.constant().value_or(INFINITY) <= kLargestExpandedPower)
    return Scalar::integer(product(Shape(b.toInt().constantTerm(), a.toInt())));
  require(lessOrEqual(0, b.toInt()), "an int cannot have the negative power {0}", {b.toInt()});
  return Scalar::item(map(Function::Pow, a.to(DType::I64), b.to(DType::I64)));
}

Scalar python::negative(const Scalar &a) { return multiply(a, Scalar::integer(-1)); }

Scalar python::absolute(const Scalar &a) {
  return a.isFloat() ? apply(Function::Abs, std::fabs, a) : maximum(a, negative(a));
}

Scalar python::minimum(const Scalar &a, const Scalar &b) {
  if (!a.isFloat() && !b.isFloat())
    return Scalar::integer(min(a.toInt(), b.toInt()));
  return onFloats(
      a, b, [](double x, double y) { return x < y ? x : y; },
      [](const Tensor &x, const Tensor &y) { return where(ts::lt(x, y), x, y); });
}

Scalar python::maximum(const Scalar &a, const Scalar &b) {
  if (!a.isFloat() && !b.isFloat())
    return Scalar::integer(max(a.toInt(), b.toInt()));
  return negative(minimum(negative(a), negative(b)));
}

Scalar python::eq(const Scalar &a, const Scalar &b) {
  return compare(a, b, std::equal_to(), Function::Eq, equal);
}

Scalar python::ne(const Scalar &a, const Scalar &b) {
  return Scalar::boolean(negate(eq(a, b).toBool()));
}

Scalar python::lt(const Scalar &a, const Scalar &b) {
  return compare(a, b, std::less(), Function::Lt, less);
}

Scalar python::le(const Scalar &a, const Scalar &b) {
  return compare(a, b, std::less_equal(), Function::Le, lessOrEqual);
}

Scalar python::apply(Function function, double (*fold)(double), const Scalar &x) {
  if (x.constant())
    return Scalar::real(fold(*x.constant()));
  return Scalar::real(map(function, x.to(DType::F64)));
}

Scalar python::apply(Function function, double (*fold)(double, double), const Scalar &a,
                     const Scalar &b) {
  return onFloats(a, b, fold,
                  [&](const Tensor &x, const Tensor &y) { return map(function, x, y); });
}

} // namespace kiln::ts
