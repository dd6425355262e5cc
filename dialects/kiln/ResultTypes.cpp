// The result type of each op whose operands and attributes settle it. Nothing is verified yet when
// these run, so each gives null where it could not go on.

#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Graph.h"

using namespace mlir;

namespace kiln {
namespace {

Type typeLike(Value operand, ArrayRef<Size> shape, DType dtype) {
  return tensorType(shape, dtype, operand.getContext());
}

bool hasDim(Value tensor, int64_t dim) { return dim >= 0 && dim < rankOf(tensor); }

/// That of `rows` times something with the columns of `columns`.
Type productType(Value rows, Value columns) {
  if (!hasDim(rows, 0) || !hasDim(columns, 0))
    return nullptr;
  Shape shape = shapeOf(rows);
  shape.back() = shapeOf(columns).back();
  return typeLike(rows, shape, widened(dtypeOf(rows)));
}

/// Products of bytes may be summed in `i32`.
bool areCompatibleSums(TypeRange inferred, TypeRange given) {
  return inferred == given ||
         (given.size() == 1 && isByte(dtypeOf(inferred[0])) &&
          given[0] == tensorType(shapeOf(inferred[0]), DType::I32, given[0].getContext()));
}

} // namespace

Type InsertOp::resultType(Adaptor op) { return op.getOperands().front().getType(); }
Type ScatterOp::resultType(Adaptor op) { return op.getOperands().front().getType(); }
Type ScanOp::resultType(Adaptor op) { return op.getInput().getType(); }
Type SoftmaxOp::resultType(Adaptor op) { return op.getInput().getType(); }
Type NormalizeOp::resultType(Adaptor op) { return op.getInput().getType(); }

Type ArgsortOp::resultType(Adaptor op) {
  return typeLike(op.getInput(), shapeOf(op.getInput()), DType::I64);
}

Type MapOp::resultType(Adaptor op) {
  Value last = op.getInputs().back();
  bool givesBool = op.getFunctionAttr() && rulesOf(op.getFunction()).givesBool;
  return givesBool ? typeLike(last, shapeOf(last), DType::Bool) : last.getType();
}

Type PermuteOp::resultType(Adaptor op) {
  Value input = op.getInput();
  if (!op.getOrderAttr() || !llvm::all_of(op.getOrder(), std::bind_front(hasDim, input)))
    return nullptr;
  Shape from = shapeOf(input);
  return typeLike(input, llvm::map_to_vector(op.getOrder(), [&](int64_t dim) { return from[dim]; }),
                  dtypeOf(input));
}

Type ConcatOp::resultType(Adaptor op) {
  ValueRange inputs = op.getInputs();
  if (!op.getDimAttr() || !llvm::all_of(inputs, [&](Value v) { return hasDim(v, op.getDim()); }))
    return nullptr;
  Shape shape = shapeOf(inputs.front());
  for (Value input : inputs.drop_front())
    shape[op.getDim()] += shapeOf(input)[op.getDim()];
  return typeLike(inputs.front(), shape, dtypeOf(inputs.front()));
}

Type ReduceOp::resultType(Adaptor op) {
  Value input = op.getInput();
  if (!op.getDimsAttr() || !llvm::all_of(op.getDims(), std::bind_front(hasDim, input)))
    return nullptr;
  Shape shape = shapeOf(input);
  for (int64_t dim : op.getDims())
    shape[dim] = 1;
  return typeLike(input, shape, dtypeOf(input));
}

Type MatmulOp::resultType(Adaptor op) {
  return productType(op.getOperands().front(), op.getOperands().back());
}

bool MatmulOp::isCompatibleReturnTypes(TypeRange inferred, TypeRange given) {
  return areCompatibleSums(inferred, given);
}

bool ConvOp::isCompatibleReturnTypes(TypeRange inferred, TypeRange given) {
  return areCompatibleSums(inferred, given);
}

Type AttentionOp::resultType(Adaptor op) {
  return op.getOperands().size() < 3 ? nullptr : productType(op.getQuery(), op.getValue());
}

Type ConvOp::resultType(Adaptor op) {
  if (op.getOperands().size() != 2 || !op.getStridesAttr() || !op.getPaddingAttr() ||
      !op.getDilationsAttr())
    return nullptr;
  Shape shape = shapeOf(op.getInput());
  Shape filter = shapeOf(op.getFilter());
  if (!llvm::all_equal({shape.size(), filter.size(), op.getStrides().size() + 2,
                        op.getPadding().size() + 2, op.getDilations().size() + 2}))
    return nullptr;
  shape[1] = filter[0];
  for (auto [i, stride, padding, dilation] :
       llvm::enumerate(op.getStrides(), op.getPadding(), op.getDilations()))
    shape[i + 2] = windowCount(shape[i + 2] + 2 * padding, filter[i + 2], stride, dilation);
  return typeLike(op.getInput(), shape, widened(dtypeOf(op.getInput())));
}

} // namespace kiln
