// Rewrites of maps and casts. None changes a result.

#include "dialects/kiln/Patterns.h"

using namespace mlir;

namespace kiln {
namespace {

Value dropUnitFactor(MapOp op, Graph &) {
  bool commutes = op.getFunction() == Function::Mul;
  if (!commutes && op.getFunction() != Function::Div)
    return nullptr;
  if (floatConstantOf(op.getInputs()[1]) == 1.0)
    return op.getInputs()[0];
  return commutes && floatConstantOf(op.getInputs()[0]) == 1.0 ? op.getInputs()[1] : Value();
}

Value foldConstantCast(CastOp op, Graph &graph) {
  auto constant = op.getInput().getDefiningOp<ConstantOp>();
  if (!constant || op.getChecked())
    return nullptr;
  if (std::optional<double> number = floatConstantOf(constant))
    return isFloat(dtypeOf(op)) ? graph.constant(*number, shapeOf(op), dtypeOf(op)) : nullptr;
  APInt bits = cast<IntegerAttr>(constant.getValue()).getValue();
  int64_t value = isUnsigned(dtypeOf(constant)) ? bits.getZExtValue() : bits.getSExtValue();
  return graph.integerConstant(value, shapeOf(op), dtypeOf(op));
}

Value skipWidening(CastOp op, Graph &graph) {
  auto inner = op.getInput().getDefiningOp<CastOp>();
  if (!inner)
    return nullptr;
  DType from = dtypeOf(inner.getInput());
  DType via = dtypeOf(inner);
  bool exact =
      from == DType::Bool || (isFloat(from) == isFloat(via) && byteWidth(from) < byteWidth(via));
  return exact ? graph.cast(inner.getInput(), dtypeOf(op), op.getChecked()) : nullptr;
}

Value mapBeforeBroadcast(InlinableOpInterface op, Graph &graph) {
  if (!op->hasTrait<trait::Elementwise>())
    return nullptr;
  Shape full = shapeOf(op->getResult(0));
  Shape needed(full.size(), 1);
  SmallVector<Value> sources;
  for (Value operand : op->getOperands()) {
    auto broadcast = operand.getDefiningOp<BroadcastOp>();
    sources.push_back(broadcast ? broadcast.getInput() : operand);
    if (!operand.getDefiningOp<ConstantOp>())
      for (auto [dim, size] : llvm::enumerate(shapeOf(sources.back())))
        if (size != 1)
          needed[dim] = full[dim];
  }
  if (needed == full ||
      llvm::all_of(sources, [](Value v) { return v.getDefiningOp<ConstantOp>(); }))
    return nullptr;
  for (Value &source : sources) {
    auto constant = source.getDefiningOp<ConstantOp>();
    source = constant ? ConstantOp::create(graph.builder, constant.getLoc(),
                                           graph.type(needed, dtypeOf(source)), constant.getValue())
                      : graph.broadcast(source, needed);
  }
  return graph.broadcast(repeatElementwise(graph, op, sources), full);
}

} // namespace

void populateElementwisePatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "drop-unit-factor", "Multiplying or dividing by 1 does nothing",
             dropUnitFactor);
  addRewrite(patterns, "fold-constant-cast", "A cast of a constant is a constant",
             foldConstantCast);
  addRewrite(patterns, "skip-widening", "A cast need not pass through a wider dtype", skipWidening);
  addRewrite(patterns, "map-before-broadcast",
             "Elementwise work is done before its result is repeated", mapBeforeBroadcast);
}

} // namespace kiln
