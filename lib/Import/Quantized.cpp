#include "lib/Import/Quantized.h"

#include "dialects/ts/Ops.h"

using namespace mlir;
using c10::IValue;

namespace kiln {
namespace {

IValue run(const IValue &object, const std::string &method) {
  return torch::jit::Object(object.toObject()).get_method(method)({});
}

/// The weight and the bias.
std::vector<IValue> unpackLayer(const IValue &object) {
  std::vector<IValue> items = run(object, "unpack").toTupleRef().elements().vec();
  items[0] = items[0].toTensor().dequantize();
  return items;
}

/// The two weights, the two biases, and whether activations get 7 bits; or None for floats.
std::optional<IValue> unpackCell(const IValue &object) {
  IValue state = run(object, "__getstate__");
  const auto &fields = state.toTupleRef().elements();
  bool isDynamic = fields[0].toStringRef() == "quantized_dynamic";
  if (!isDynamic && fields[0].toStringRef() != "quantized_fp16")
    return std::nullopt;
  std::vector<IValue> input = unpackLayer(fields[4].toListRef()[0]);
  std::vector<IValue> hidden = unpackLayer(fields[4].toListRef()[1]);
  std::vector<int64_t> flags = fields[3].toIntVector();
  IValue reducesRange = isDynamic ? IValue(!flags.empty() && flags[0] != 0) : IValue();
  return c10::ivalue::Tuple::create({input[0], hidden[0], input[1], hidden[1], reducesRange});
}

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
    "__getitem__";
constexpr StringRef kRounding =
    "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
    "mean upsample_bilinear2d hardtanh relu6 clamp leaky_relu gelu pad constant_pad_nd cat stack";

/// `quantized::relu6` says by an argument whether it works in place.
void respellRelu6(ts::OperatorOp op) {
  if (op.getCallee() != "quantized::relu6")
    return;
  auto constant = op.getOperand(1).getDefiningOp<ts::ConstantOp>();
  if (auto inPlace = constant ? dyn_cast<BoolAttr>(constant.getValue()) : nullptr) {
    op.setCallee(inPlace.getValue() ? "aten::relu6_" : "aten::relu6");
    op->eraseOperand(1);
  }
}

class Tracker {
public:
  void visit(Operation *op) {
    auto call = dyn_cast<ts::OperatorOp>(op);
    if (call && startsGrid(call))
      return;
    if (llvm::none_of(op->getOperands(), [&](Value value) { return grids.contains(value); }))
      return;
    if (call)
      return follow(call);
    if (isa<ts::ListOp, ts::TupleOp, ts::UnpackOp>(op))
      return mark(op->getResults(), commonGrid(op->getOperands()));
    if (auto branch = dyn_cast<ts::IfOp>(op->getParentOp()); branch && isa<ts::YieldOp>(op))
      return join(branch);
    OpBuilder builder(op);
    ts::OperatorOp::create(builder, op->getLoc(), TypeRange(),
                           "quantized::tensor_that_is_returned_stored_or_carried_by_a_loop",
                           ValueRange());
  }

private:
  /// Whether `op` is one of the quantised operators, which name the grid of their result.
  bool startsGrid(ts::OperatorOp op) {
    ValueRange arguments = op.getArguments();
    if (op.getCallee().starts_with("aten::quantize_per_tensor") && arguments.size() == 4) {
      mark(op.getResults(), {arguments[1], arguments[2]});
      return true;
    }
    if (!op.getCallee().starts_with("quantized::"))
      return false;
    for (auto [scale, zeroPoint] : llvm::zip(arguments, arguments.drop_front(!arguments.empty())))
      if (isa<ts::FloatType>(scale.getType()) && isa<ts::IntType>(zeroPoint.getType())) {
        mark(op.getResults(), {scale, zeroPoint});
        return true;
      }
    return false;
  }

  void follow(ts::OperatorOp op) {
    respellRelu6(op);
    StringRef name = op.getCallee().split("::").second.split('.').first;
    if (!name.starts_with("__"))
      name.consume_back("_");
    Grid grid = grids.lookup(op.getArguments().front());
    if (isOneOf(name, kQueries))
      return;
    if (name == "append")
      return mark(op.getArguments().front(), {});
    if (isOneOf(name, kExact))
      return mark(op.getResults(), grid);

    ImplicitLocOpBuilder builder(op.getLoc(), op);
    auto fixedGrid = [&](double scale, int64_t zeroPoint) {
      return Grid{ts::ConstantOp::create(builder, builder.getF64FloatAttr(scale)),
                  ts::ConstantOp::create(builder, builder.getI64IntegerAttr(zeroPoint))};
    };
    if (isOneOf(name, "sigmoid hardsigmoid tanh"))
      grid = name == "tanh" ? fixedGrid(2.0 / 256, 128) : fixedGrid(1.0 / 256, 0);
    else if (!isOneOf(name, kRounding) || !grid.first)
      return op.setCallee(
          ("quantized::" + op.getCallee().split("::").second + "_of_a_quantized_tensor").str());
    builder.setInsertionPointAfter(op);
    Value result = op.getResult(0);
    ts::OperatorOp::create(builder, TypeRange(result.getType()), "kiln::requantize_",
                           ValueRange{result, grid.first, grid.second});
    mark(result, grid);
  }

  /// Runs after each branch, so the later run sees both.
  void join(ts::IfOp branch) {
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
      if (!isa<ts::IntType, ts::FloatType, ts::BoolType>(value.getType()))
        grids[value] = grid;
  }

  /// Each quantised tensor, and each container that may hold one.
  llvm::DenseMap<Value, Grid> grids;
};

} // namespace

std::optional<IValue> unpackParameters(const IValue &object) {
  std::string name = object.toObjectRef().type()->name()->qualifiedName();
  StringRef type = name;
  if (!type.consume_front("__torch__.torch.classes."))
    return std::nullopt;
  if (type == "rnn.CellParamsBase")
    return unpackCell(object);
  if (type == "quantized.LinearPackedParamsBase")
    return c10::ivalue::Tuple::create(unpackLayer(object));
  if (type != "quantized.Conv2dPackedParamsBase" && type != "quantized.Conv3dPackedParamsBase")
    return std::nullopt;
  std::vector<IValue> items = unpackLayer(object);
  for (const char *option :
       {"stride", "padding", "dilation", "transpose", "output_padding", "groups"})
    items.push_back(run(object, option));
  return c10::ivalue::Tuple::create(items);
}

void followQuantizedTensors(func::FuncOp method) {
  Tracker tracker;
  SmallVector<Operation *> ops;
  method.getBody().walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    tracker.visit(op);
}

} // namespace kiln
