#include "passes/precision/Range.h"

#include "dialects/kiln/Weights.h"

#include <cstring>
#include <numeric>

using namespace mlir;

namespace kiln::precision {
namespace {

Range join(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Range absolute(Range x) { return {x.least(), x.magnitude()}; }

/// For a function whose extremes are at the corners.
Range corners(Range a, Range b, function_ref<double(double, double)> function) {
  Range result{INFINITY, -INFINITY};
  for (double x : {a.low, a.high})
    for (double y : {b.low, b.high}) {
      double value = function(x, y);
      if (std::isnan(value))
        return {};
      result = join(result, {value, value});
    }
  return result;
}

Range times(Range a, Range b) {
  return corners(a, b, [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; });
}

Range rangeOfMap(MapOp op, ArrayRef<Range> operands) {
  Range a = operands.front();
  Range b = operands.back();
  switch (op.getFunction()) {
  case Function::Neg:
    return {-a.high, -a.low};
  case Function::Abs:
    return absolute(a);
  case Function::Floor:
  case Function::Ceil:
  case Function::Round:
  case Function::Trunc:
    return {std::floor(a.low), std::ceil(a.high)};
  case Function::Sqrt:
    return {std::sqrt(std::max(a.low, 0.0)), std::sqrt(std::max(a.high, 0.0))};
  case Function::Exp:
    return {std::exp(a.low), std::exp(a.high)};
  case Function::Log1p:
    return a.low > -1 ? Range{std::log1p(a.low), INFINITY} : Range();
  case Function::Hypot:
    return {std::max(a.least(), b.least()), a.magnitude() + b.magnitude()};
  case Function::Sigmoid:
    return {0, 1};
  case Function::Sin:
  case Function::Cos:
  case Function::Tanh:
  case Function::Erf:
    return {-1, 1};
  case Function::Asin:
  case Function::Acos:
  case Function::Atan:
  case Function::Atan2:
  case Function::Erfc:
    return {-M_PI, M_PI};
  case Function::Add:
    return corners(a, b, std::plus());
  case Function::Sub:
    return corners(a, b, std::minus());
  case Function::Mul:
    return op.getInputs()[0] == op.getInputs()[1] ? times(absolute(a), absolute(a)) : times(a, b);
  case Function::Div:
    return b.low > 0 || b.high < 0 ? corners(a, b, std::divides()) : Range();
  case Function::Rem:
    return {-b.magnitude(), b.magnitude()};
  case Function::Pow:
    return a.low > 0 ? corners(a, b, [](double x, double y) { return std::pow(x, y); }) : Range();
  case Function::Min:
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  case Function::Max:
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  case Function::Select:
    return join(operands[1], operands[2]);
  default:
    return {};
  }
}

Range rangeOfConstant(ConstantOp op) {
  auto real = dyn_cast<FloatAttr>(op.getValue());
  double value = real ? real.getValueAsDouble()
                      : cast<IntegerAttr>(op.getValue()).getValue().signedRoundToDouble();
  return std::isfinite(value) ? Range{value, value} : Range{0, 0};
}

} // namespace

Range rangeOf(DType dtype) {
  if (isUnsigned(dtype))
    return {0, dtype == DType::Bool ? 1.0 : UINT8_MAX};
  if (dtype == DType::I8)
    return {INT8_MIN, INT8_MAX};
  return dtype == DType::I16 ? Range{INT16_MIN, INT16_MAX} : Range();
}

std::optional<Size> termsOf(Operation *op) {
  auto accumulates = [](Combiner how) { return how == Combiner::Sum || how == Combiner::Product; };
  if (auto scan = dyn_cast<ScanOp>(op); scan && accumulates(scan.getCombiner()))
    return shapeOf(scan)[scan.getDim()];
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce || !accumulates(reduce.getCombiner()))
    return std::nullopt;
  Size terms = 1;
  for (int64_t dim : reduce.getDims())
    terms *= shapeOf(reduce.getInput())[dim];
  return terms;
}

Size depthOf(Operation *contraction) {
  if (auto conv = dyn_cast<ConvOp>(contraction))
    return product(ArrayRef(shapeOf(conv.getFilter())).drop_front());
  return shapeOf(cast<MatmulOp>(contraction).getLhs()).back();
}

Range rangeOf(Operation *op, ArrayRef<Range> operands) {
  // Narrow integers wrap, so their dtype says all that is certain.
  if (Range limits = rangeOf(dtypeOf(op->getResult(0))); limits.isKnown())
    return limits;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return rangeOfConstant(constant);
  if (auto iota = dyn_cast<IotaOp>(op)) {
    std::optional<int64_t> extent = shapeOf(iota)[iota.getDim()].upperBound();
    return {0, extent ? static_cast<double>(*extent) : INFINITY};
  }
  if (auto map = dyn_cast<MapOp>(op))
    return rangeOfMap(map, operands);
  if (isa<SoftmaxOp>(op))
    return {0, 1};
  if (isa<ReduceOp, ScanOp>(op))
    return termsOf(op) ? Range() : operands.front();
  if (isa<CastOp, GatherOp>(op))
    return operands.front();
  if (!op->hasTrait<trait::FollowsOperands>())
    return {};
  return std::accumulate(operands.begin(), operands.end(), operands.front(), join);
}

FailureOr<Contents> contentsOf(ParamOp parameter) {
  if (DType dtype = dtypeOf(parameter.getData().getType()); dtype != DType::F32)
    return Contents{rangeOf(dtype)};
  FailureOr<ArrayRef<char>> bytes = bytesOf(parameter);
  if (failed(bytes))
    return failure();
  float low = INFINITY;
  float high = -INFINITY;
  bool areIntegers = true, areFinite = true;
  for (size_t offset = 0; offset < bytes->size(); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, bytes->data() + offset, sizeof(float));
    areIntegers = areIntegers && value == std::trunc(value);
    areFinite &= std::isfinite(value);
    if ((value < low || value > high) && std::isfinite(value)) [[unlikely]] {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  return Contents{low <= high ? Range{low, high} : Range{0, 0}, areIntegers, areFinite};
}

} // namespace kiln::precision
