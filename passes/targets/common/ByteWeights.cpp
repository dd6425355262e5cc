#include "passes/targets/common/ByteWeights.h"

#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {
namespace {

/// Bytes, and the factors to multiply them by. All have one shape.
struct ScaledBytes {
  Value bytes;
  SmallVector<Value> factors;
};

bool isZero(Value integers) {
  auto constant = skipViews(integers).getDefiningOp<ConstantOp>();
  return constant && cast<IntegerAttr>(constant.getValue()).getValue().isZero();
}

/// It may build views that nothing uses.
std::optional<ScaledBytes> asScaledBytes(Graph &graph, Value value) {
  Operation *op = value.getDefiningOp();
  if (dtypeOf(value) == DType::I8)
    return ScaledBytes{value};
  if (!isFloat(dtypeOf(value)))
    return std::nullopt;
  if (isa<CastOp>(op))
    return asScaledBytes(graph, op->getOperand(0));
  if (auto dequantize = dyn_cast<DequantizeOp>(op);
      dequantize && dtypeOf(dequantize.getInput()) == DType::I8 && isZero(dequantize.getZero()))
    return ScaledBytes{dequantize.getInput(), {dequantize.getScale()}};
  std::optional<ScaledBytes> found;
  if (isView(value) && (found = asScaledBytes(graph, op->getOperand(0)))) {
    found->bytes = repeatView(graph, op, found->bytes);
    for (Value &factor : found->factors)
      factor = repeatView(graph, op, factor);
  }
  for (unsigned side : {0, 1})
    if (!found && mapOf(value, Function::Mul) &&
        (found = asScaledBytes(graph, op->getOperand(side))))
      found->factors.push_back(op->getOperand(1 - side));
  return found;
}

void scaleProduct(Operation *op) {
  Value weights = op->getOperand(1), result = op->getResult(0);
  if (dtypeOf(result) != DType::F32 || !comesFromWeights(weights))
    return;
  OpBuilder builder(op);
  Graph graph(builder, op->getLoc());
  std::optional<ScaledBytes> scaled = asScaledBytes(graph, weights);
  int64_t rank = rankOf(weights);
  auto summed = isa<ConvOp>(op) ? llvm::seq<int64_t>(1, rank) : llvm::seq(rank - 2, rank - 1);
  if (!scaled || product(shapeOf(weights)) == 0 || llvm::any_of(scaled->factors, [&](Value factor) {
        return llvm::any_of(summed, std::bind_front(mayVaryAlong, factor));
      }))
    return;

  Operation *plain = builder.clone(*op);
  builder.setInsertionPoint(plain);
  plain->setOperand(1, graph.cast(scaled->bytes, dtypeOf(weights)));
  builder.setInsertionPoint(op);
  Value total = plain->getResult(0);
  for (Value factor : scaled->factors) {
    Value each = graph.cast(withoutRepeats(graph, factor), DType::F32);
    Shape shape = shapeOf(each);
    if (isa<ConvOp>(op))
      std::swap(shape[0], shape[1]);
    total = graph.map(Function::Mul,
                      {total, graph.broadcast(graph.reshape(each, shape), shapeOf(result))});
  }
  result.replaceAllUsesWith(total);
  op->erase();
}

} // namespace

void scaleProductsOfByteWeights(func::FuncOp function) {
  function.walk([](Operation *op) {
    // With one channel to a group, the weights are few, and floats are quicker.
    auto conv = dyn_cast<ConvOp>(op);
    if (isa<MatmulOp>(op) || (conv && shapeOf(conv.getFilter())[1] != 1))
      scaleProduct(op);
  });
}

bool isWidenedBytes(Value value) {
  auto cast = skipViews(value).getDefiningOp<CastOp>();
  return cast && isFloat(dtypeOf(cast)) && dtypeOf(cast.getInput()) == DType::I8;
}

} // namespace kiln
