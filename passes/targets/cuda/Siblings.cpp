#include "passes/targets/cuda/Siblings.h"

#include "dialects/kiln/Indexing.h"
#include "passes/exec/Outliner.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Views.h"
#include "passes/targets/cuda/KernelKinds.h"

using namespace mlir;

namespace kiln::cuda {
namespace {

/// The weights of which `operand` repeats one for each column, such as a bias; else null.
Value columnWeightsOf(Value operand) {
  Index index = symbolicIndex("#", shapeOf(operand));
  auto [tensor, offset] = traceViews(operand, index);
  bool isPerColumn = offset == index.back() && product(shapeOf(tensor)) == shapeOf(operand).back();
  return isPerColumn && comesFromWeights(tensor) ? tensor : nullptr;
}

/// A matmul by weights, and then each op of its epilogue.
using Chain = SmallVector<Operation *>;

/// Nothing if joining would cut the matmul off from a part of its epilogue. With few rows that does
/// no harm, since the next kernel can do that part.
std::optional<Chain> chainOf(exec::RowMatmulOp matmul) {
  if (shapeOf(matmul)[0] != 1 || !comesFromWeights(matmul.getRhs()))
    return std::nullopt;
  Chain chain{matmul};
  auto isElementwise = [](Operation *op) { return op->hasTrait<trait::Elementwise>(); };
  while (llvm::any_of(chain.back()->getUsers(), isElementwise)) {
    Value last = chain.back()->getResult(0);
    Operation *next = *last.user_begin();
    if (!last.hasOneUse() || next->getBlock() != matmul->getBlock() ||
        !llvm::all_of(next->getOperands(),
                      [&](Value v) { return v == last || columnWeightsOf(v); }))
      return isMatvec(matmul) && isFloat(dtypeOf(matmul)) ? std::optional(chain) : std::nullopt;
    chain.push_back(next);
  }
  return chain;
}

bool areAlike(const Chain &a, const Chain &b) {
  auto role = [](const Chain &chain, size_t step) {
    Operation *op = chain[step];
    unsigned position = chain[step - 1]->use_begin()->getOperandNumber();
    return std::tuple(op->getName(), op->getAttrDictionary(), dtypeOf(op->getResult(0)), position);
  };
  return a.size() == b.size() && llvm::all_of(llvm::seq<size_t>(1, a.size()), [&](size_t step) {
           return role(a, step) == role(b, step);
         });
}

/// A value that comes from weights, computed again where `graph` builds.
Value recompute(Graph &graph, Value value) {
  IRMapping copies;
  for (Operation *op : Subgraph::ending(value, [](OpOperand &) { return false; }).ops)
    graph.builder.clone(*op, copies);
  return copies.lookup(value);
}

void join(ArrayRef<Chain> chains) {
  const Chain &first = chains.front();
  OpBuilder builder(first[0]);
  Graph graph(builder, first[0]->getLoc());
  auto concatEach = [&](int64_t dim, function_ref<Value(const Chain &)> piece) {
    return graph.concat(llvm::map_to_vector(chains, piece), dim);
  };

  Value rhs = concatEach(1, [&](auto &chain) { return recompute(graph, chain[0]->getOperand(1)); });
  Value joined = exec::RowMatmulOp::create(builder, graph.location, first[0]->getOperand(0), rhs,
                                           dtypeOf(first[0]->getResult(0)));
  Shape shape = shapeOf(joined);

  for (size_t step = 1; step < first.size(); ++step) {
    auto operands = llvm::map_to_vector(first[step]->getOpOperands(), [&](OpOperand &operand) {
      if (operand.get().getDefiningOp() == first[step - 1])
        return joined;
      Value weights = concatEach(0, [&](const Chain &chain) {
        Value own = chain[step]->getOperand(operand.getOperandNumber());
        return graph.reshape(recompute(graph, columnWeightsOf(own)), shapeOf(own).back());
      });
      return graph.broadcast(weights, shape);
    });
    joined = repeatElementwise(graph, first[step], operands);
  }

  Size start;
  for (const Chain &chain : chains) {
    Value result = chain.back()->getResult(0);
    result.replaceAllUsesWith(graph.slice(joined, 2, start, shapeOf(result).back()));
    start += shapeOf(result).back();
  }
}

} // namespace

void joinSiblings(func::FuncOp function) {
  SmallVector<SmallVector<Chain>> families;
  DenseMap<std::pair<Value, Block *>, SmallVector<size_t>> familiesOf;
  function.walk([&](exec::RowMatmulOp matmul) {
    std::optional<Chain> chain = chainOf(matmul);
    if (!chain || comesFromWeights(matmul.getLhs()))
      return;
    SmallVector<size_t> &known = familiesOf[{matmul.getLhs(), matmul->getBlock()}];
    auto *like = llvm::find_if(known, [&](size_t i) { return areAlike(families[i][0], *chain); });
    if (like != known.end())
      return families[*like].push_back(*chain);
    known.push_back(families.size());
    families.push_back({*chain});
  });
  for (const SmallVector<Chain> &family : families)
    if (family.size() > 1)
      join(family);
  eraseUnusedOps(function);
}

} // namespace kiln::cuda
