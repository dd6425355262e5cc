#include "passes/precision/Retyping.h"

#include "dialects/kiln/Signature.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Rewrites.h"
#include "passes/graph/Views.h"
#include "passes/precision/Passes.h"
#include "passes/precision/Report.h"
#include "passes/precision/integers/Quantizer.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln::precision {
namespace {

/// Makes the half form of each `f32` value once, next to its definition.
class Narrower {
public:
  explicit Narrower(const Plan &plan)
      : plan(plan), half(plan.settings.format.half), quantizer(plan) {}

  /// Builds the low form of `op`, and gives its result in the original dtype.
  Value lowCopyOf(Operation *op, OpBuilder &builder) {
    if (plan.bits.contains(op))
      return quantizer.copyOf(op, builder);
    Operation *copy = builder.clone(*op);
    for (OpOperand &operand : copy->getOpOperands())
      if (isNarrowable(operand))
        operand.set(narrow(operand.get()));
    Value result = copy->getResult(0);
    if (accumulates(op) || dtypeOf(result) != DType::F32)
      return result;
    Graph graph(builder, op->getLoc());
    result.setType(graph.type(shapeOf(result), half));
    Value restored = graph.cast(result, DType::F32);
    narrowed[restored] = result;
    return restored;
  }

  SampledRanges &sampledRanges() { return quantizer.ranges; }

  /// Has every user of `value` read its half form.
  void storeLow(Value value) {
    Value low = narrow(value);
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(low);
    Value restored = Graph(builder, value.getLoc()).cast(low, DType::F32);
    value.replaceAllUsesExcept(restored, low.getDefiningOp());
    narrowed[restored] = low;
  }

  /// Casts beneath views, so that all views of a tensor share one cast.
  Value narrow(Value value) {
    SmallVector<Operation *> views;
    for (; !narrowed.contains(value) && isView(value); value = views.back()->getOperand(0))
      views.push_back(value.getDefiningOp());
    if (!narrowed.contains(value))
      narrowed[value] = convert(value);
    Value result = narrowed[value];
    for (Operation *view : llvm::reverse(views)) {
      OpBuilder builder(view);
      Graph graph(builder, view->getLoc());
      result = narrowed[view->getResult(0)] = repeatView(graph, view, result);
    }
    return result;
  }

private:
  Value convert(Value value) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Graph graph(builder, value.getLoc());
    if (std::optional<double> number = floatConstantOf(value))
      return graph.constant(*number, shapeOf(value), half);
    // Weights are checked, since others can be bound later.
    return graph.cast(value, half, /*checked=*/plan.hazards.of(value).isFixed);
  }

  const Plan &plan;
  DType half;
  Quantizer quantizer;
  DenseMap<Value, Value> narrowed;
};

/// The `f32` outputs that half precision is not known to endanger.
SmallVector<OpOperand *> narrowableOutputs(const Plan &plan, ModuleOp module) {
  SmallVector<OpOperand *> outputs;
  for (func::FuncOp method : module.getOps<func::FuncOp>())
    for (OpOperand &output : method.front().getTerminator()->getOpOperands())
      if (isNarrowable(output) && plan.hazards.of(output.get()).hazard == Hazard::None &&
          !method.getResultAttr(output.getOperandNumber(), signature::kWrites))
        outputs.push_back(&output);
  return outputs;
}

/// Replaces each of `ops` by what `rebuild` makes, deals with the outputs, and forms integer ops.
void rewrite(const Plan &plan, ModuleOp module, Narrower &narrower, ArrayRef<Operation *> ops,
             function_ref<Value(Operation *)> rebuild) {
  SmallVector<OpOperand *> outputs;
  if (!plan.settings.keepOutputDType)
    outputs = narrowableOutputs(plan, module);
  for (Operation *op : ops)
    op->getResult(0).replaceAllUsesWith(rebuild(op));
  for (OpOperand *output : outputs)
    output->set(narrower.narrow(output->get()));
  for (func::FuncOp method : module.getOps<func::FuncOp>()) {
    method.setType(FunctionType::get(module.getContext(), method.getArgumentTypes(),
                                     method.front().getTerminator()->getOperandTypes()));
    eraseUnusedOps(method);
  }
  if (plan.settings.format.bits != 0) {
    module.walk([](ConvOp op) { op->removeAttr(kRange); });
    formIntegerOps(module);
  }
}

} // namespace

void apply(const Plan &plan, ModuleOp module) {
  Narrower narrower(plan);
  if (plan.settings.format.bits != 0)
    narrower.sampledRanges().link(module);
  else
    for (Value value : plan.storedLow)
      narrower.storeLow(value);
  for (Value value : plan.waiting)
    narrower.storeLow(value);
  rewrite(plan, module, narrower, plan.low.getArrayRef(), [&](Operation *op) {
    OpBuilder builder(op);
    return narrower.lowCopyOf(op, builder);
  });
  module->setAttr(kFormat, StringAttr::get(module.getContext(), plan.settings.format.name()));
}

LogicalResult narrow(ModuleOp module, const Settings &settings, bool reports) {
  if (auto applied = module->getAttrOfType<StringAttr>(kFormat)) {
    if (applied == settings.format.name())
      return success();
    return module.emitError() << "the model is in mixed " << applied.getValue() << " already";
  }
  FailureOr<Plan> plan = Plan::make(module, settings);
  if (failed(plan))
    return failure();
  if (reports)
    report(*plan, module);
  apply(*plan, module);
  return success();
}

void applyWithSwitches(const Plan &plan, ModuleOp module) {
  Builder attributes(module);
  Type type = tensorType({plan.leaders.size()}, DType::I64, module.getContext());
  DictionaryAttr name =
      attributes.getDictionaryAttr({{signature::kName, attributes.getStringAttr("kiln.switches")}});
  for (func::FuncOp method : module.getOps<func::FuncOp>())
    (void)method.insertArgument(method.getNumArguments(), type, name, method.getLoc());

  int64_t number = 0;
  Narrower narrower(plan);
  rewrite(plan, module, narrower, plan.leaders, [&](Operation *op) -> Value {
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    Value switches = op->getParentOfType<func::FuncOp>().getArguments().back();
    Size isLow = graph.bind("$switch" + std::to_string(number),
                            graph.reshape(graph.slice(switches, 0, number, 1), {}));
    ++number;
    auto choice =
        IfOp::create(builder, op->getLoc(), op->getResultTypes(), isLow, builder.getArrayAttr({}));
    builder.createBlock(&choice.getThenRegion());
    YieldOp::create(builder, op->getLoc(), Shape(), narrower.lowCopyOf(op, builder));
    builder.createBlock(&choice.getElseRegion());
    YieldOp::create(builder, op->getLoc(), Shape(), builder.clone(*op)->getResults());
    return choice.getResult(0);
  });
}

} // namespace kiln::precision
