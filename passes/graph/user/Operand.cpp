#include "passes/graph/user/Operand.h"

#include "dialects/kiln/Indexing.h"
#include "passes/graph/Views.h"

using namespace mlir;

namespace kiln {
namespace {

/// Its views that are no reshapes, and its casts.
bool changesElements(Value link) {
  Operation *op = link.getDefiningOp();
  return isa_and_present<ViewOpInterface, CastOp>(op) && !isa<ReshapeOp>(op);
}

SmallVector<Value> chainOf(Value value) {
  // A longer one is a computation of its own, and no way to spell an argument.
  constexpr size_t kLongest = 16;
  SmallVector<Value> chain;
  for (; value && chain.size() < kLongest; value = sourceOf(value))
    chain.push_back(value);
  return chain;
}

/// The ways to give `shape` another rank: by its leading dimensions, by its trailing ones, and by
/// those of `root`, which a matmul has flattened.
SmallVector<Shape> regroupings(ArrayRef<Size> shape, size_t rank, ArrayRef<Size> root) {
  SmallVector<Shape> shapes;
  if (shape.size() == 2 && root.size() > 2 && product(root.drop_back()) == shape.front())
    shapes.push_back(appended(Shape(root.drop_back()), shape.back()));
  if (shape.size() < rank) {
    shapes.push_back(appended(Shape(rank - shape.size(), 1), shape));
    shapes.push_back(appended(Shape(shape), Shape(rank - shape.size(), 1)));
  } else if (shape.size() > rank && rank > 0) {
    shapes.push_back(appended({product(shape.drop_back(rank - 1))}, shape.take_back(rank - 1)));
    shapes.push_back(
        appended(Shape(shape.take_front(rank - 1)), product(shape.drop_front(rank - 1))));
  } else if (rank == 0 && product(shape) == 1) {
    shapes.emplace_back();
  }
  return shapes;
}

Shape permuted(ArrayRef<Size> shape, ArrayRef<int64_t> order) {
  return llvm::map_to_vector<4>(order, [&](int64_t dim) { return shape[dim]; });
}

/// Where the pattern permutes its argument and the graph has a permutation too, which may be that
/// one merged with others: the graph's value, with the pattern's permutation undone.
std::optional<Operand> unpermuted(const Sighting &sighting) {
  auto firstPermute = [](Value value) -> PermuteOp {
    for (Value link : chainOf(value))
      if (auto permute = link.getDefiningOp<PermuteOp>())
        return permute;
    return nullptr;
  };
  PermuteOp wanted = firstPermute(sighting.inPattern), found = firstPermute(sighting.inGraph);
  if (!wanted || !found)
    return std::nullopt;
  Operand operand(found);
  int64_t extra = rankOf(found) - rankOf(wanted);
  for (auto [position, dim] : llvm::enumerate(inverse(wanted.getOrder()))) {
    int64_t place = static_cast<int64_t>(position) + extra;
    if ((place < 0 || dim + extra < 0) && place != dim + extra)
      return std::nullopt;
    if (place >= 0)
      operand.order[place] = dim + extra;
  }
  operand.shape = permuted(operand.shape, operand.order);
  return operand;
}

} // namespace

Operand::Operand(Value value)
    : value(value), order(llvm::to_vector(llvm::seq(rankOf(value)))), shape(shapeOf(value)) {}

Index Operand::sourceIndex(const Index &index) const {
  return permuted(reshapeIndex(index, shape, permuted(shapeOf(value), order)), inverse(order));
}

Value Operand::build(Graph &graph) const {
  return graph.reshape(graph.permute(value, order), shape);
}

SmallVector<Operand> candidatesFor(ArrayRef<Sighting> sightings, Type example, bool isLowRank,
                                   Value root) {
  size_t rank = shapeOf(example).size();
  std::multimap<int64_t, Operand> priced;
  auto offer = [&](const Operand &operand, int64_t price) {
    priced.emplace(price + (isLowRank && operand.shape.size() != rank ? 4 : 0), operand);
    for (const Shape &shape : regroupings(operand.shape, rank, shapeOf(root)))
      priced.emplace(price + 1, operand)->second.shape = shape;
  };
  for (const Sighting &sighting : sightings) {
    int64_t stepsToGo = llvm::count_if(chainOf(sighting.inPattern), changesElements);
    for (Value link : chainOf(sighting.inGraph)) {
      int64_t unseen = llvm::count_if(sightings, [&](const Sighting &other) {
        return !llvm::is_contained(chainOf(other.inGraph), link);
      });
      if (link != root)
        offer(Operand(link), 2 * std::abs(stepsToGo) + 3 * unseen);
      stepsToGo -= changesElements(link);
    }
    if (std::optional<Operand> operand = unpermuted(sighting))
      offer(*operand, 1);
  }
  SmallVector<Operand> candidates;
  for (const auto &[price, operand] : priced)
    if (!llvm::is_contained(candidates, operand))
      candidates.push_back(operand);
  return candidates;
}

} // namespace kiln
