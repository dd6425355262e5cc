#include "dialects/kiln/Symbols.h"
#include "dialects/ts/gradients/Autograd.h"
#include "passes/frontend/Calls.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"
#include "passes/frontend/UnreadFaults.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_TSTOCOREPASS
#include "passes/frontend/Passes.h.inc"

namespace {

/// The input of `view`, with the elements that `view` shows replaced by `update`.
Value invert(Graph &graph, Operation *view, Value update) {
  Value input = view->getOperand(0);
  if (auto permute = dyn_cast<PermuteOp>(view)) {
    Ints inverse(rankOf(input));
    for (auto [to, from] : llvm::enumerate(permute.getOrder()))
      inverse[from] = static_cast<int64_t>(to);
    return graph.permute(update, inverse);
  }
  if (auto slice = dyn_cast<SliceOp>(view)) {
    Shape starts(rankOf(input), 0);
    Shape steps(rankOf(input), 1);
    starts[slice.getDim()] = slice.getStart();
    steps[slice.getDim()] = slice.getStep();
    return graph.insert(input, update, starts, steps);
  }
  return graph.reshape(update, shapeOf(input));
}

void eraseRepeatedChecks(Block &block, DenseSet<Attribute> passed) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    for (Region &region : op.getRegions())
      eraseRepeatedChecks(region.front(), passed);
    if (auto check = dyn_cast<CheckOp>(op);
        check && !passed.insert(check.getConditionAttr()).second)
      check.erase();
  }
}

class Lowering {
public:
  Lowering(func::FuncOp method, UnreadFaults &faults)
      : builder(method.getLoc(), method.getContext()), faults(faults) {}

  LogicalResult lowerBlock(Block &source, Block &target) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(&target);
    for (BlockArgument argument : source.getArguments())
      core.map(argument, target.addArgument(coreTypeOf(argument.getType()), argument.getLoc()));
    for (Operation &op : source) {
      if (isLiteral(&op))
        continue;
      builder.setLoc(op.getLoc());
      if (isWrite(&op))
        return op.emitError("--kiln-ts-to-core needs tensors that never change: run "
                            "--kiln-functionalize first");
      if (auto call = dyn_cast<OperatorOp>(op); call && call.getCallee() == kGrad)
        return op.emitError("--kiln-ts-to-core takes no gradients: run --kiln-differentiate first");
      if (failed(reportingRefusals(&op, [&] { lower(&op); })) || failed(lowerRegions(&op)))
        return failure();
    }
    return success();
  }

private:
  Value import(Value value) {
    if (!core.contains(value))
      rejectAlteredCall();
    return core.lookup(value);
  }

  SmallVector<Value> import(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return import(value); });
  }

  Replay replay(Operation *op) {
    return {op, builder, [this](Value value) { return import(value); }};
  }

  void lower(Operation *op) {
    Graph graph(builder, op->getLoc());
    auto types = llvm::map_to_vector(op->getResultTypes(),
                                     [](Type type) -> Type { return coreTypeOf(type); });
    auto define = [&](Operation *lowered) { core.map(op->getResults(), lowered->getResults()); };
    TypeSwitch<Operation *>(op)
        .Case([&](OperatorOp op) { expand(op, graph); })
        .Case([&](WriteBackOp op) { core.map(op.getResult(), writeBack(op, graph)); })
        .Case([&](CheckOp op) { builder.clone(*op); })
        .Case([&](ReadOp op) { define(kiln::ReadOp::create(builder, types[0], op.getSymbol())); })
        .Case([&](LoadOp op) { define(ReadStateOp::create(builder, types[0], op.getSymbol())); })
        .Case([&](StoreOp op) {
          WriteStateOp::create(builder, op.getSymbol(), import(op.getValue()));
        })
        .Case([&](UninitializedOp op) {
          core.map(op.getResult(), graph.constant(0, shapeOf(types[0]), dtypeOf(types[0])));
        })
        .Case([&](BranchOp op) {
          define(kiln::IfOp::create(builder, types, op.getConditionAttr(), op.getDefines()));
        })
        .Case([&](WhileOp op) {
          define(kiln::WhileOp::create(builder, types, op.getConditionAttr(), op.getDefines(),
                                       op.getInitialAttr(), import(op.getInputs())));
        })
        .Case([&](YieldOp op) {
          kiln::YieldOp::create(builder, op.getSizes().value_or(Shape()), import(op.getValues()));
        })
        .Case(
            [&](func::ReturnOp op) { func::ReturnOp::create(builder, import(op.getOperands())); });
  }

  /// Fills the regions of the op that was built last.
  LogicalResult lowerRegions(Operation *op) {
    if (op->getNumRegions() == 0)
      return success();
    Operation &lowered = builder.getBlock()->back();
    for (auto [source, target] : llvm::zip_equal(op->getRegions(), lowered.getRegions()))
      if (failed(lowerBlock(source.front(), target.emplaceBlock())))
        return failure();
    return success();
  }

  void expand(OperatorOp op, Graph &graph) {
    Block *block = builder.getBlock();
    Operation *last = block->empty() ? nullptr : &block->back();
    SmallVector<Value> values = replay(op).run(op);
    // A gradient has the indices of a call that has been noted.
    if (op.getCallee() != kPullBack)
      faults.noteCall({last ? ++last->getIterator() : block->begin(), block->end()},
                      import(tensorsIn(op.getArguments())));
    if (values.size() != op.getNumResults())
      rejectAlteredCall();
    for (auto [result, value] : llvm::zip_equal(op.getResults(), values)) {
      RankedTensorType type = coreTypeOf(result.getType());
      if (dtypeOf(type) != dtypeOf(value) || type.getRank() != rankOf(value) ||
          (type.hasStaticShape() && cast<ShapedType>(value.getType()).hasStaticShape() &&
           type != value.getType()))
        rejectAlteredCall();
      // Inference may have written a size otherwise, such as by a name.
      for (auto [found, inferred] : llvm::zip_equal(shapeOf(value), shapeOf(type)))
        graph.check(equal(found, inferred), "a size is {0}, where {1} was inferred",
                    {found, inferred});
      core.map(result, graph.reshape(value, shapeOf(type)));
    }
  }

  Value writeBack(WriteBackOp op, Graph &graph) {
    SmallVector<Value> views = replay(op).run(op.getCallee(), op.getArguments());
    if (op.getIndex() >= views.size())
      rejectAlteredCall();
    Value base = import(op.getArguments().front());
    Value view = views[op.getIndex()];
    Value update = graph.reshape(import(op.getUpdate()), shapeOf(view));
    for (; view != base; view = view.getDefiningOp()->getOperand(0)) {
      if (!isa_and_present<ReshapeOp, PermuteOp, SliceOp>(view.getDefiningOp()))
        unsupported("a write through " + op.getCallee());
      update = invert(graph, view.getDefiningOp(), update);
    }
    return update;
  }

  ImplicitLocOpBuilder builder;
  IRMapping core;
  UnreadFaults &faults;
};

struct TsToCorePass : impl::TsToCorePassBase<TsToCorePass> {
  void runOnOperation() override {
    if (failed(requireInferred(getOperation(), getArgument())))
      return signalPassFailure();
    for (func::FuncOp method : methodsOf(getOperation())) {
      auto body = std::make_unique<Block>();
      UnreadFaults faults;
      if (failed(Lowering(method, faults).lowerBlock(method.front(), *body)))
        return signalPassFailure();
      eraseRepeatedChecks(*body, {});
      replaceBody(method, std::move(body));
      faults.addChecks(method);
      if (failed(verifySymbolsAreDefined(method)))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace kiln::ts
