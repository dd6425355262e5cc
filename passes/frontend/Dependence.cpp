#include "passes/frontend/Dependence.h"

#include "dialects/ts/gradients/Autograd.h"
#include "passes/frontend/Calls.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Answer = Dependence::Answer;

bool canHaveGradient(Value value) {
  auto type = dyn_cast<TensorType>(value.getType());
  return type && type.getDType() != DType::Bool && !isInteger(type.getDType());
}

bool isOneOf(StringRef callee, StringRef names) {
  return llvm::is_contained(llvm::split(names, ' '), callee);
}

/// PyTorch's autograd takes the results of these for constants.
bool lacksDerivative(StringRef callee) {
  return callee == "aten::histc" ||
         (callee.starts_with("aten::special_") &&
          (callee.contains("bessel_") || callee.contains("_polynomial_")));
}

/// A factory takes only sizes and a dtype from its tensor.
bool stopsGradients(StringRef callee) {
  return isOneOf(
             callee,
             "aten::detach aten::detach_copy prim::data kiln::complex_detach kiln::complex_data") ||
         lacksDerivative(callee) || callee.starts_with("aten::new_") ||
         (callee.starts_with("aten::") && callee.split('.').first.ends_with("_like"));
}

bool takesOnlyTypeOfOther(StringRef callee) {
  return callee == kGradientLike || isOneOf(callee, "aten::type_as aten::to.other aten::expand_as "
                                                    "aten::view_as aten::reshape_as");
}

} // namespace

SmallVector<Value> differentiableArguments(Operation *call) {
  ValueRange arguments = call->getOperands();
  if (auto op = dyn_cast<OperatorOp>(call)) {
    constexpr unsigned kCreateGraph = 4;
    StringRef callee = op.getCallee();
    if (stopsGradients(callee) ||
        (callee == kGrad && datumOf(arguments[kCreateGraph]).scalar().constant() == 0))
      return {};
    if (takesOnlyTypeOfOther(callee))
      arguments = arguments.take_front();
  } else if (isa<WriteBackOp>(call)) {
    arguments = arguments.take_front(2);
  }
  SetVector<Value> distinct;
  distinct.insert_range(llvm::make_filter_range(tensorsIn(arguments), canHaveGradient));
  return distinct.takeVector();
}

Dependence::Dependence(ArrayRef<Block *> blocks, Test isSource) {
  for (Block *block : blocks) {
    if (block != blocks.front())
      for (Value carried : block->getArguments()) {
        raise(carried, Answer::Maybe);
        storages[carried] = nullptr;
      }
    visit(*block, isSource);
  }
}

Answer Dependence::of(Value tensor) const {
  Value storage = storageOf(tensor);
  bool mayBeWritten =
      storage ? written.contains(storage) || written.contains({}) : !written.empty();
  return std::max(answers.lookup(tensor),
                  mayBeWritten && canHaveGradient(tensor) ? Answer::Maybe : Answer::No);
}

bool Dependence::raise(Value value, Answer answer) {
  if (!canHaveGradient(value) || answer <= answers.lookup(value))
    return false;
  answers[value] = answer;
  return true;
}

Value Dependence::storageOf(Value tensor) const { return storages.lookup_or(tensor, tensor); }

void Dependence::visit(Block &block, Test isSource) {
  auto noteSources = [&](ValueRange values) {
    for (Value value : llvm::make_filter_range(values, isSource))
      raise(value, Answer::Yes);
  };
  noteSources(block.getArguments());
  for (Operation &op : block) {
    if (auto branch = dyn_cast<BranchOp>(op))
      visitBranch(branch, isSource);
    else if (auto loop = dyn_cast<WhileOp>(op))
      visitLoop(loop, isSource);
    else if (isa<OperatorOp, WriteBackOp>(op) && !isLiteral(&op))
      visitCall(&op);
    noteSources(op.getResults());
  }
}

void Dependence::visitCall(Operation *call) {
  SmallVector<Value> arguments = differentiableArguments(call);
  Answer answer = Answer::No;
  for (Value argument : arguments)
    answer = std::max(answer, of(argument));
  auto op = dyn_cast<OperatorOp>(call);
  // A gradient may turn out to be a constant.
  if (op && op.getCallee() == kGrad)
    answer = std::min(answer, Answer::Maybe);
  if (isWrite(call) && answer != Answer::No) {
    Value target = call->getOperand(0);
    written.insert(storageOf(target));
    if (target.getParentBlock() == call->getBlock())
      raise(target, answer);
  }
  bool shares = op && !arguments.empty() && calleeOf(op).functional->aliasing() != Aliasing::None;
  for (Value result : call->getResults()) {
    raise(result, answer);
    if (shares)
      storages[result] = storageOf(arguments.front());
  }
}

void Dependence::visitBranch(BranchOp op, Test isSource) {
  Block &first = op.getThenRegion().front(), &second = op.getElseRegion().front();
  visit(first, isSource);
  visit(second, isSource);
  for (auto [result, a, b] :
       llvm::zip_equal(op.getResults(), first.back().getOperands(), second.back().getOperands())) {
    raise(result, of(a) == of(b) ? of(a) : Answer::Maybe);
    storages[result] = nullptr;
  }
}

void Dependence::visitLoop(WhileOp op, Test isSource) {
  Block &body = op.getBody().front();
  for (Value value :
       llvm::concat<Value>(ValueRange(body.getArguments()), ValueRange(op.getResults())))
    storages[value] = nullptr;
  for (bool changed = true; changed;) {
    size_t writes = written.size();
    visit(body, isSource);
    changed = written.size() != writes;
    for (auto [carried, result, first, next] : llvm::zip_equal(
             body.getArguments(), op.getResults(), op.getInputs(), body.back().getOperands())) {
      Answer answer = std::min(std::max(of(first), of(next)), Answer::Maybe);
      changed |= raise(carried, answer);
      raise(result, answer);
    }
  }
}

} // namespace kiln::ts
