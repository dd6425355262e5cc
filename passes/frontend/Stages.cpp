#include "passes/frontend/Stages.h"

#include "dialects/kiln/Signature.h"
#include "passes/frontend/Calls.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace kiln::ts {
namespace {

bool isTsType(Type type) { return isa<TsDialect>(type.getDialect()); }

bool isKnownTensor(Type type) {
  auto tensor = dyn_cast<TensorType>(type);
  return tensor && tensor.isKnown();
}

bool inferenceLeaves(Operation *op) {
  if (auto method = dyn_cast<func::FuncOp>(op))
    return method->hasAttr(signature::kNesting) && method.getBody().hasOneBlock() &&
           llvm::all_of(method.getArgumentTypes(), isKnownTensor);
  if (auto call = dyn_cast<OperatorOp>(op))
    return OperatorTable::get().lookup(call.getCallee()) &&
           llvm::all_of(op->getResultTypes(),
                        [](Type type) { return isKnownTensor(type) || isa<FloatType>(type); });
  if (auto write = dyn_cast<WriteBackOp>(op))
    return OperatorTable::get().lookup(write.getCallee()).has_value();
  if (isa<UninitializedOp>(op))
    return isa<AnyType>(op->getResult(0).getType()) || isKnownTensor(op->getResult(0).getType());
  if (isa<YieldOp, func::ReturnOp>(op))
    return llvm::all_of(op->getOperandTypes(), isKnownTensor);
  return isLiteral(op) || isa<ReadOp, BranchOp, WhileOp, LoadOp, StoreOp, CheckOp>(op);
}

Operation *findUninferred(ModuleOp module) {
  Operation *found = nullptr;
  for (func::FuncOp method : methodsOf(module))
    method.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!found && !inferenceLeaves(op))
        found = op;
    });
  return found;
}

} // namespace

SmallVector<func::FuncOp> methodsOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [](func::FuncOp method) {
    auto stopAtTs = [](Operation *op) {
      return isa_and_present<TsDialect>(op->getDialect()) ? WalkResult::interrupt()
                                                          : WalkResult::advance();
    };
    return llvm::any_of(method.getArgumentTypes(), isTsType) ||
           method.walk(stopAtTs).wasInterrupted();
  });
}

bool isInferred(ModuleOp module) { return !findUninferred(module); }

LogicalResult requireInferred(ModuleOp module, StringRef pass) {
  if (Operation *op = findUninferred(module))
    return op->emitError() << "--" << pass << " needs types: run --kiln-infer-types first";
  return success();
}

LogicalResult reportingRefusals(Operation *op, function_ref<void()> work) {
  try {
    work();
    return success();
  } catch (const Refusal &refusal) {
    bool isInvalid = refusal.kind == Refusal::Kind::Invalid;
    return op->emitError() << (isInvalid ? "" : "no support for ") << refusal.str();
  }
}

void replaceBody(func::FuncOp method, std::unique_ptr<Block> body) {
  method.setType(FunctionType::get(method.getContext(), body->getArgumentTypes(),
                                   body->getTerminator()->getOperandTypes()));
  method.eraseBody();
  method.getBody().push_back(body.release());
}

void eraseUnusedLiterals(func::FuncOp method) {
  method.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->use_empty() && (isLiteral(op) || isa<ReadOp>(op)))
      op->erase();
  });
}

} // namespace kiln::ts
