// Each op's constraints. Where a size depends on symbols, only what is provably wrong is refused.
// MLIR then compares an inferred result type with the op's own.

#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {
namespace {

template <typename Op>
LogicalResult verifyPlacement(Op op, Value indexed, Value other) {
  Constraints constraints(op);
  ArrayRef<int64_t> dims = op.getDims();
  constraints.need(std::ssize(dims) == rankOf(indexed), "an entry of 'dims' per dimension")
      .need(llvm::count(dims, -1) == std::ssize(op.getIndices()),
            "an index tensor per -1 in 'dims'");
  for (int64_t dim : dims)
    constraints.need(dim >= -1 && dim < rankOf(other), "a dimension below the rank");
  for (Value index : op.getIndices())
    constraints.need(dtypeOf(index) == DType::I64 && shapeOf(index) == shapeOf(other),
                     "i64 indices of shape " + toString(shapeOf(other)));
  if (constraints)
    for (auto [dim, extent] : llvm::zip_equal(dims, shapeOf(indexed)))
      if (dim >= 0)
        constraints.needInBounds(0, 1, shapeOf(other)[dim], extent);
  return constraints.need(dtypeOf(indexed) == dtypeOf(other), "one dtype");
}

LogicalResult verifyRows(Operation *op, Value input) {
  return Constraints(op).need(rankOf(input) > 0 && isFloat(dtypeOf(input)),
                              "a float input of rank 1 or more");
}

LogicalResult verifyCarried(Operation *op, ValueRange values) {
  auto alike = [](Value a, Value b) {
    return isCoreTensor(a.getType()) && rankOf(a) == rankOf(b) && dtypeOf(a) == dtypeOf(b);
  };
  return Constraints(op).need(llvm::equal(values, op->getResults(), alike),
                              "a tensor of each result's rank and dtype");
}

LogicalResult verifyYields(Operation *op, ArrayAttr defines) {
  for (Region &region : op->getRegions()) {
    auto yield = region.front().empty() ? nullptr : dyn_cast<YieldOp>(region.front().back());
    Constraints constraints(op);
    if (!constraints.need(yield != nullptr, "regions that end in kiln.yield") ||
        !constraints.need(yield.getSizes().size() == defines.size(),
                          "a yielded size per defined symbol") ||
        failed(verifyCarried(op, yield.getValues())))
      return failure();
  }
  return success();
}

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
  auto stored = dyn_cast_if_present<StoredTensorInterface>(
      symbols.lookupNearestSymbolFrom(*this, getSymbolAttr()));
  return Constraints(*this).need(stored && stored.storedType() == getType(),
                                 "a parameter or weight of its type");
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
  return constraints.need(rules.takes(dtypeOf(last)), "a dtype that " +
                                                          stringifyEnum(getFunction()) +
                                                          " takes, not " + nameOf(dtypeOf(last)));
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
  auto sorted = llvm::to_vector(getOrder());
  llvm::sort(sorted);
  return Constraints(*this).need(llvm::equal(sorted, llvm::seq(rankOf(getInput()))),
                                 "each dimension once");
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
  for (Value input : getInputs()) {
    if (!constraints.needDim(getDim(), input))
      return failure();
    Size size = shapeOf(input)[getDim()];
    constraints.need(shapeOf(input) == with(shape, getDim(), size) &&
                         dtypeOf(input) == dtypeOf(getType()),
                     "operands that differ from the result only along 'dim'");
  }
  return constraints;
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
  return constraints.need(dtypeOf(getBase()) == dtypeOf(getUpdate()), "one dtype");
}

LogicalResult GatherOp::verify() { return verifyPlacement(*this, getSource(), *this); }
LogicalResult ScatterOp::verify() { return verifyPlacement(*this, getBase(), getUpdates()); }

LogicalResult ReduceOp::verify() {
  Constraints constraints(*this);
  int64_t previous = -1;
  for (int64_t dim : getDims())
    constraints.needDim(dim, getInput())
        .need(dim > std::exchange(previous, dim), "ascending 'dims'");
  return constraints.need(!getDims().empty(), "a dimension");
}

LogicalResult ScanOp::verify() { return Constraints(*this).needDim(getDim(), getInput()); }
LogicalResult ArgsortOp::verify() { return Constraints(*this).needDim(0, getInput()); }
LogicalResult SoftmaxOp::verify() { return verifyRows(*this, getInput()); }
LogicalResult NormalizeOp::verify() { return verifyRows(*this, getInput()); }

static LogicalResult verifyFactors(Constraints &constraints, Operation *op) {
  DType left = dtypeOf(op->getOperand(0)), right = dtypeOf(op->getOperand(1));
  bool sumsBytes = isByte(left) && isByte(right) && dtypeOf(op->getResult(0)) == DType::I32;
  return constraints.need(sumsBytes || (left == right && left != DType::Bool),
                          "one dtype other than bool");
}

LogicalResult MatmulOp::verify() {
  Constraints constraints(*this);
  Shape lhs = shapeOf(getLhs());
  Shape rhs = shapeOf(getRhs());
  if (!constraints.need(lhs.size() >= 2 && lhs.size() == rhs.size(),
                        "operands of one rank, 2 or more"))
    return failure();
  size_t last = lhs.size() - 1;
  constraints.need(rhs == with(with(lhs, last - 1, lhs[last]), last, rhs[last]),
                   "equal batch and inner sizes");
  return verifyFactors(constraints, *this);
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
  constraints.need(groups > 0 && mayEqual(shape[1], filter[1] * groups) &&
                       mayEqual(mod(filter[0], groups), 0),
                   "channels that divide into its groups");
  for (auto [stride, padding, dilation] : llvm::zip(getStrides(), getPadding(), getDilations()))
    constraints.need(stride > 0 && dilation > 0 && padding >= 0,
                     "positive strides and dilations, and no negative padding");
  return verifyFactors(constraints, *this);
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
  return constraints.need(getBias() || !getHides(), "a bias to hide keys with");
}

LogicalResult BindOp::verify() {
  return Constraints(*this).need(rankOf(getInput()) == 0 && dtypeOf(getInput()) == DType::I64,
                                 "a 0-dim i64 tensor");
}

LogicalResult IfOp::verify() { return verifyYields(*this, getDefines()); }

LogicalResult WhileOp::verify() {
  return success(
      Constraints(*this)
          .need(getInitial().size() == getDefines().size(), "an initial value per defined symbol")
          .need(llvm::equal(getBody().getArgumentTypes(), getResultTypes()),
                "body arguments of the results' types") &&
      succeeded(verifyCarried(*this, getInputs())) && succeeded(verifyYields(*this, getDefines())));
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

bool ExternOp::isValidSymbol(StringRef symbol) {
  return !symbol.empty() && !llvm::isDigit(symbol.front()) &&
         llvm::all_of(symbol, [](char each) { return llvm::isAlnum(each) || each == '_'; });
}

LogicalResult ExternOp::verify() {
  return Constraints(*this)
      .need(isValidSymbol(getSymbol()), "the name of a C function")
      .need(getNumResults() > 0, "a result");
}

} // namespace kiln
