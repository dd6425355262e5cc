#include "dialects/kiln/Signature.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Functions.h"
#include "passes/graph/Views.h"
#include "passes/precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_NARROW64BITPASS
#include "passes/precision/Passes.h.inc"

namespace {

bool isWide(Value value) { return byteWidth(dtypeOf(value)) == 8; }

DType narrowDTypeOf(Value value) { return isFloat(dtypeOf(value)) ? DType::F32 : DType::I32; }

/// Whether the result's dtype is set by the op's definition, or by something outside the method.
bool hasFixedResult(Operation *op) {
  return isa<ReadOp, ReadStateOp, IotaOp, SizeOp, ArgsortOp, ExternOp>(op);
}

bool hasFixedDType(OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (isa<GatherOp, ScatterOp>(op))
    return operand.getOperandNumber() >= (isa<GatherOp>(op) ? 1 : 2);
  return isa<func::ReturnOp, WriteStateOp, BindOp, ExternOp>(op);
}

class Narrowing {
public:
  LogicalResult run(func::FuncOp method) {
    eraseUnusedOps(method);
    SmallVector<Operation *> ops;
    SmallVector<std::pair<OpOperand *, DType>> wideUses;
    method.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      for (OpOperand &operand : op->getOpOperands())
        if (isWide(operand.get()) && hasFixedDType(operand))
          wideUses.emplace_back(&operand, dtypeOf(operand.get()));
    });
    for (BlockArgument input : method.getArguments())
      if (isWide(input) && !input.use_empty()) {
        inputs.insert(signature::inputName(method, input.getArgNumber()));
        castAfter(input, /*checked=*/true);
      }
    if (!llvm::all_of(ops, [&](Operation *op) { return succeeded(narrow(op)); }))
      return failure();
    for (auto [operand, dtype] : wideUses) {
      OpBuilder builder(operand->getOwner());
      operand->set(Graph(builder, operand->getOwner()->getLoc()).cast(operand->get(), dtype));
    }
    eraseUnusedOps(method);
    return success();
  }

  void warn(MLIRContext *context) const {
    InFlightDiagnostic warning = emitWarning(UnknownLoc::get(context));
    if (integerOps + floatOps == 0 && inputs.empty()) {
      warning << "--narrow-64bit found nothing to narrow";
      return;
    }
    warning << "--narrow-64bit computes " << integerOps << " i64 ops in i32 and " << floatOps
            << " f64 ops in f32; results that overflow or need the precision will be wrong";
    if (!inputs.empty())
      warning.attachNote() << "narrowed inputs, whose values must fit: "
                           << llvm::join(inputs, ", ");
  }

private:
  static void castAfter(Value value, bool checked) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    Value narrowed = Graph(builder, value.getLoc()).cast(value, narrowDTypeOf(value), checked);
    value.replaceAllUsesExcept(narrowed, narrowed.getDefiningOp());
  }

  static void retype(Value value) {
    if (isWide(value))
      value.setType(tensorType(shapeOf(value), narrowDTypeOf(value), value.getContext()));
  }

  LogicalResult narrow(Operation *op) {
    auto wide = llvm::find_if(op->getResults(), isWide);
    if (wide == op->getResults().end())
      return success();
    if (auto constant = dyn_cast<ConstantOp>(op))
      return narrowConstant(constant);
    ++(isFloat(dtypeOf(*wide)) ? floatOps : integerOps);
    if (hasFixedResult(op)) {
      for (Value result : llvm::make_filter_range(op->getResults(), isWide))
        castAfter(result, /*checked=*/!isa<IotaOp, ArgsortOp>(op));
      return success();
    }
    llvm::for_each(op->getResults(), retype);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), retype);
    if (auto cast = dyn_cast<CastOp>(op)) {
      if (cast.getType() == cast.getInput().getType())
        cast.replaceAllUsesWith(cast.getInput());
      else if (isFloat(dtypeOf(cast.getInput())) && isInteger(dtypeOf(cast)))
        cast.setChecked(true);
    }
    return success();
  }

  static LogicalResult narrowConstant(ConstantOp op) {
    OpBuilder builder(op);
    Graph graph(builder, op.getLoc());
    auto refuse = [&](const auto &value) -> LogicalResult {
      return emitError(op.getLoc()) << "--narrow-64bit: the constant " << value
                                    << " does not fit in " << nameOf(narrowDTypeOf(op));
    };
    if (std::optional<double> real = floatConstantOf(op)) {
      if (auto rounded = static_cast<float>(*real);
          std::isinf(rounded) != std::isinf(*real) || (rounded == 0) != (*real == 0))
        return refuse(*real);
      op.replaceAllUsesWith(graph.constant(*real, shapeOf(op), DType::F32));
      return success();
    }
    int64_t integer = cast<IntegerAttr>(op.getValue()).getInt();
    if (!llvm::isInt<32>(integer))
      return refuse(integer);
    op.replaceAllUsesWith(graph.integerConstant(integer, shapeOf(op), DType::I32));
    return success();
  }

  int64_t integerOps = 0;
  int64_t floatOps = 0;
  std::set<std::string> inputs;
};

struct Narrow64BitPass : impl::Narrow64BitPassBase<Narrow64BitPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(flattenGraph(module, getArgument())))
      return signalPassFailure();
    if (module->hasAttr(precision::kNarrowed))
      return;
    Narrowing narrowing;
    for (func::FuncOp method : module.getOps<func::FuncOp>())
      if (failed(narrowing.run(method)))
        return signalPassFailure();
    narrowing.warn(&getContext());
    module->setAttr(precision::kNarrowed, UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace kiln
