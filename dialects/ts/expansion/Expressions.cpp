// Expressions in several tensors.

#include "dialects/kiln/Functions.h"
#include "dialects/ts/expansion/Tensor.h"

using llvm::ArrayRef;

namespace kiln::ts {
namespace {

/// Whether a remainder from a division towards zero is not the one that Python gives.
Tensor hasWrongSign(const Tensor &rest, const Tensor &divisor) {
  return ne(rest, 0) & ne(lt(rest, 0), lt(divisor, 0));
}

/// `[rows..., K]` times `[K, N]`, as one matmul of rank 2.
Tensor multiplyRows(const Tensor &lhs, const Tensor &rhs, const std::optional<Tensor> &bias) {
  Shape shape = lhs.shape();
  Size inner = shape.pop_back_val();
  Tensor result = graph().matmul(lhs.reshape({product(shape), inner}), rhs);
  if (bias)
    result = result + bias->widen().expand(result.shape());
  shape.push_back(rhs.size(1));
  return result.reshape(shape);
}

/// Checks two operands of a matmul, and returns `rhs` with the inner size that `lhs` has.
Tensor matchInnerSize(const Tensor &lhs, const Tensor &rhs) {
  requireSameDType(lhs, rhs);
  if (lhs.dtype() == DType::Bool)
    reject("not defined for bool tensors");
  require(equal(lhs.size(-1), rhs.size(-2)), "cannot multiply {0} columns by {1} rows",
          {lhs.size(-1), rhs.size(-2)});
  Shape shape = rhs.shape();
  shape.end()[-2] = lhs.size(-1);
  return rhs.reshape(shape);
}

/// The pieces of one tensor add up to it again: `min(n, 1) + max(n - 1, 0)` is `n`.
Size withoutCuts(const Size &total) {
  for (const Size::Term &term : total.variableTerms()) {
    const Atom &cut = *term.factors.front();
    if (term.factors.size() > 1 || cut.kind != Atom::Kind::Min)
      continue;
    for (const Size &whole : cut.operands) {
      Size rest = max(whole * 2 - cut.operands[0] - cut.operands[1], 0);
      Size joined = total - Size::of(term) + (whole - rest) * term.coefficient;
      if (rest.asAtom() && joined.str().size() + rest.str().size() < total.str().size())
        return joined;
    }
  }
  return total;
}

} // namespace

Tensor map(Function function, ArrayRef<Element> operands) {
  ArrayRef<Element> values = operands.drop_front(function == Function::Select ? 1 : 0);
  if (function == Function::Select && operands[0].tensor->dtype() != DType::Bool)
    reject("the condition must be bool, not " + nameOf(operands[0].tensor->dtype()));
  const auto *first = llvm::find_if(values, [](const Element &x) { return x.tensor.has_value(); });
  if (first == values.end())
    unsupported("an elementwise function of numbers alone");
  DType dtype = first->tensor->dtype();
  for (const Element &value : values)
    requireSameDType(*first->tensor, value.tensor.value_or(*first->tensor));
  if (!rulesOf(function).takes(dtype))
    reject("not defined for " + nameOf(dtype) + " tensors");

  Shape shape;
  for (const Element &operand : operands)
    if (operand.tensor)
      shape = broadcastShapes(shape, operand.tensor->shape());
  llvm::SmallVector<mlir::Value> inputs;
  for (const Element &operand : operands)
    inputs.push_back(operand.tensor ? operand.tensor->expand(shape).value()
                                    : graph().constant(operand.number, shape, dtype));
  return graph().map(function, inputs);
}

Tensor floorDivide(const Tensor &a, const Tensor &b) {
  Tensor rest = a % b;
  Tensor borrow = hasWrongSign(rest, b).to(a.dtype());
  if (!isFloat(a.dtype()))
    return a / b - borrow;
  // Dividing first could round up to the next whole number.
  Tensor quotient = (a - rest) / b - borrow;
  Tensor whole = floor(quotient);
  whole = where(gt(quotient - whole, 0.5), whole + 1, whole);
  return where(eq(b, 0), a / b, where(eq(quotient, 0), map(Function::Copysign, 0, a / b), whole));
}

Tensor remainder(const Tensor &a, const Tensor &b) {
  Tensor rest = a % b;
  return where(hasWrongSign(rest, b), rest + b, rest);
}

Tensor concat(ArrayRef<Tensor> tensors, int64_t dim) {
  if (tensors.empty())
    reject("expected at least one tensor");
  Shape shape = tensors.front().shape();
  if (shape.empty())
    reject("0-dim tensors cannot be concatenated");
  dim = tensors.front().dim(dim);
  for (const Tensor &tensor : tensors) {
    requireSameDType(tensors.front(), tensor);
    if (tensor.rank() != std::ssize(shape))
      reject("tensors of {0} and {1} dimensions cannot be joined", {shape.size(), tensor.rank()});
    // The sizes are checked to be equal, so the simplest expression serves for all.
    for (auto [size, other] : llvm::zip_equal(shape, tensor.shape()))
      if (!size.isConstant() && (other.isConstant() || other.str().size() < size.str().size()))
        size = other;
  }
  llvm::SmallVector<mlir::Value> parts;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    shape[dim] = tensor.size(dim);
    Tensor part = withShape(tensor, shape, "tensor " + llvm::Twine(index));
    if (shape[dim] != 0)
      parts.push_back(part);
  }
  if (parts.empty())
    return full(shape, 0, tensors.front().dtype());
  Tensor joined = graph().concat(parts, dim);
  shape[dim] = withoutCuts(joined.size(dim));
  return joined.reshape(shape);
}

Tensor stack(ArrayRef<Tensor> tensors, int64_t dim) {
  std::vector<Tensor> parts;
  for (const Tensor &tensor : tensors)
    parts.push_back(tensor.unsqueeze(dim));
  return concat(parts, dim);
}

Tensor matmul(const Tensor &lhs, const Tensor &rhs) {
  if (lhs.rank() == 0 || rhs.rank() == 0)
    reject("both operands need at least one dimension");
  if (rhs.rank() == 1)
    return matmul(lhs, rhs.unsqueeze(1)).squeeze(-1);
  Tensor matched = matchInnerSize(lhs, rhs);
  if (rhs.rank() == 2)
    return multiplyRows(lhs, matched, std::nullopt);
  if (lhs.rank() == 1)
    return matmul(lhs.unsqueeze(0), matched).squeeze(-2);
  Shape batch =
      broadcastShapes(ArrayRef(lhs.shape()).drop_back(2), ArrayRef(rhs.shape()).drop_back(2));
  auto batched = [&](const Tensor &matrices) {
    Shape shape = batch;
    shape.append({matrices.size(-2), matrices.size(-1)});
    return matrices.expand(shape);
  };
  return graph().matmul(batched(lhs), batched(matched));
}

Tensor linear(const Tensor &input, const Tensor &weight, const std::optional<Tensor> &bias) {
  if (input.rank() == 0 || weight.rank() == 0 || weight.rank() > 2)
    reject("cannot apply a weight of shape " + toString(weight.shape()) + " to " +
           toString(input.shape()));
  if (bias)
    requireSameDType(input, *bias);
  if (weight.rank() == 2 && (!bias || bias->rank() <= 1))
    return multiplyRows(input, matchInnerSize(input, weight.transpose()), bias);
  Tensor result = matmul(input, weight.rank() == 2 ? weight.transpose() : weight);
  return bias ? result + bias->widen().expand(result.shape()) : result;
}

Tensor softmax(const Tensor &input, int64_t dim, bool safe) {
  requireFloat(input);
  if (input.rank() == 0)
    return softmax(input.unsqueeze(0), dim, safe).squeeze(0);
  return Tensor(graph().softmax(input.moveDim(dim, -1), safe)).moveDim(-1, dim);
}

} // namespace kiln::ts
