// Gives long loops the way out that `abi::Alarm` describes.

#include "lib/Runtime/Abi.h"
#include "passes/targets/cpu/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ADDPOLLSPASS
#include "passes/targets/cpu/Passes.h.inc"

namespace {

/// So many iterations take a millisecond or less, unless each calls a tile.
constexpr double kMostBetweenPolls = 65536;

/// Kernels' loops count from 0 in steps of 1.
double mostIterations(Operation *loop) {
  if (auto most = loop->getAttrOfType<IntegerAttr>(program::kMostIterations))
    return static_cast<double>(most.getInt());
  auto counted = dyn_cast<scf::ForOp>(loop);
  std::optional<int64_t> end =
      counted ? getConstantIntValue(counted.getUpperBound()) : std::nullopt;
  return end ? static_cast<double>(*end) : INFINITY;
}

/// Lists the last op of each loop in `op` that needs a poll. Gives the iterations without one.
double findLongLoops(Operation *op, SmallVector<Operation *> &ends) {
  double within = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      within += findLongLoops(&inner, ends);
  if (!isa<scf::ForOp, scf::WhileOp>(op))
    return within;
  double total = mostIterations(op) * std::max(within, 1.0);
  if (total <= kMostBetweenPolls)
    return total;
  ends.push_back(op->getRegions().back().front().getTerminator());
  return 1;
}

/// A program's loops are branches already.
void findBranchesBack(func::FuncOp function, SmallVector<Operation *> &ends) {
  DominanceInfo dominance;
  for (Block &block : function)
    if (llvm::any_of(block.getSuccessors(),
                     [&](Block *next) { return dominance.dominates(next, &block); }))
      ends.push_back(block.getTerminator());
}

LogicalResult lowerToBranches(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*function.getContext());
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(function, target, std::move(patterns));
}

class PollWriter {
public:
  explicit PollWriter(ModuleOp module)
      : builder(module.getLoc(), module.getContext()), integer(builder.getI64Type()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())) {
    builder.setInsertionPointToEnd(module.getBody());
    Type type = LLVM::LLVMStructType::getLiteral(module.getContext(), {integer, pointer});
    alarm = LLVM::GlobalOp::create(builder, type, /*isConstant=*/false, LLVM::Linkage::External,
                                   abi::kAlarmSymbol, Attribute());
    alarm.setVisibility_(LLVM::Visibility::Protected);
    builder.createBlock(&alarm.getInitializerRegion());
    LLVM::ReturnOp::create(builder, LLVM::ZeroOp::create(builder, type).getResult());
  }

  /// At a loop's end, the way out does not keep invariant loads from being hoisted.
  LogicalResult addBefore(ArrayRef<Operation *> ends, func::FuncOp function) {
    auto loads = llvm::map_to_vector(ends, [&](Operation *end) {
      builder.setInsertionPoint(end);
      return LLVM::LoadOp::create(builder, integer, LLVM::AddressOfOp::create(builder, alarm),
                                  /*alignment=*/0, /*isVolatile=*/true);
    });
    if (failed(lowerToBranches(function)))
      return failure();
    Block *exit = appendBlock(function);
    // A program returns a status, and a kernel nothing.
    func::ReturnOp::create(builder, SmallVector<Value>(function.getNumResults(), constant(1)));
    for (LLVM::LoadOp raised : loads) {
      Block *rest = raised->getBlock()->splitBlock(raised->getNextNode());
      Block *asking = appendBlock(function);
      branchIfSet(callPoll(raised.getAddr()), exit, rest);
      builder.setInsertionPointAfter(raised);
      branchIfSet(raised, asking, rest);
    }
    return success();
  }

private:
  Block *appendBlock(func::FuncOp function) {
    return builder.createBlock(&function.getBody(), function.end());
  }

  Value constant(int64_t value) { return LLVM::ConstantOp::create(builder, integer, value); }

  void branchIfSet(Value value, Block *rare, Block *usual) {
    Value isSet = LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::ne, value, constant(0));
    LLVM::CondBrOp::create(builder, isSet, rare, ValueRange(), usual, ValueRange(),
                           std::pair(1u, 1u << 20));
  }

  Value callPoll(Value address) {
    Value field = LLVM::GEPOp::create(builder, pointer, alarm.getType(), address,
                                      ArrayRef<LLVM::GEPArg>{0, 1});
    Value poll = LLVM::LoadOp::create(builder, pointer, field);
    auto call = LLVM::CallOp::create(builder, LLVM::LLVMFunctionType::get(integer, {}), poll);
    // It touches none of the code's memory, so it is in the way of no optimization.
    using enum LLVM::ModRefInfo;
    call.setMemoryEffectsAttr(builder.getAttr<LLVM::MemoryEffectsAttr>(
        NoModRef, NoModRef, /*inaccessibleMem=*/ModRef, NoModRef, NoModRef, NoModRef));
    return call.getResult();
  }

  ImplicitLocOpBuilder builder;
  Type integer, pointer;
  LLVM::GlobalOp alarm;
};

struct AddPollsPass : impl::AddPollsPassBase<AddPollsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto role = module->getAttrOfType<StringAttr>(program::kRole);
    if (role && role == program::kPrepareCode)
      return;
    DenseSet<StringRef> called;
    module.walk([&](func::CallOp call) { called.insert(call.getCallee()); });
    std::optional<PollWriter> writer;
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (called.contains(function.getName()))
        continue;
      SmallVector<Operation *> ends;
      findLongLoops(function, ends);
      findBranchesBack(function, ends);
      if (!ends.empty() &&
          failed((writer ? *writer : writer.emplace(module)).addBefore(ends, function)))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace kiln
