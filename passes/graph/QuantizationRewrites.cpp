// Rewrites that move `kiln.dequantize` towards the outputs, so that more is done in integers.

#include "dialects/kiln/Patterns.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {
namespace {

/// So many products of 255 and 128 fit in `i32`.
constexpr int64_t kDeepestSum = 65536;

DequantizeOp bytesBehind(Value value) {
  auto op = value.getDefiningOp<DequantizeOp>();
  return op && isByte(dtypeOf(op.getInput())) ? op : nullptr;
}

bool isZero(Value integers) {
  auto constant = skipViews(integers).getDefiningOp<ConstantOp>();
  return constant && cast<IntegerAttr>(constant.getValue()).getValue().isZero();
}

bool haveEqualElements(Value a, Value b) {
  auto first = a.getDefiningOp<ConstantOp>(), second = b.getDefiningOp<ConstantOp>();
  if (first && second)
    return first.getValue() == second.getValue();
  return a == b || (skipViews(a) == skipViews(b) && product(shapeOf(skipViews(a))) == 1);
}

Value viewBeforeDequantize(ViewOpInterface op, Graph &graph) {
  DequantizeOp source = isa<BroadcastOp>(op) ? nullptr : bytesBehind(op->getOperand(0));
  if (!source)
    return nullptr;
  auto viewed = llvm::map_to_vector(source->getOperands(),
                                    [&](Value operand) { return repeatView(graph, op, operand); });
  return repeatElementwise(graph, source, viewed);
}

Value cancelQuantize(QuantizeOp op, Graph &) {
  DequantizeOp source = bytesBehind(op.getInput());
  return source && haveEqualElements(op.getScale(), source.getScale()) &&
                 haveEqualElements(op.getZero(), source.getZero())
             ? source.getInput()
             : Value();
}

/// A matmul or a convolution of two dequantized tensors.
class IntegerContraction {
public:
  IntegerContraction(Operation *op, DequantizeOp lhs, DequantizeOp rhs, Graph &graph)
      : conv(dyn_cast<ConvOp>(op)), lhs(lhs), rhs(rhs), graph(graph),
        shape(shapeOf(op->getResult(0))), rank(std::ssize(shape)), lhsDepth(conv ? 1 : rank - 1),
        rhsDepth(conv ? llvm::to_vector(llvm::seq<int64_t>(1, rank))
                      : SmallVector<int64_t>{rank - 2}) {}

  /// A scale can move past a sum only if all the terms share it.
  bool isPossible() {
    if (dtypeOf(rhs.getInput()) != DType::I8 || !isZero(rhs.getZero()) ||
        llvm::any_of(rhsDepth, std::bind_front(mayVaryAlong, rhs.getScale())))
      return false;
    for (int64_t dim : llvm::seq(lhsDepth, rank))
      if ((dim == lhsDepth || !isPointwise()) &&
          (mayVaryAlong(lhs.getScale(), dim) || mayVaryAlong(lhs.getZero(), dim)))
        return false;
    Shape weights = shapeOf(rhs);
    if (llvm::any_of(rhsDepth, [&](auto dim) { return weights[dim].constant().value_or(0) == 0; }))
      return false;
    if (conv && conv.getGroups() > 1)
      // With one channel to a group, floats are quicker.
      return weights[1] != 1 && weights[1].constantTerm() <= longestPart();
    return longestPart() > 0;
  }

  Value build() {
    int64_t depth = shapeOf(rhs)[rhsDepth[0]].constantTerm(), step = longestPart();
    if (depth <= step)
      return multiply(lhs.getInput(), rhs.getInput());
    Value total;
    for (int64_t start = 0; start < depth; start += step) {
      int64_t count = std::min(step, depth - start);
      Value left = graph.slice(lhs.getInput(), lhsDepth, start, count);
      Value part = multiply(left, graph.slice(rhs.getInput(), rhsDepth[0], start, count));
      total = total ? graph.map(Function::Add, {total, part}) : part;
    }
    return total;
  }

private:
  Size taps() { return conv ? product(ArrayRef(shapeOf(rhs)).drop_front(2)) : 1; }
  int64_t longestPart() { return kDeepestSum / taps().constantTerm(); }

  bool isPadded() { return conv && llvm::any_of(conv.getPadding(), std::identity()); }
  bool isPointwise() { return taps() == 1 && !isPadded(); }

  Value multiply(Value left, Value right) {
    Value sums = graph.withWideSums(conv ? convolve(left, right) : graph.matmul(left, right));
    Value scale = graph.map(Function::Mul, {perRow(withoutRepeats(graph, lhs.getScale())),
                                            perColumn(withoutRepeats(graph, rhs.getScale()))});
    if (isZero(lhs.getZero()))
      return graph.dequantize(sums, scale, graph.integerConstant(0, shape, DType::I32));
    Value zero = perRow(graph.cast(withoutRepeats(graph, lhs.getZero()), DType::I32));
    Value totals = graph.reduce(Combiner::Sum, graph.cast(right, DType::I32), rhsDepth);
    return graph.dequantize(sums, scale, graph.map(Function::Mul, {zero, perColumn(totals)}));
  }

  /// The padding stands for 0, so it holds the zero point.
  Value convolve(Value input, Value filter) {
    SmallVector<int64_t> padding(conv.getPadding());
    if (isPadded() && !isZero(lhs.getZero())) {
      Shape margins(2);
      llvm::append_range(margins, std::exchange(padding, SmallVector<int64_t>(rank - 2)));
      input = graph.pad(input, margins, margins, withoutRepeats(graph, lhs.getZero()));
    }
    return graph.conv(input, filter, conv.getStrides(), padding, conv.getDilations(),
                      conv.getGroups());
  }

  /// These two spread what belongs to one operand over the result.
  Value perRow(Value value) {
    for (int64_t dim = 2; conv && dim < rank; ++dim)
      if (shapeOf(value)[dim] != 1)
        value = graph.slice(value, dim, 0, shape[dim], conv.getStrides()[dim - 2]);
    return graph.broadcast(value, shape);
  }

  Value perColumn(Value value) {
    Shape own = shapeOf(value);
    if (conv)
      std::swap(own[0], own[1]);
    return graph.broadcast(graph.reshape(value, own), shape);
  }

  ConvOp conv;
  DequantizeOp lhs, rhs;
  Graph &graph;
  Shape shape;
  int64_t rank;
  /// The dimensions that are summed over.
  int64_t lhsDepth;
  SmallVector<int64_t> rhsDepth;
};

template <typename Op>
Value contractIntegers(Op op, Graph &graph) {
  DequantizeOp lhs = bytesBehind(op->getOperand(0)), rhs = bytesBehind(op->getOperand(1));
  if (!lhs || !rhs)
    return nullptr;
  IntegerContraction contraction(op, lhs, rhs, graph);
  return contraction.isPossible() ? contraction.build() : nullptr;
}

} // namespace

void populateQuantizationPatterns(RewritePatternSet &patterns) {
  addRewrite(patterns, "view-before-dequantize",
             "A view of dequantized bytes is taken of the bytes", viewBeforeDequantize);
  addRewrite(patterns, "cancel-quantize",
             "Bytes that are dequantized and quantized alike stay as they are", cancelQuantize);
  addRewrite(patterns, "integer-contraction",
             "A matmul or a convolution of dequantized bytes multiplies the bytes",
             contractIntegers<MatmulOp>, contractIntegers<ConvOp>);
}

} // namespace kiln
