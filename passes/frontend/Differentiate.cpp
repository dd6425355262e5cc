#include "dialects/ts/gradients/Autograd.h"
#include "passes/frontend/Calls.h"
#include "passes/frontend/Dependence.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "passes/frontend/Passes.h.inc"

namespace {

using Answer = Dependence::Answer;
using Gradients = llvm::MapVector<Value, Value>;

/// A refusal that belongs to an op between the inputs and the outputs.
struct Obstacle {
  Operation *op;
  StringRef what;
};

Datum listOf(ValueRange tensors) {
  std::vector<Datum> items;
  for (Value tensor : tensors)
    items.push_back(tensor ? Datum::itself(tensor) : Datum());
  return Datum::list(std::move(items));
}

/// Replaces one `aten::grad` with the calls that compute its results.
class Differentiator {
public:
  explicit Differentiator(OperatorOp grad)
      : grad(grad), builder(grad.getLoc(), grad), outputs(tensorsIn(grad.getOperand(0))),
        inputs(tensorsIn(grad.getOperand(1))), scope(outermostBlockOfInputs()),
        dependence(scope, [&](Value value) { return llvm::is_contained(inputs, value); }) {}

  void run() {
    requireConnections();
    Gradients gradients = seeds();
    for (Operation *op = grad;; op = op->getParentOp()) {
      sweep(op->getPrevNode(), gradients);
      if (op->getBlock() == scope)
        break;
      for (Value carried : op->getBlock()->getArguments())
        if (gradients.contains(carried))
          throw Obstacle{op->getParentOp(), kLoop};
    }
    builder.setLoc(grad.getLoc());
    for (auto [result, input] : llvm::zip_equal(grad.getResults(), inputs)) {
      Value gradient = gradientOrZeros(gradients, input);
      result.replaceAllUsesWith(flag(kCreateGraph) ? gradient
                                                   : callOn("aten::detach", gradient, gradient));
    }
    grad.erase();
  }

private:
  static constexpr unsigned kSeeds = 2, kCreateGraph = 4, kAllowUnused = 5;
  static constexpr StringRef kLoop = "a gradient through a loop that is not unrolled";

  bool flag(unsigned index) { return datumOf(grad.getOperand(index)).scalar().constant() != 0; }

  /// Nothing outside it can depend on an input.
  Block *outermostBlockOfInputs() {
    Block *outermost = grad->getBlock();
    for (Value input : inputs)
      if (input.getParentRegion()->isAncestor(outermost->getParent()))
        outermost = input.getParentBlock();
    return outermost;
  }

  /// Inference has left out the inputs whose gradient is plainly None.
  void requireConnections() {
    for (Value input : inputs) {
      Dependence onInput(input.getParentBlock(), [&](Value value) { return value == input; });
      Answer answer = Answer::No;
      for (Value output : outputs)
        answer = std::max(answer, onInput.of(output));
      if (answer != Answer::Yes && flag(kAllowUnused))
        unsupported("a gradient that may or may not be None; pass allow_unused=False");
      if (answer == Answer::No)
        throw Refusal{Refusal::Kind::Invalid, "aten::grad: no output depends on one of the inputs"};
    }
  }

  Gradients seeds() {
    Datum given = datumOf(grad.getOperand(kSeeds));
    ArrayRef<Datum> items = given.isContainer() ? given.cell()->contents.parts() : given.parts();
    Gradients gradients;
    for (auto [index, output] : llvm::enumerate(outputs)) {
      bool isGiven = index < items.size() && !items[index].is(Datum::Kind::None);
      add(gradients, output, isGiven ? builder.spell(items[index]) : filled(output, 1));
    }
    return gradients;
  }

  Value callOn(StringRef callee, ValueRange arguments, Value like) {
    return OperatorOp::create(builder, like.getType(), callee, arguments).getResult(0);
  }

  Value filled(Value like, int64_t number) {
    Value scalar = builder.tensor(Scalar::integer(number), typeOf(like).getDType());
    return builder.copy(like, scalar, /*inPlace=*/false);
  }

  Value gradientOrZeros(const Gradients &gradients, Value value) {
    Value gradient = gradients.lookup(value);
    return gradient ? gradient : filled(value, 0);
  }

  bool varies(Value value) const {
    return dependence.of(originals.lookupOrDefault(value)) != Answer::No;
  }

  void add(Gradients &gradients, Value value, Value gradient) {
    if (!varies(value))
      return;
    if (gradient.getType() != value.getType())
      gradient = callOn(kGradientLike, {gradient, value}, value);
    Value &sum = gradients[value];
    sum =
        sum ? callOn("aten::add.Tensor", {sum, gradient, builder.spell(Scalar::integer(1))}, value)
            : gradient;
  }

  /// Takes the gradients back from `last` to the start of its block.
  void sweep(Operation *last, Gradients &gradients) {
    for (Operation *op = last; op; op = op->getPrevNode()) {
      auto seeds = llvm::map_to_vector(op->getResults(),
                                       [&](Value result) { return gradients.lookup(result); });
      if (llvm::none_of(seeds, [](Value seed) { return seed != nullptr; }))
        continue;
      builder.setLoc(op->getLoc());
      if (auto call = dyn_cast<OperatorOp>(op))
        throughCall(call, seeds, gradients);
      else if (auto write = dyn_cast<WriteBackOp>(op))
        throughWrite(write, seeds.front(), gradients);
      else if (auto branch = dyn_cast<BranchOp>(op))
        throughBranch(branch, seeds, gradients);
      else if (isa<WhileOp>(op) && !varyingUsedIn(op).empty())
        throw Obstacle{op, kLoop};
    }
  }

  void throughCall(OperatorOp op, ValueRange seeds, Gradients &gradients) {
    auto wanted =
        llvm::filter_to_vector(differentiableArguments(op), [&](Value x) { return varies(x); });
    if (wanted.empty())
      return;
    SmallVector<Value> arguments = {builder.spell(Text{op.getCallee().str()}),
                                    builder.spell(listOf(seeds)), builder.spell(listOf(wanted))};
    llvm::append_range(arguments, op.getArguments());
    auto pullBack =
        OperatorOp::create(builder, ValueRange(wanted).getTypes(), builder.getStringAttr(kPullBack),
                           arguments, op.getBindsAttr(), op.getDecisionsAttr());
    pullBack->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (auto [argument, gradient] : llvm::zip_equal(wanted, pullBack.getResults()))
      add(gradients, argument, gradient);
  }

  /// The written elements owe their gradient to the update, and the others to the base.
  void throughWrite(WriteBackOp op, Value seed, Gradients &gradients) {
    SmallVector<Value> arguments(op.getArguments());
    Value base = std::exchange(arguments.front(), seed);
    auto view = OperatorOp::create(builder, TypeRange(), op.getCallee(), arguments);
    bool isDetached = differentiableArguments(view).empty();
    view.erase();
    if (isDetached)
      throw Obstacle{op, "a gradient through a write that is hidden from autograd, by detach, "
                         ".data or no_grad"};
    add(gradients, op.getUpdate(), takeView(op, arguments));
    Value zeros = filled(op.getUpdate(), 0);
    auto rest = cast<WriteBackOp>(builder.clone(*op));
    rest.getUpdateMutable().set(zeros);
    rest.getArgumentsMutable().assign(arguments);
    add(gradients, base, rest);
  }

  Value takeView(WriteBackOp op, ValueRange arguments) {
    Scratch scratch(op.getContext());
    SmallVector<Type> types;
    for (Value core : Replay(op, scratch).run(op.getCallee(), arguments))
      types.push_back(TensorType::get(op.getContext(), shapeOf(core), dtypeOf(core)));
    auto view = OperatorOp::create(builder, types, op.getCalleeAttr(), arguments, nullptr,
                                   op.getDecisionsAttr());
    view->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    return view.getResult(op.getIndex());
  }

  /// The tensors from outside that `op` and the ops inside it use.
  SmallVector<Value> varyingUsedIn(Operation *op) const {
    SetVector<Value> used;
    op->walk([&](Operation *nested) {
      for (Value value : nested->getOperands())
        for (Value tensor : tensorsIn(value))
          if (varies(tensor) && !op->isAncestor(tensor.getParentRegion()->getParentOp()))
            used.insert(tensor);
    });
    return used.takeVector();
  }

  /// What a branch computed is not visible after it, so the gradient's branch computes it again.
  void throughBranch(BranchOp op, ValueRange seeds, Gradients &gradients) {
    SmallVector<Value> used = varyingUsedIn(op);
    if (used.empty())
      return;
    auto backward = BranchOp::create(builder, ValueRange(used).getTypes(), op.getCondition(),
                                     builder.getArrayAttr({}));
    for (auto [source, target] : llvm::zip_equal(op->getRegions(), backward->getRegions())) {
      OpBuilder::InsertionGuard guard(builder);
      Block *block = builder.createBlock(&target);
      IRMapping copies;
      for (Operation &each : source.front().without_terminator())
        builder.clone(each, copies);
      for (auto [original, copy] : copies.getValueMap())
        originals.map(copy, originals.lookupOrDefault(original));
      Operation *last = block->empty() ? nullptr : &block->back();
      Gradients inside;
      for (auto [yielded, seed] : llvm::zip_equal(source.front().back().getOperands(), seeds))
        if (seed)
          add(inside, copies.lookupOrDefault(yielded), seed);
      sweep(last, inside);
      YieldOp::create(builder, llvm::map_to_vector(used, [&](Value value) {
                        return gradientOrZeros(inside, value);
                      }));
    }
    for (auto [value, gradient] : llvm::zip_equal(used, backward.getResults()))
      add(gradients, value, gradient);
  }

  OperatorOp grad;
  CallBuilder builder;
  SmallVector<Value> outputs, inputs;
  Block *scope;
  Dependence dependence;
  /// For each value that is computed again, the one that `dependence` knows.
  IRMapping originals;
};

LogicalResult differentiate(OperatorOp grad) {
  try {
    return reportingRefusals(grad, [&] { Differentiator(grad).run(); });
  } catch (const Obstacle &obstacle) {
    InFlightDiagnostic error = emitError(obstacle.op->getLoc(), "no support for ") << obstacle.what;
    error.attachNote(grad.getLoc()) << "the gradient is asked for here";
    return error;
  }
}

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  void runOnOperation() override {
    if (failed(requireInferred(getOperation(), getArgument())))
      return signalPassFailure();
    for (func::FuncOp method : methodsOf(getOperation())) {
      SmallVector<OperatorOp> grads;
      Operation *write = nullptr;
      method.walk([&](OperatorOp op) {
        if (op.getCallee() == kGrad)
          grads.push_back(op);
        if (isWrite(op))
          write = op;
      });
      if (write && !grads.empty()) {
        write->emitError("--kiln-differentiate needs tensors that never change: run "
                         "--kiln-functionalize first");
        return signalPassFailure();
      }
      for (OperatorOp grad : grads)
        if (failed(differentiate(grad)))
          return signalPassFailure();
      eraseUnusedLiterals(method);
    }
  }
};

} // namespace
} // namespace kiln::ts
