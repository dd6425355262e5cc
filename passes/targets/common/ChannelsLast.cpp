#include "passes/targets/common/ChannelsLast.h"

#include "passes/graph/Editing.h"
#include "passes/graph/Views.h"
#include "passes/targets/common/GroupNorm.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln {
namespace {

/// The dimensions of a tensor, from the outermost in memory to the innermost.
using Order = SmallVector<int64_t>;

struct Laid {
  /// The tensor permuted by `order`.
  Value value;
  Order order;
};

template <typename Range>
auto inOrder(const Range &range, const Order &order) {
  return llvm::map_to_vector(order, [&](int64_t dim) { return range[dim]; });
}

Order channelsLast(int64_t rank) {
  Order order = llvm::to_vector(llvm::seq(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// The order that keeps memory as it is when a reshape only adds or drops dimensions of size 1.
std::optional<Order> carryOrder(const Shape &from, const Shape &to, const Order &order) {
  auto wideDims = [](const Shape &shape) {
    return llvm::filter_to_vector(llvm::seq<int64_t>(shape.size()),
                                  [&](int64_t dim) { return shape[dim] != 1; });
  };
  Order fromWide = wideDims(from);
  Order toWide = wideDims(to);
  if (inOrder(from, fromWide) != inOrder(to, toWide))
    return std::nullopt;
  auto result = llvm::to_vector(llvm::seq<int64_t>(to.size()));
  const int64_t *place = toWide.begin();
  for (int64_t dim : order)
    if (from[dim] != 1)
      result[*place++] = toWide[llvm::find(fromWide, dim) - fromWide.begin()];
  return result;
}

class Sweep {
public:
  Sweep(Operation *op, const DenseMap<Value, Laid> &laid, Graph &graph)
      : op(op), laid(laid), graph(graph) {}

  Laid convolve(ConvOp conv, LowerConv lower) {
    order = channelsLast(rankOf(conv));
    return {lower(graph, conv, physical(conv.getInput())), order};
  }

  /// The op done in the order of an operand, if one has an order and the op can follow it.
  std::optional<Laid> follow() {
    if (std::optional<GroupNorm> norm = GroupNorm::endingIn(op)) {
      Laid images = laid.lookup(norm->images);
      if (images.order == channelsLast(rankOf(norm->images)))
        return Laid{norm->ofChannelsLast(graph, images.value), images.order};
    }
    auto lead = llvm::find_if(op->getOperands(), [&](Value v) { return laid.contains(v); });
    if (lead == op->getOperands().end() || op->getNumResults() != 1)
      return std::nullopt;
    order = laid.at(*lead).order;
    Value value = rebuild(*lead);
    return value ? std::optional(Laid{value, order}) : std::nullopt;
  }

private:
  Value physical(Value value) {
    auto known = laid.find(value);
    return known != laid.end() && known->second.order == order ? known->second.value
                                                               : graph.permute(value, order);
  }

  SmallVector<Value> physical(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return physical(value); });
  }

  int64_t placeOf(uint64_t dim) const { return llvm::find(order, dim) - order.begin(); }

  Value rebuild(Value lead) {
    if (op->hasTrait<trait::Elementwise>())
      return repeatElementwise(graph, op, physical(op->getOperands()));
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](ConcatOp op) {
          return graph.concat(physical(op.getInputs()), placeOf(op.getDim()));
        })
        .Case([&](InsertOp op) {
          return graph.insert(physical(op.getBase()), physical(op.getUpdate()),
                              inOrder(op.getStarts(), order), inOrder(op.getSteps(), order));
        })
        .Case([&](SliceOp op) {
          return graph.slice(physical(lead), placeOf(op.getDim()), op.getStart(),
                             shapeOf(op)[op.getDim()], op.getStep());
        })
        .Case([&](WindowOp op) {
          Value windows =
              graph.window(physical(lead), placeOf(op.getDim()), shapeOf(op)[op.getDim()],
                           shapeOf(op).back(), op.getStride(), op.getDilation());
          order.push_back(rankOf(lead));
          return windows;
        })
        .Case([&](ReduceOp op) {
          auto dims = llvm::map_to_vector(op.getDims(), [&](int64_t dim) { return placeOf(dim); });
          return graph.reduce(op.getCombiner(), physical(lead), dims);
        })
        .Case([&](ReshapeOp op) -> Value {
          Value input = physical(lead);
          std::optional<Order> carried = carryOrder(shapeOf(lead), shapeOf(op), order);
          if (!carried)
            return nullptr;
          order = *carried;
          return graph.reshape(input, inOrder(shapeOf(op), order));
        })
        .Case([&](GatherOp op) -> Value {
          if (lead != op.getSource() || rankOf(op) != rankOf(lead))
            return nullptr;
          auto dims = llvm::map_to_vector(
              op.getDims(), [&](int64_t dim) { return dim < 0 ? dim : placeOf(dim); });
          return graph.gather(lead, physical(op.getIndices()), dims, inOrder(shapeOf(op), order),
                              op.getWrap());
        })
        .Default(Value());
  }

  Operation *op;
  const DenseMap<Value, Laid> &laid;
  Graph &graph;
  Order order;
};

} // namespace

void lowerConvolutions(func::FuncOp function, LowerConv lower) {
  DenseMap<Value, Laid> laid;
  function.walk([&](Operation *op) {
    OpBuilder builder(op);
    Graph graph(builder, op->getLoc());
    Sweep sweep(op, laid, graph);
    auto conv = dyn_cast<ConvOp>(op);
    std::optional<Laid> result = conv ? sweep.convolve(conv, lower) : sweep.follow();
    if (!result)
      return;
    Value logical = graph.permute(result->value, inverse(result->order));
    if (logical != result->value)
      laid[logical] = *result;
    op->getResult(0).replaceAllUsesWith(logical);
    op->erase();
  });
}

} // namespace kiln
