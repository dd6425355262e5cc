#include "passes/frontend/Calls.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_PROMOTESCALARSPASS
#include "passes/frontend/Passes.h.inc"

namespace {

using Kind = Datum::Kind;

bool isOperand(Value value) {
  Datum datum = datumOf(value);
  return datum.isNumber() || datum.is(Kind::Tensor);
}

/// The values that take part in promotion, in the plan's order.
SmallVector<Value> operandsOf(OperatorOp op) {
  SmallVector<Value> operands;
  for (auto [index, argument] : llvm::enumerate(op.getArguments())) {
    auto list = argument.getDefiningOp<ListOp>();
    if (calleeOf(op).functional->isOperand(index))
      operands.append(list ? SmallVector<Value>(list.getItems()) : SmallVector<Value>{argument});
  }
  llvm::erase_if(operands, [](Value value) { return !isOperand(value); });
  return operands;
}

bool isNumber(Value value) { return datumOf(value).isNumber(); }

std::optional<PromotionPlan> planOf(OperatorOp op) {
  // A trace's arithmetic on sizes stays Python's, with no tensors on either side.
  if (isLiteral(op) || (llvm::all_of(operandsOf(op), isNumber) &&
                        llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>)))
    return std::nullopt;
  Scratch scratch(op.getContext());
  Replay replay(op, scratch);
  replay.name = op.getCallee();
  return calleeOf(op).functional->plan(datumsOf(op.getArguments()));
}

bool convertsImplicitly(OperatorOp op, const PromotionPlan &plan) {
  return !llvm::all_equal(plan.operands) || llvm::any_of(operandsOf(op), [&](Value operand) {
    return isNumber(operand) || typeOf(operand).getDType() != plan.operands.front();
  });
}

/// `aten::add_.Tensor` for `aten::add.Tensor`.
std::string inPlaceName(StringRef name) {
  return name.str().insert(std::min(name.find('.'), name.size()), "_");
}

/// A definition checks a scalar's range, which it cannot do for the tensor that replaces it.
void keepChecks(OperatorOp op, CallBuilder &builder) {
  if (op.getBinds())
    return;
  Scratch scratch(op.getContext());
  Replay(op, scratch).run(op);
  for (CheckOp check : scratch.block.getOps<CheckOp>())
    builder.clone(*check);
}

void convertOperands(OperatorOp op, const PromotionPlan &plan, CallBuilder &builder) {
  // Where one operand must not be rounded to half, the others are widened to meet it.
  DType shared = llvm::all_equal(plan.operands) ? plan.operands.front() : plan.computation;
  ArrayRef<DType> dtypes = plan.operands;
  auto convert = [&](Value value) {
    if (!isOperand(value))
      return value;
    DType first = dtypes.consume_front();
    return builder.convert(isNumber(value) ? builder.tensor(datumOf(value).scalar(), first)
                                           : builder.convert(value, first),
                           shared);
  };
  for (OpOperand &argument : op->getOpOperands()) {
    if (!calleeOf(op).functional->isOperand(argument.getOperandNumber()))
      continue;
    auto list = argument.get().getDefiningOp<ListOp>();
    argument.set(list ? ListOp::create(builder, list.getType(),
                                       llvm::map_to_vector(list.getItems(), convert))
                      : convert(argument.get()));
  }
}

void promote(OperatorOp op) {
  std::optional<PromotionPlan> plan = planOf(op);
  if (!plan || !convertsImplicitly(op, *plan))
    return;
  CallBuilder builder(op.getLoc(), op);
  Callee callee = calleeOf(op);
  Value target = op.getArguments().front();
  StringRef name = callee.functionalName;
  if (llvm::any_of(operandsOf(op), isNumber))
    name = callee.functional->name();
  if (llvm::any_of(operandsOf(op),
                   [](Value x) { return isNumber(x) && !datumOf(x).scalar().constant(); }))
    keepChecks(op, builder);

  convertOperands(op, *plan, builder);
  bool staysInPlace = callee.inPlace && op.getArguments().front() == target;
  op.setCallee(staysInPlace ? inPlaceName(name) : name.str());
  SmallVector<Type> wanted(op.getResultTypes());
  retype(op);

  builder.setInsertionPointAfter(op);
  for (auto [result, type] : llvm::zip_equal(op.getResults(), wanted)) {
    auto tensor = dyn_cast<TensorType>(type);
    if (!tensor)
      continue;
    // Inference may have named a size.
    if (!callee.inPlace)
      result.setType(
          TensorType::get(op.getContext(), tensor.getShape(), typeOf(result).getDType()));
    Value converted = callee.inPlace && !staysInPlace
                          ? builder.copy(target, result, /*inPlace=*/true)
                          : builder.convert(result, tensor.getDType());
    if (converted != result)
      result.replaceAllUsesExcept(converted, converted.getDefiningOp());
  }
}

void requirePromoted(OperatorOp op) {
  if (std::optional<PromotionPlan> plan = planOf(op); plan && convertsImplicitly(op, *plan))
    unsupported(op.getCallee() + ", whose operands still need an implicit conversion");
}

struct PromoteScalarsPass : impl::PromoteScalarsPassBase<PromoteScalarsPass> {
  void runOnOperation() override {
    if (failed(requireInferred(getOperation(), getArgument())))
      return signalPassFailure();
    for (func::FuncOp method : methodsOf(getOperation())) {
      for (auto *step : {promote, requirePromoted}) {
        WalkResult walk = method.walk(
            [&](OperatorOp op) -> WalkResult { return reportingRefusals(op, [&] { step(op); }); });
        if (walk.wasInterrupted())
          return signalPassFailure();
      }
      eraseUnusedLiterals(method);
    }
  }
};

} // namespace
} // namespace kiln::ts
