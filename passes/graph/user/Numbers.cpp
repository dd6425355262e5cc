#include "passes/graph/user/Numbers.h"

#include "dialects/kiln/Rewrite.h"
#include "dialects/kiln/Weights.h"
#include "passes/graph/Views.h"

#include "llvm/Support/Endian.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

constexpr int kFewestDigits = 4, kMostDigits = 6;
constexpr double kLargestError = 2e-5;

double roundedTo(int digits, double number) {
  double unit = std::pow(10, std::floor(std::log10(std::abs(number))) + 1 - digits);
  return std::round(number / unit) * unit;
}

bool hasAtMost(int digits, double number) {
  return static_cast<float>(roundedTo(digits, number)) == static_cast<float>(number);
}

/// A number that is short itself, such as 1.00001, was meant as it stands.
bool abbreviates(double brief, double full) {
  if (hasAtMost(kMostDigits, full) || hasAtMost(kMostDigits, 1 / full))
    return false;
  for (int digits = kFewestDigits; digits <= kMostDigits; ++digits)
    if (double rounded = roundedTo(digits, full);
        !hasAtMost(kFewestDigits - 1, rounded) && areEqualWhenRounded(brief, rounded, DType::F32))
      return true;
  return false;
}

/// Such as `torch.tensor(2.0)`, which is imported as a parameter.
std::optional<double> storedNumberOf(Value value) {
  using llvm::support::endian::read64le;
  auto type = cast<ShapedType>(value.getType());
  bool isSingle = type.hasStaticShape() && type.getNumElements() == 1;
  std::optional<ArrayRef<char>> bytes = isSingle ? constantBytesOf(value) : std::nullopt;
  if (bytes && dtypeOf(value) == DType::F32)
    return std::bit_cast<float>(llvm::support::endian::read32le(bytes->data()));
  if (bytes && dtypeOf(value) == DType::F64)
    return std::bit_cast<double>(read64le(bytes->data()));
  if (bytes && dtypeOf(value) == DType::I64)
    return static_cast<double>(static_cast<int64_t>(read64le(bytes->data())));
  return std::nullopt;
}

std::optional<double> compute(Function function, double a, double b) {
  using enum Function;
  const std::pair<Function, double> results[] = {
      {Neg, -a},    {Sqrt, std::sqrt(a)}, {Add, a + b},          {Sub, a - b},
      {Mul, a * b}, {Div, a / b},         {Max, std::max(a, b)}, {Pow, std::pow(a, b)}};
  for (auto [each, result] : results)
    if (each == function && !std::isnan(a + b))
      return result;
  return std::nullopt;
}

std::optional<double> evaluate(Value value, int depth) {
  value = skipViews(value);
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ReadOp>(op))
    return storedNumberOf(value);
  DType dtype = dtypeOf(value);
  if (!isa_and_present<MapOp, CastOp>(op) || depth == 0 || !isFloat(dtype) || isHalf(dtype))
    return floatConstantOf(value);
  std::optional<double> number = evaluate(op->getOperand(0), depth - 1);
  if (auto map = dyn_cast<MapOp>(op); map && number) {
    std::optional<double> last =
        op->getNumOperands() == 1 ? number : evaluate(op->getOperand(1), depth - 1);
    number = last ? compute(map.getFunction(), *number, *last) : std::nullopt;
  }
  return number && dtype == DType::F32 ? static_cast<float>(*number) : number;
}

} // namespace

std::optional<double> numberOf(Value value) {
  constexpr int kDeepest = 6;
  return isFloat(dtypeOf(value)) ? evaluate(value, kDeepest) : std::nullopt;
}

std::optional<ArrayRef<char>> constantBytesOf(Value value) {
  auto read = value.getDefiningOp<ReadOp>();
  auto param =
      read ? SymbolTable::lookupNearestSymbolFrom<ParamOp>(read, read.getSymbolAttr()) : nullptr;
  if (!param || !param.getNames().empty())
    return std::nullopt;
  return bytesOf(param);
}

bool areEqualWhenRounded(double a, double b, DType dtype) {
  double slack = !isFloat(dtype) ? 0 : dtype == DType::F64 ? 0x1p-51 : 0x1p-22;
  return a == b || std::abs(a - b) <= slack * std::min(std::abs(a), std::abs(b));
}

bool areSameCoefficient(double a, double b, DType dtype) {
  if (areEqualWhenRounded(a, b, dtype))
    return true;
  return dtype == DType::F32 && std::abs(a - b) <= kLargestError * std::abs(a) &&
         (abbreviates(a, b) || abbreviates(b, a) || abbreviates(1 / a, 1 / b) ||
          abbreviates(1 / b, 1 / a));
}

} // namespace kiln
