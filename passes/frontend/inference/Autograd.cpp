// How the evaluator follows what a method tells autograd. It leaves that as views: `kiln::track`
// where gradients start, and `aten::detach` where they stop.

#include "dialects/ts/gradients/Autograd.h"
#include "dialects/ts/expansion/Complex.h"
#include "passes/frontend/Dependence.h"
#include "passes/frontend/inference/Evaluator.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Answer = Dependence::Answer;

bool calls(Operation *op, StringRef callee) {
  auto call = dyn_cast_if_present<OperatorOp>(op);
  return call && call.getCallee() == callee;
}

bool startsGradients(Value tensor) {
  Operation *maker = tensor.getDefiningOp();
  return maker && (calls(maker, kTrack) || maker->hasAttr(kRequiresGrad));
}

/// The views that `requires_grad_` has made of `tensor`. After a branch, the tensor no longer
/// stands for a view that was made in there.
SmallVector<Value> flagsOf(Value tensor) {
  SmallVector<Value> views;
  for (Operation *user : tensor.getUsers())
    if (calls(user, kTrack))
      views.push_back(user->getResult(0));
  return views;
}

Value withoutFlag(Value tensor) {
  return calls(tensor.getDefiningOp(), kTrack) ? tensor.getDefiningOp()->getOperand(0) : tensor;
}

bool isDetachedView(Value tensor) {
  for (auto op = tensor.getDefiningOp<OperatorOp>();
       op && calleeOf(op).functional->aliasing() != Aliasing::None;
       op = op.getOperand(0).getDefiningOp<OperatorOp>())
    if (differentiableArguments(op).empty())
      return true;
  return false;
}

/// `datum`, with the view that `callee` makes in place of each tensor of floats.
Datum wrapped(CallBuilder &builder, StringRef callee, const Datum &datum) {
  if (datum.is(Kind::Tensor) && isFloat(datum.tensor().dtype()))
    return Datum::itself(
        builder.call(callee, datum, datum.tensor().identity().getType()).getResult(0));
  if (!datum.is(Kind::List) && !datum.is(Kind::Tuple))
    return datum;
  std::vector<Datum> items;
  for (const Datum &item : datum.is(Kind::List) ? datum.items() : datum.parts().vec())
    items.push_back(wrapped(builder, callee, item));
  return datum.is(Kind::List) ? Datum::list(std::move(items))
                              : Datum::tuple(std::move(items), datum.fields().vec());
}

bool isContiguousCall(Operation *op) { return calls(op, "aten::contiguous"); }

/// `contiguous` may return the very tensor that it is given, whose uses then count for both.
bool mayHaveAnotherName(Value input) {
  Value plain = withoutFlag(input);
  Operation *maker = plain.getDefiningOp();
  return (plain != input && llvm::any_of(plain.getUsers(), isContiguousCall)) ||
         (isContiguousCall(maker) && !maker->getOperand(0).hasOneUse());
}

/// Whether autograd would find a way from `input` to one of `outputs`.
Answer connection(ArrayRef<Block *> blocks, const Tensor &input, ArrayRef<Tensor> outputs) {
  auto reachesOutput = [&](Value source) {
    Dependence dependence(blocks, [&](Value value) { return value == source; });
    Answer answer = Answer::No;
    for (const Tensor &output : outputs)
      answer = std::max(answer, dependence.of(output.identity()));
    return answer;
  };
  for (Value view : flagsOf(withoutFlag(input.identity())))
    if (view != input.identity() && reachesOutput(view) != Answer::No)
      unsupported("a gradient for a tensor whose requires_grad is set in a run-time branch");
  if (mayHaveAnotherName(input.identity()))
    unsupported("a gradient for a tensor that `contiguous` may have given another name; clone it");
  return reachesOutput(input.identity());
}

} // namespace

void Evaluator::startAutograd(Operation *method) {
  method->walk([&](OperatorOp op) {
    if (op.getCallee() == kGrad)
      gradMode = std::make_shared<Cell>(Scalar::boolean(1));
  });
}

std::optional<Datum> Evaluator::callAutograd(StringRef name, ArrayRef<Datum> arguments) {
  if (!gradMode)
    return std::nullopt;
  if (name == "aten::is_grad_enabled")
    return gradMode->contents;
  if (name == "aten::set_grad_enabled" && arguments.size() == 1) {
    write(gradMode, arguments[0]);
    return Datum();
  }
  if (name == "prim::requires_grad" && arguments.size() == 1)
    return queryRequiresGrad(arguments[0]);
  if (name == "aten::requires_grad_" && arguments.size() == 2)
    return setRequiresGrad(arguments[0], arguments[1]);
  if (name == kGrad && arguments.size() == 6)
    return takeGradients(arguments);
  return std::nullopt;
}

Datum Evaluator::queryRequiresGrad(const Datum &tensor) {
  return inspect([&] {
    auto self = as<Datum>(tensor);
    if (isComplexTensor(self))
      self = Datum::itself(pairsOf(self));
    if (!self.is(Kind::Tensor))
      return toDatum(false);
    Value value = self.tensor().identity();
    Answer answer = Dependence(openBlocks, startsGradients).of(value);
    if (answer == Answer::Maybe || !flagsOf(value).empty())
      unsupported("asking for requires_grad where control flow or a write decides it");
    return toDatum(answer == Answer::Yes);
  });
}

// From here on every name for the tensor stands for the view, so earlier uses are not affected.
Datum Evaluator::setRequiresGrad(const Datum &tensor, const Datum &flag) {
  return inspect([&] {
    auto self = as<Datum>(tensor);
    bool isWanted = as<bool>(flag);
    if (isComplex(self))
      unsupported("a gradient for " + self.describe());
    if (!self.is(Kind::Tensor))
      unsupported("a gradient for a number that a trace recorded as a tensor");
    if (isWanted && !isFloat(self.tensor().dtype()))
      reject("only a tensor of floats can require gradients");
    Value value = self.tensor().identity();
    Answer answer = Dependence(openBlocks, startsGradients).of(value);
    if (answer == (isWanted ? Answer::Yes : Answer::No))
      return self;
    if (isWanted && answer == Answer::Maybe && !value.use_empty())
      unsupported("requires_grad_ of a tensor that may or may not have that flag; detach it first");
    bool isInLoop = llvm::any_of(llvm::drop_begin(openBlocks),
                                 [](Block *block) { return !block->args_empty(); });
    if (value.getParentBlock() != builder.getBlock() && (isInLoop || !isWanted))
      unsupported("changing requires_grad under control flow; detach the tensor there first");
    Value view =
        builder.call(isWanted ? kTrack : "aten::detach", self, value.getType()).getResult(0);
    knowledge.reshaped[value] = view;
    return Datum::itself(view);
  });
}

Evaluator::Datums Evaluator::seenByAutograd(StringRef callee, const Datums &arguments,
                                            bool writes) {
  if (!gradMode || callee == kGrad)
    return arguments;
  const Datum &mode = gradMode->contents;
  std::optional<double> isEnabled = mode.isNumber() ? mode.scalar().constant() : std::nullopt;
  if (!isEnabled)
    unsupported("turning gradients on or off by a value that is known only at run time");
  if (isEnabled == 0)
    return wrapped(builder, callee == "aten::contiguous" ? kDetachIfCopied : "aten::detach",
                   Datum::tuple(arguments))
        .parts();
  // A write goes to the tensor behind the view, and later reads of the view would detach it.
  if (writes && isDetachedView(arguments.front().tensor().identity())) {
    Dependence tracked(openBlocks, startsGradients);
    for (const Datum &argument : arguments)
      if (argument.is(Kind::Tensor) && tracked.of(argument.tensor().identity()) != Answer::No)
        unsupported("writing what requires gradients into a detached tensor; clone that first");
  }
  return arguments;
}

Datum Evaluator::takeGradients(ArrayRef<Datum> arguments) {
  Datums reduced = arguments.vec();
  SmallVector<Answer> connections;
  Datum used = inspect([&] {
    if (!connections.empty())
      unsupported("gradients of tensors that a run-time branch chooses");
    auto outputs = as<std::vector<Tensor>>(arguments[0]);
    auto inputs = as<std::vector<Tensor>>(arguments[1]);
    Datums kept;
    for (const Tensor &input : inputs) {
      connections.push_back(connection(openBlocks, input, outputs));
      if (connections.back() != Answer::No)
        kept.push_back(Datum::itself(input));
    }
    // Inference then starts again, and unrolls every loop that it can.
    if (setting.hasKeptLoop && llvm::is_contained(connections, Answer::Maybe))
      unsupported("a gradient through a loop that is not unrolled");
    Dependence tracked(openBlocks, startsGradients);
    auto lacksFlag = [&](const Tensor &x) { return tracked.of(x.identity()) == Answer::No; };
    if (llvm::any_of(inputs, lacksFlag))
      reject("an input of torch.autograd.grad does not require gradients; call requires_grad_() "
             "on it in the model");
    if (llvm::any_of(outputs, lacksFlag))
      reject("an output of torch.autograd.grad does not require gradients");
    if (kept.size() < inputs.size() && !as<bool>(arguments[5]))
      reject("no output of torch.autograd.grad depends on input {0}; pass allow_unused=True",
             {llvm::find(connections, Answer::No) - connections.begin()});
    return Datum::list(kept);
  });
  if (used.is(Kind::Unknown))
    return used;
  reduced[1] = used;
  Datums found = unpack(call(kGrad, reduced), used.cell()->contents.parts().size());
  Datums gradients;
  const Datum *next = found.data();
  for (Answer answer : connections) {
    gradients.push_back(answer != Answer::No ? *next++ : Datum());
    // The definition's zeros are not their values.
    if (gradients.back().is(Kind::Tensor))
      knowledge.numbers.erase(gradients.back().tensor().identity());
  }
  return Datum::list(std::move(gradients));
}

} // namespace kiln::ts
