// Each op's constraints. Where a size depends on symbols, only what is provably wrong is refused.

#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {
namespace {

/// Reports the first constraint that an op breaks. It converts to whether all have held.
class Constraints {
public:
  explicit Constraints(Operation *op) : op(op) {}

  Constraints &need(bool holds, const Twine &message) {
    if (ok && !holds)
      op->emitOpError() << "needs " << message;
    ok &= holds;
    return *this;
  }

  Constraints &needDim(int64_t dim, Value tensor) {
    return need(dim >= 0 && dim < rankOf(tensor), "a dimension below the rank");
  }

  Constraints &needResult(ArrayRef<Size> shape, DType dtype) {
    Value result = op->getResult(0);
    if (shapeOf(result) == shape && dtypeOf(result) == dtype)
      return *this;
    return need(false, "a result of shape " + toString(shape) + " and dtype " + nameOf(dtype));
  }

  /// `count` elements from `start`, `step` apart, must lie in `0..extent`.
  Constraints &needInBounds(const Size &start, const Size &step, const Size &count,
                            const Size &extent) {
    Size last = start + (count - 1) * step;
    auto outside = [&](const Size &at) { return less(at, 0) == 1 || less(at, extent) == 0; };
    return need(less(0, count) != 1 || !(outside(start) || outside(last)), "to stay in bounds");
  }

  Constraints &needPlacement(ArrayRef<int64_t> dims, ValueRange indices, Value indexed,
                             Value other) {
    need(std::ssize(dims) == rankOf(indexed), "an entry of 'dims' per dimension");
    need(llvm::count(dims, -1) == std::ssize(indices), "an index tensor per -1 in 'dims'");
    for (int64_t dim : dims)
      need(dim >= -1 && dim < rankOf(other), "a dimension below the rank");
    for (Value index : indices)
      need(dtypeOf(index) == DType::I64 && shapeOf(index) == shapeOf(other),
           "i64 indices of shape " + toString(shapeOf(other)));
    if (ok)
      for (auto [dim, extent] : llvm::zip_equal(dims, shapeOf(indexed)))
        if (dim >= 0)
          needInBounds(0, 1, shapeOf(other)[dim], extent);
    return need(dtypeOf(indexed) == dtypeOf(other), "one dtype");
  }

  Constraints &needRow(Value input) {
    return need(rankOf(input) > 0 && isFloat(dtypeOf(input)), "a float input of rank 1 or more")
        .needResult(shapeOf(input), dtypeOf(input));
  }

  Constraints &needYield(Region &region, ArrayAttr defines) {
    auto yield = region.front().empty() ? nullptr : dyn_cast<YieldOp>(region.front().back());
    if (!need(yield != nullptr, "regions that end in kiln.yield"))
      return *this;
    need(yield.getSizes().size() == defines.size(), "a yielded size per defined symbol");
    return needCarried(yield.getValues());
  }

  Constraints &needCarried(ValueRange values) {
    auto alike = [](Value a, Value b) {
      return isCoreTensor(a.getType()) && rankOf(a) == rankOf(b) && dtypeOf(a) == dtypeOf(b);
    };
    return need(llvm::equal(values, op->getResults(), alike),
                "a tensor of each result's rank and dtype");
  }

  explicit operator bool() const { return ok; }
  operator LogicalResult() const { return success(ok); }

private:
  Operation *op;
  bool ok = true;
};

bool mayEqual(const Size &a, const Size &b) { return equal(a, b) != 0; }

Shape with(Shape shape, int64_t dim, const Size &size) {
  shape[dim] = size;
  return shape;
}

} // namespace

LogicalResult ParamOp::verify() {
  auto type = getData().getShapedType();
  return Constraints(*this).need(isCoreTensor(type) && type.hasStaticShape(),
                                 "data of a fixed shape and a Kiln dtype");
}

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Operation *target = symbols.lookupNearestSymbolFrom(*this, getSymbolAttr());
  Type type;
  if (auto param = dyn_cast_if_present<ParamOp>(target))
    type = param.getData().getShapedType();
  else if (auto weight = dyn_cast_if_present<WeightOp>(target))
    type = weight.getType();
  return Constraints(*this).need(type == getType(), "a parameter or weight of its type");
}

LogicalResult ConstantOp::verify() {
  return Constraints(*this).need(isa<IntegerAttr, FloatAttr>(getValue()) &&
                                     getValue().getType() == getType().getElementType(),
                                 "a number of the result's dtype");
}

LogicalResult SizeOp::verify() {
  return Constraints(*this).needResult(shapeOf(getType()), DType::I64);
}

LogicalResult IotaOp::verify() {
  return Constraints(*this).needDim(getDim(), *this).needResult(shapeOf(getType()), DType::I64);
}

LogicalResult MapOp::verify() {
  FunctionRules rules = rulesOf(getFunction());
  Constraints constraints(*this);
  if (!constraints.need(std::ssize(getInputs()) == rules.arity, Twine(rules.arity) + " operands"))
    return failure();
  Value last = getInputs().back();
  for (auto [position, input] : llvm::enumerate(getInputs())) {
    bool isCondition = getFunction() == Function::Select && position == 0;
    constraints.need(shapeOf(input) == shapeOf(last), "operands of one shape")
        .need(dtypeOf(input) == (isCondition ? DType::Bool : dtypeOf(last)),
              isCondition ? "a bool condition" : "operands of one dtype");
  }
  return constraints
      .need(rules.takes(dtypeOf(last)),
            "a dtype that " + stringifyEnum(getFunction()) + " takes, not " + nameOf(dtypeOf(last)))
      .needResult(shapeOf(last), rules.givesBool ? DType::Bool : dtypeOf(last));
}

LogicalResult CastOp::verify() {
  return Constraints(*this).needResult(shapeOf(getInput()), dtypeOf(getType()));
}

LogicalResult ReshapeOp::verify() {
  return Constraints(*this)
      .need(mayEqual(product(shapeOf(getInput())), product(shapeOf(getType()))),
            "to keep the number of elements")
      .needResult(shapeOf(getType()), dtypeOf(getInput()));
}

LogicalResult PermuteOp::verify() {
  Constraints constraints(*this);
  auto sorted = llvm::to_vector(getOrder());
  llvm::sort(sorted);
  if (!constraints.need(llvm::equal(sorted, llvm::seq(rankOf(getInput()))), "each dimension once"))
    return failure();
  Shape from = shapeOf(getInput());
  return constraints.needResult(llvm::map_to_vector(getOrder(), [&](auto d) { return from[d]; }),
                                dtypeOf(getInput()));
}

LogicalResult BroadcastOp::verify() {
  auto fits = [](const Size &from, const Size &to) {
    return mayEqual(from, 1) || mayEqual(from, to);
  };
  return Constraints(*this)
      .need(llvm::equal(shapeOf(getInput()), shapeOf(getType()), fits),
            "each input size to be 1 or the result's")
      .needResult(shapeOf(getType()), dtypeOf(getInput()));
}

LogicalResult SliceOp::verify() {
  Constraints constraints(*this);
  if (!constraints.needDim(getDim(), getInput()).needDim(getDim(), *this))
    return failure();
  Shape from = shapeOf(getInput());
  Size count = shapeOf(getType())[getDim()];
  return constraints.needInBounds(getStart(), getStep(), count, from[getDim()])
      .needResult(with(from, getDim(), count), dtypeOf(getInput()));
}

LogicalResult WindowOp::verify() {
  Constraints constraints(*this);
  auto stride = static_cast<int64_t>(getStride());
  auto dilation = static_cast<int64_t>(getDilation());
  if (!constraints.needDim(getDim(), getInput())
           .needDim(getDim(), *this)
           .need(stride > 0 && dilation > 0, "a positive stride and dilation"))
    return failure();
  Shape to = shapeOf(getType());
  Shape expected = with(shapeOf(getInput()), getDim(), to[getDim()]);
  expected.push_back(to.back());
  if (less(0, to.back()) == 1)
    constraints.needInBounds((to.back() - 1) * dilation, stride, to[getDim()],
                             shapeOf(getInput())[getDim()]);
  return constraints.needResult(expected, dtypeOf(getInput()));
}

LogicalResult ConcatOp::verify() {
  Constraints constraints(*this);
  if (!constraints.need(!getInputs().empty(), "an operand").needDim(getDim(), *this))
    return failure();
  Shape shape = shapeOf(getType());
  Size total;
  for (Value input : getInputs()) {
    if (!constraints.needDim(getDim(), input))
      return failure();
    Size size = shapeOf(input)[getDim()];
    total += size;
    constraints.need(shapeOf(input) == with(shape, getDim(), size) &&
                         dtypeOf(input) == dtypeOf(getType()),
                     "operands that differ from the result only along 'dim'");
  }
  return constraints.needResult(with(shape, getDim(), total), dtypeOf(getType()));
}

LogicalResult InsertOp::verify() {
  Constraints constraints(*this);
  Shape base = shapeOf(getBase());
  Shape update = shapeOf(getUpdate());
  Shape starts = getStarts();
  Shape steps = getSteps();
  if (!constraints.need(llvm::all_equal({base.size(), update.size(), starts.size(), steps.size()}),
                        "an update, starts and steps of the base's rank"))
    return failure();
  for (auto [start, step, count, extent] : llvm::zip_equal(starts, steps, update, base))
    constraints.need(less(0, step) != 0, "positive steps").needInBounds(start, step, count, extent);
  return constraints.need(dtypeOf(getBase()) == dtypeOf(getUpdate()), "one dtype")
      .needResult(base, dtypeOf(getBase()));
}

LogicalResult GatherOp::verify() {
  return Constraints(*this).needPlacement(getDims(), getIndices(), getSource(), *this);
}

LogicalResult ScatterOp::verify() {
  return Constraints(*this)
      .needPlacement(getDims(), getIndices(), getBase(), getUpdates())
      .needResult(shapeOf(getBase()), dtypeOf(getBase()));
}

LogicalResult ReduceOp::verify() {
  Constraints constraints(*this);
  Shape shape = shapeOf(getInput());
  int64_t previous = -1;
  for (int64_t dim : getDims()) {
    if (!constraints.needDim(dim, getInput()).need(dim > previous, "ascending 'dims'"))
      return failure();
    shape[dim] = 1;
    previous = dim;
  }
  return constraints.need(!getDims().empty(), "a dimension").needResult(shape, dtypeOf(getInput()));
}

LogicalResult ScanOp::verify() {
  return Constraints(*this)
      .needDim(getDim(), getInput())
      .needResult(shapeOf(getInput()), dtypeOf(getInput()));
}

LogicalResult ArgsortOp::verify() {
  return Constraints(*this).needDim(0, getInput()).needResult(shapeOf(getInput()), DType::I64);
}

LogicalResult SoftmaxOp::verify() { return Constraints(*this).needRow(getInput()); }
LogicalResult NormalizeOp::verify() { return Constraints(*this).needRow(getInput()); }

LogicalResult MatmulOp::verify() {
  Constraints constraints(*this);
  Shape lhs = shapeOf(getLhs());
  Shape rhs = shapeOf(getRhs());
  if (!constraints.need(lhs.size() >= 2 && lhs.size() == rhs.size(),
                        "operands of one rank, 2 or more"))
    return failure();
  size_t last = lhs.size() - 1;
  DType dtype = dtypeOf(getLhs());
  return constraints
      .need(rhs == with(with(lhs, last - 1, lhs[last]), last, rhs[last]),
            "equal batch and inner sizes")
      .need(dtype == dtypeOf(getRhs()) && dtype != DType::Bool, "one dtype other than bool")
      .needResult(with(lhs, last, rhs[last]), widened(dtype));
}

LogicalResult ConvOp::verify() {
  Constraints constraints(*this);
  Shape shape = shapeOf(getInput());
  Shape filter = shapeOf(getFilter());
  auto groups = static_cast<int64_t>(getGroups());
  if (!constraints.need(llvm::all_equal({shape.size(), filter.size(), getStrides().size() + 2,
                                         getPadding().size() + 2, getDilations().size() + 2}) &&
                            shape.size() > 2,
                        "a stride, padding and dilation per spatial dimension"))
    return failure();
  DType dtype = dtypeOf(getInput());
  constraints
      .need(groups > 0 && mayEqual(shape[1], filter[1] * groups) &&
                mayEqual(mod(filter[0], groups), 0),
            "channels that divide into its groups")
      .need(dtype == dtypeOf(getFilter()) && dtype != DType::Bool, "one dtype other than bool");
  shape[1] = filter[0];
  for (auto [i, stride, padding, dilation] :
       llvm::enumerate(getStrides(), getPadding(), getDilations())) {
    constraints.need(stride > 0 && dilation > 0 && padding >= 0,
                     "positive strides and dilations, and no negative padding");
    shape[i + 2] = windowCount(shape[i + 2] + 2 * padding, filter[i + 2], stride, dilation);
  }
  return constraints.needResult(shape, widened(dtype));
}

LogicalResult AttentionOp::verify() {
  Constraints constraints(*this);
  Shape query = shapeOf(getQuery());
  Shape key = shapeOf(getKey());
  Shape value = shapeOf(getValue());
  if (!constraints.need(query.size() >= 2 && query.size() == key.size() &&
                            key.size() == value.size(),
                        "operands of one rank, 2 or more"))
    return failure();
  size_t last = query.size() - 1;
  DType dtype = dtypeOf(getQuery());
  constraints
      .need(key == with(query, last - 1, key[last - 1]) && value == with(key, last, value[last]),
            "a key and a value that fit the query")
      .need(isFloat(dtype) && dtype == dtypeOf(getKey()) && dtype == dtypeOf(getValue()),
            "one float dtype");
  if (getBias())
    constraints.need(shapeOf(getBias()) == with(query, last, key[last - 1]) &&
                         dtypeOf(getBias()) == widened(dtype),
                     "a bias of the scores' type");
  return constraints.needResult(with(query, last, value[last]), widened(dtype));
}

LogicalResult BindOp::verify() {
  return Constraints(*this).need(rankOf(getInput()) == 0 && dtypeOf(getInput()) == DType::I64,
                                 "a 0-dim i64 tensor");
}

LogicalResult IfOp::verify() {
  return Constraints(*this)
      .needYield(getThenRegion(), getDefines())
      .needYield(getElseRegion(), getDefines());
}

LogicalResult WhileOp::verify() {
  return Constraints(*this)
      .need(getInitial().size() == getDefines().size(), "an initial value per defined symbol")
      .need(llvm::equal(getBody().getArgumentTypes(), getResultTypes()),
            "body arguments of the results' types")
      .needCarried(getInputs())
      .needYield(getBody(), getDefines());
}

LogicalResult StateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return Constraints(*this).need(
      symbols.lookupNearestSymbolFrom<ParamOp>(*this, getInitialAttr()) != nullptr,
      "a parameter as its initial value");
}

static LogicalResult verifyStateUse(Operation *op, FlatSymbolRefAttr name, Value tensor,
                                    SymbolTableCollection &symbols) {
  auto state = symbols.lookupNearestSymbolFrom<StateOp>(op, name);
  auto initial =
      state ? symbols.lookupNearestSymbolFrom<ParamOp>(op, state.getInitialAttr()) : nullptr;
  ShapedType type = initial ? initial.getData().getShapedType() : nullptr;
  return Constraints(op).need(type && type.getRank() == rankOf(tensor) &&
                                  type.getElementType() == getElementTypeOrSelf(tensor),
                              "a state of its rank and dtype");
}

LogicalResult ReadStateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyStateUse(*this, getStateAttr(), getResult(), symbols);
}

LogicalResult ReadStateOp::verify() {
  auto isPlain = [](const Size &size) { return size.isConstant() || size.symbolName(); };
  return Constraints(*this).need(llvm::all_of(shapeOf(getType()), isPlain),
                                 "sizes that are constants or new symbols");
}

LogicalResult WriteStateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyStateUse(*this, getStateAttr(), getValue(), symbols);
}

LogicalResult PackedMatmulOp::verify() {
  Constraints constraints(*this);
  Shape lhs = shapeOf(getLhs());
  Shape rhs = shapeOf(getRhs());
  if (!constraints.need(lhs.size() == 4 && rhs.size() == 4 && rankOf(*this) == 3,
                        "operands of rank 4 and a result of rank 3"))
    return failure();
  Size columns = shapeOf(getType()).back();
  return constraints
      .need(rhs[3].constant().value_or(0) > 0 &&
                rhs == Shape{lhs[0], ceilDiv(columns, rhs[3]), lhs[2] * lhs[3], rhs[3]},
            "panels that fit its lhs and result")
      .need(dtypeOf(getLhs()) == dtypeOf(getRhs()) ||
                dtypeOf(getLhs()) == widened(dtypeOf(getRhs())),
            "an lhs of the rhs's dtype, or of its widened dtype")
      .needResult({lhs[0], lhs[1], columns}, widened(dtypeOf(getLhs())));
}

static LogicalResult verifyWinograd(Operation *op, Value images, Value tiles, int64_t tile,
                                    int64_t border) {
  Constraints constraints(op);
  if (!constraints.need(tile == 2 || tile == 4, "tiles of 2 or 4")
           .need(rankOf(images) == 4 && dtypeOf(images) == DType::F32, "f32 images of rank 4"))
    return failure();
  Shape shape = shapeOf(images);
  Size count = shape[0] * ceilDiv(shape[1] - border, tile) * ceilDiv(shape[2] - border, tile);
  return constraints.need(dtypeOf(tiles) == DType::F32 &&
                              shapeOf(tiles) == Shape{count, (tile + 2) * (tile + 2), shape[3]},
                          "tiles that fit its images");
}

LogicalResult ToWinogradOp::verify() {
  return verifyWinograd(*this, getInput(), *this, getTile(), 2);
}

LogicalResult FromWinogradOp::verify() {
  LogicalResult tiles = verifyWinograd(*this, *this, getInput(), getTile(), 0);
  if (failed(tiles) || getSources().empty())
    return tiles;
  auto isImages = [](Value value) { return rankOf(value) == 4 && dtypeOf(value) == DType::F32; };
  Constraints constraints(*this);
  if (!constraints.need(getSources().size() == 2 && llvm::all_of(getSources(), isImages),
                        "two f32 sources of rank 4, or none"))
    return failure();
  Shape result = shapeOf(getType()), image = shapeOf(getSources()[0]);
  Shape panels = shapeOf(getSources()[1]);
  return constraints.need(image[0] == result[0] && panels[3].constant().value_or(0) > 0 &&
                              panels == Shape{shapeOf(getInput())[1], ceilDiv(result[3], panels[3]),
                                              image[3], panels[3]},
                          "sources that fit its result");
}

static LogicalResult verifyCall(Operation *op, func::FuncOp callee, TypeRange inputs, Type result) {
  return Constraints(op).need(callee && (isa<WeightOp>(op) || !callee.isExternal()) &&
                                  callee.getFunctionType() ==
                                      FunctionType::get(op->getContext(), inputs, result),
                              "a function of its types");
}

LogicalResult WeightOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<Type> inputs;
  for (auto source : getSources().getAsRange<FlatSymbolRefAttr>()) {
    auto param = symbols.lookupNearestSymbolFrom<ParamOp>(*this, source);
    if (!param)
      return emitOpError("needs parameters as its sources");
    inputs.push_back(param.getData().getShapedType());
  }
  return verifyCall(*this, symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getPrepareAttr()),
                    inputs, getType());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyCall(*this, symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getKernelAttr()),
                    getInputs().getTypes(), getType());
}

} // namespace kiln
