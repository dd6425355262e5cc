#include "dialects/kiln/Rewrite.h"

#include "kiln/rewrites.h"

using namespace mlir;

namespace kiln {

void KilnDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  populateViewPatterns(patterns);
  populateElementwisePatterns(patterns);
  populateArithmeticPatterns(patterns);
}

Value repeatElementwise(Graph &graph, Operation *op, ValueRange operands) {
  Operation *copy = graph.builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(graph.type(shapeOf(operands.front()), dtypeOf(result)));
  return result;
}

std::optional<double> floatConstantOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  auto number = constant ? dyn_cast<FloatAttr>(constant.getValue()) : nullptr;
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

MapOp mapOf(Value value, Function function) {
  auto map = value.getDefiningOp<MapOp>();
  return map && map.getFunction() == function ? map : nullptr;
}

} // namespace kiln
