#include "dialects/kiln/Rewrite.h"

using namespace mlir;

namespace kiln {
namespace {

class RewriteAsPattern : public RewritePattern {
public:
  RewriteAsPattern(MLIRContext *context, Rewrite rewrite, bool trace)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rewrite(std::move(rewrite)), trace(trace) {
    setDebugName(this->rewrite.name);
  }

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (!isa<TensorOpInterface>(op) || op->getNumResults() != 1)
      return failure();
    Graph graph(rewriter, op->getLoc());
    Value replacement = rewrite.apply(op, graph);
    if (!replacement)
      return failure();
    if (trace)
      emitRemark(op->getLoc()) << "applied " << rewrite.name;
    rewriter.replaceOp(op, replacement);
    return success();
  }

private:
  Rewrite rewrite;
  bool trace;
};

} // namespace

void addPatterns(RewritePatternSet &patterns, ArrayRef<Rewrite> rewrites, bool trace) {
  for (const Rewrite &rewrite : rewrites)
    patterns.add<RewriteAsPattern>(patterns.getContext(), rewrite, trace);
}

void KilnDialect::getCanonicalizationPatterns(RewritePatternSet &patterns) const {
  for (auto *family : {viewRewrites, elementwiseRewrites, arithmeticRewrites})
    addPatterns(patterns, family());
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
