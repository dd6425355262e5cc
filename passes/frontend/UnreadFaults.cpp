#include "passes/frontend/UnreadFaults.h"

#include "dialects/kiln/Graph.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::ts {
namespace {

/// How many ops back a proof looks.
constexpr int kProofDepth = 10;

/// An operand whose values can make its op fail.
struct Suspect {
  Value values;
  /// For indices, the size that they must be below. Nothing for a divisor.
  std::optional<Size> extent;
  bool wrap = false;
};

template <typename Op>
SmallVector<Suspect> indicesOf(Op op) {
  SmallVector<Suspect> suspects;
  for (auto [dim, extent] : llvm::zip_equal(op.getDims(), shapeOf(op->getOperand(0))))
    if (dim < 0)
      suspects.push_back({op.getIndices()[suspects.size()], extent, op.getWrap()});
  return suspects;
}

SmallVector<Suspect> suspectsOf(Operation *op) {
  return TypeSwitch<Operation *, SmallVector<Suspect>>(op)
      .Case<GatherOp, ScatterOp>([](auto op) { return indicesOf(op); })
      .Case([](MapOp op) {
        bool divides = op.getFunction() == Function::Div || op.getFunction() == Function::Rem;
        return SmallVector<Suspect>(divides && isInteger(dtypeOf(op)), {op.getInputs().back()});
      })
      .Default([](Operation *) { return SmallVector<Suspect>(); });
}

std::optional<Size> boundOf(Value value, bool upper, int depth = kProofDepth);

std::optional<Size> boundOfMap(MapOp op, bool upper, int depth) {
  Function function = op.getFunction();
  bool isExtremum = function == Function::Min || function == Function::Max;
  bool isSum = (function == Function::Add || function == Function::Sub) &&
               dtypeOf(op) == DType::I64; // A narrower sum may wrap.
  if (!isExtremum && !isSum)
    return std::nullopt;
  std::optional<Size> a = boundOf(op.getInputs()[0], upper, depth);
  std::optional<Size> b = boundOf(op.getInputs()[1], upper != (function == Function::Sub), depth);
  if (!a || !b)
    return isExtremum && upper == (function == Function::Min) ? (a ? a : b) : std::nullopt;
  if (isExtremum)
    return function == Function::Min ? min(*a, *b) : max(*a, *b);
  return function == Function::Add ? *a + *b : *a - *b;
}

/// A size that no element of an integer tensor is above, or with `upper` false, below.
std::optional<Size> boundOf(Value value, bool upper, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0 || !isInteger(dtypeOf(value)))
    return std::nullopt;
  if (isa<ViewOpInterface>(op))
    return boundOf(op->getOperand(0), upper, depth - 1);
  return TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case([](kiln::ConstantOp op) -> std::optional<Size> {
        APInt bits = cast<IntegerAttr>(op.getValue()).getValue();
        int64_t number = isUnsigned(dtypeOf(op)) ? bits.getZExtValue() : bits.getSExtValue();
        return llvm::isInt<48>(number) ? std::optional<Size>(number) : std::nullopt;
      })
      .Case([](SizeOp op) { return op.getValue(); })
      .Case([&](IotaOp op) { return upper ? shapeOf(op)[op.getDim()] - 1 : Size(0); })
      .Case([&](ArgsortOp op) { return upper ? shapeOf(op).back() - 1 : Size(0); })
      .Case([&](CastOp op) {
        return dtypeOf(op) == DType::I64 ? boundOf(op.getInput(), upper, depth - 1) : std::nullopt;
      })
      .Case([&](MapOp op) { return boundOfMap(op, upper, depth - 1); })
      .Default([](Operation *) { return std::nullopt; });
}

bool cannotFail(const Suspect &suspect) {
  std::optional<Size> least = boundOf(suspect.values, /*upper=*/false);
  std::optional<Size> most = boundOf(suspect.values, /*upper=*/true);
  if (!suspect.extent)
    return (least && less(0, *least) == 1) || (most && less(*most, 0) == 1);
  return least && most && lessOrEqual(suspect.wrap ? -*suspect.extent : 0, *least) == 1 &&
         less(*most, *suspect.extent) == 1;
}

/// Has each element of `value` once, where a broadcast repeats it. It is empty when `value` is.
Value withoutRepeats(Graph &graph, Value value) {
  Shape shape = shapeOf(value);
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  for (auto [size, distinct] : llvm::zip_equal(shape, shapeOf(value)))
    if (distinct == 1)
      size = min(size, 1);
  return graph.broadcast(value, shape);
}

/// Does the least work that fails as the suspect's op would, and has the host wait for its result.
void addCheck(Graph &graph, const Suspect &suspect, StringRef symbol) {
  Value values = graph.cast(withoutRepeats(graph, suspect.values), DType::I64);
  Shape shape = shapeOf(values);
  Value results;
  if (suspect.extent) {
    Value zeros = graph.constant(0, *suspect.extent, DType::I64);
    results = graph.gather(zeros, values, {-1}, shape, suspect.wrap);
  } else {
    // A dividend that varies keeps the division from moving above a broadcast to no elements.
    results = graph.map(Function::Div, {shape.empty() ? values : graph.iota(shape, 0), values});
  }
  Value sum = graph.reduce(Combiner::Sum, results, llvm::to_vector(llvm::seq(rankOf(results))));
  graph.bind(symbol, graph.reshape(sum, {}));
}

/// How much of a tensor the compiled code computes, unless a named size is zero.
enum class Share : uint8_t { Nothing, Part, All };

/// What an op of which `share` is computed reads of an operand.
Share shareRead(OpOperand &operand, Share share) {
  Operation *op = operand.getOwner();
  if (share == Share::Nothing)
    return share;
  if (auto conv = dyn_cast<ConvOp>(op)) {
    auto isOne = [](int64_t step) { return step == 1; };
    bool isDense =
        llvm::all_of(conv.getStrides(), isOne) && llvm::all_of(conv.getDilations(), isOne);
    return isDense ? Share::All : Share::Part;
  }
  if (!isa<InlinableOpInterface>(op))
    return Share::All;
  bool picks = isa<SliceOp, WindowOp, GatherOp, InsertOp>(op) && operand.getOperandNumber() == 0;
  return picks ? Share::Part : share;
}

} // namespace

void UnreadFaults::noteCall(llvm::iterator_range<Block::iterator> expansion, ValueRange arguments) {
  DenseSet<Value> given;
  for (Value argument : arguments)
    if (isInteger(dtypeOf(argument)))
      given.insert(argument);
  auto isGiven = [&](Value value) { return given.contains(value); };
  for (Operation &op : expansion) {
    if (llvm::any_of(suspectsOf(&op), [&](const Suspect &each) { return isGiven(each.values); }))
      fallible.insert(&op);
    if ((isa<ViewOpInterface>(op) || op.hasTrait<trait::Elementwise>()) &&
        llvm::any_of(op.getOperands(), isGiven))
      given.insert(op.getResult(0));
  }
}

void UnreadFaults::addChecks(Operation *method) const {
  if (fallible.empty())
    return;
  DenseMap<Value, Share> shares;
  auto read = [&](Value value, Share share) {
    if (product(shapeOf(value)) != 0)
      shares[value] = std::max(shares[value], share);
  };
  unsigned checks = 0;
  method->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    bool steers = op->getNumResults() != 1 || op->getNumRegions() != 0;
    Share share = steers ? Share::All : shares.lookup(op->getResult(0));
    for (OpOperand &operand : op->getOpOperands()) {
      bool isConditional = operand.get().getParentBlock() != op->getBlock();
      read(operand.get(),
           std::min(shareRead(operand, share), isConditional ? Share::Part : Share::All));
    }
    bool isDoneInFull = share == Share::All || (share == Share::Part && isa<ScatterOp>(op));
    if (isDoneInFull || !fallible.contains(op))
      return;
    OpBuilder builder(op->getBlock(), ++op->getIterator());
    Graph graph(builder, op->getLoc());
    for (const Suspect &suspect : suspectsOf(op)) {
      if (product(shapeOf(suspect.values)) == 0 || cannotFail(suspect))
        continue;
      addCheck(graph, suspect, "checked." + std::to_string(++checks));
      read(suspect.values, Share::All);
    }
  });
}

} // namespace kiln::ts
