#include "dialects/ts/QuantizedTensors.h"

#include "dialects/ts/Ops.h"

using namespace mlir;

namespace kiln::ts {
namespace {

/// The scale and the zero point. Both are null where they are not known.
using Grid = std::pair<Value, Value>;

bool isOneOf(StringRef name, StringRef list) {
  return llvm::is_contained(llvm::split(list, ' '), name);
}

constexpr StringRef kQueries =
    "size dim numel len shape device is_cuda dequantize __is__ __isnot__";
/// These only move or choose elements.
constexpr StringRef kExact =
    "view reshape view_as flatten unflatten squeeze unsqueeze permute transpose t movedim expand "
    "expand_as contiguous clone detach slice select narrow chunk split split_with_sizes unbind "
    "repeat index index_select channel_shuffle pixel_shuffle pixel_unshuffle relu dropout "
    "max_pool1d max_pool2d max_pool3d upsample_nearest1d upsample_nearest2d upsample_nearest3d "
    "__getitem__ requantize";
constexpr StringRef kRounding =
    "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
    "mean upsample_bilinear2d hardtanh relu6 clamp leaky_relu gelu threshold pad "
    "constant_pad_nd cat stack";
/// These are told their argument's grid, as further arguments.
constexpr StringRef kOfGrid = "q_scale q_zero_point int_repr is_quantized";

constexpr StringRef kRequantize = "kiln::requantize", kRequantizeInPlace = "kiln::requantize_";
constexpr StringRef kMovesGrid = "kiln::quantized_";
constexpr StringRef kEscapes = "quantized::tensor_that_is_returned_stored_or_carried_by_a_loop";
constexpr StringRef kRefused = "_of_a_quantized_tensor";

bool calls(Operation *op, StringRef callee) {
  auto call = dyn_cast_if_present<OperatorOp>(op);
  return call && call.getCallee() == callee;
}

/// `quantized::relu6` says by an argument whether it works in place.
void respellRelu6(OperatorOp op) {
  if (op.getCallee() != "quantized::relu6")
    return;
  auto constant = op.getOperand(1).getDefiningOp<ConstantOp>();
  if (auto inPlace = constant ? dyn_cast<BoolAttr>(constant.getValue()) : nullptr) {
    op.setCallee(inPlace.getValue() ? "aten::relu6_" : "aten::relu6");
    op->eraseOperand(1);
  }
}

class Tracker {
public:
  void visit(Operation *op) {
    auto call = dyn_cast<OperatorOp>(op);
    if (call && call.getCallee().ends_with(kRefused))
      return;
    if (call && movesGrid(call))
      return;
    if (call && startsGrid(call))
      return exposeIntegers(call);
    if (llvm::none_of(op->getOperands(), [&](Value value) { return grids.contains(value); }))
      return;
    if (call)
      return follow(call);
    if (isa<ListOp, TupleOp, UnpackOp>(op))
      return mark(op->getResults(), commonGrid(op->getOperands()));
    if (auto branch = dyn_cast<IfOp>(op->getParentOp()); branch && isa<YieldOp>(op))
      return join(branch);
    OpBuilder builder(op);
    if (!calls(op->getPrevNode(), kEscapes))
      OperatorOp::create(builder, op->getLoc(), TypeRange(), kEscapes, ValueRange());
  }

private:
  /// Whether `op` is one of the quantised operators, which name the grid of their result.
  bool startsGrid(OperatorOp op) {
    ValueRange arguments = op.getArguments();
    if ((op.getCallee().starts_with("aten::quantize_per_tensor") && arguments.size() == 4) ||
        (op.getCallee() == "aten::_make_per_tensor_quantized_tensor" && arguments.size() == 3)) {
      mark(op.getResults(), {arguments[1], arguments[2]});
      return true;
    }
    if (!op.getCallee().starts_with("quantized::") || op.getCallee().ends_with("_fp32"))
      return false;
    for (auto [scale, zeroPoint] : llvm::zip(arguments, arguments.drop_front(!arguments.empty())))
      if (isa<ts::FloatType>(scale.getType()) && isa<IntType>(zeroPoint.getType())) {
        mark(op.getResults(), {scale, zeroPoint});
        return true;
      }
    return false;
  }

  /// Whether `op` adds a number or multiplies by one. Such a result has a grid that follows from
  /// the argument's, so the call becomes one that is given the one grid and also returns the other.
  bool movesGrid(OperatorOp op) {
    if (op.getCallee().starts_with(kMovesGrid) && op.getNumResults() == 3) {
      mark(op.getResult(0), {op.getResult(1), op.getResult(2)});
      return true;
    }
    auto [name, overload] = op.getCallee().split('.');
    bool rectifies = name.consume_back("_relu");
    bool takesNumber =
        name.consume_back("_scalar") || overload == "Scalar" || overload == "Scalar2";
    if (!takesNumber || !name.consume_front("quantized::") || !isOneOf(name, "add mul") ||
        op.getNumOperands() != 2 || op.getNumResults() != 1)
      return false;
    unsigned position = overload == "Scalar2" ? 1 : 0;
    Value input = op.getOperand(position);
    Grid grid = grids.lookup(input);
    if (!grid.first)
      return false;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Value flag = ConstantOp::create(builder, builder.getBoolAttr(rectifies));
    auto moved = OperatorOp::create(
        builder, SmallVector<Type>(3, op.getResult(0).getType()), (kMovesGrid + name).str(),
        ValueRange{input, grid.first, grid.second, op.getOperand(1 - position), flag});
    op.getResult(0).replaceAllUsesWith(moved.getResult(0));
    op.erase();
    return movesGrid(moved);
  }

  /// A layer multiplies integers only if it sees them, and an op such as pooling hides them.
  /// Quantising its input again, on the grid that it is on, changes no value.
  void exposeIntegers(OperatorOp op) {
    if (!op.getCallee().starts_with("quantized::conv") &&
        !op.getCallee().starts_with("quantized::linear"))
      return;
    Value input = op.getArguments().front();
    Grid grid = grids.lookup(input);
    if (!grid.first || calls(input.getDefiningOp(), kRequantize))
      return;
    OpBuilder builder(op);
    op->setOperand(0, OperatorOp::create(builder, op.getLoc(), TypeRange(input.getType()),
                                         kRequantize, ValueRange{input, grid.first, grid.second})
                          .getResult(0));
  }

  void follow(OperatorOp op) {
    respellRelu6(op);
    StringRef name = op.getCallee().split("::").second.split('.').first;
    if (!name.starts_with("__"))
      name.consume_back("_");
    Grid grid = grids.lookup(op.getArguments().front());
    if (isOneOf(name, kQueries))
      return;
    if (isOneOf(name, kOfGrid) && grid.first) {
      op->setOperands({op.getOperand(0), grid.first, grid.second});
      return op.setCallee(("kiln::" + name).str());
    }
    if (name == "append")
      return mark(op.getArguments().front(), {});
    if (isOneOf(name, kExact))
      return mark(op.getResults(), grid);

    if (Operation *next = op->getNextNode(); calls(next, kRequantizeInPlace) &&
                                             op.getNumResults() == 1 &&
                                             next->getOperand(0) == op.getResult(0))
      return mark(op.getResults(), {next->getOperand(1), next->getOperand(2)});

    ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto fixedGrid = [&](double scale, int64_t zeroPoint) {
      return Grid{ConstantOp::create(builder, builder.getF64FloatAttr(scale)),
                  ConstantOp::create(builder, builder.getI64IntegerAttr(zeroPoint))};
    };
    if (isOneOf(name, "sigmoid hardsigmoid tanh"))
      grid = name == "tanh" ? fixedGrid(2.0 / 256, 128) : fixedGrid(1.0 / 256, 0);
    else if (!isOneOf(name, kRounding) || !grid.first)
      return op.setCallee(("quantized::" + op.getCallee().split("::").second + kRefused).str());
    builder.setInsertionPointAfter(op);
    Value result = op.getResult(0);
    OperatorOp::create(builder, TypeRange(result.getType()), kRequantizeInPlace,
                       ValueRange{result, grid.first, grid.second});
    mark(result, grid);
  }

  /// Runs after each branch, so the later run sees both.
  void join(IfOp branch) {
    auto yieldOf = [](Region &region) { return region.front().getTerminator()->getOperands(); };
    for (auto [result, a, b] : llvm::zip_equal(branch.getResults(), yieldOf(branch.getThenRegion()),
                                               yieldOf(branch.getElseRegion())))
      if (grids.contains(a) || grids.contains(b))
        mark(result, commonGrid({a, b}));
  }

  Grid commonGrid(ValueRange values) const {
    auto all = llvm::map_to_vector(values, [&](Value value) { return grids.lookup(value); });
    return llvm::all_equal(all) ? all.front() : Grid();
  }

  void mark(ValueRange values, Grid grid) {
    for (Value value : values)
      if (!isa<IntType, ts::FloatType, BoolType>(value.getType()))
        grids[value] = grid;
  }

  /// Each quantised tensor, and each container that may hold one.
  llvm::DenseMap<Value, Grid> grids;
};

} // namespace

void followQuantizedTensors(func::FuncOp method) {
  Tracker tracker;
  SmallVector<Operation *> ops;
  method.getBody().walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    tracker.visit(op);
}

} // namespace kiln::ts
