#include "passes/precision/integers/Layer.h"

#include "passes/graph/Views.h"
#include "passes/precision/Range.h"

using namespace mlir;

namespace kiln::precision {
namespace {

bool isStored(Value value) {
  Operation *source = skipViews(value).getDefiningOp();
  return widened(dtypeOf(value)) == DType::F32 && comesFromWeights(value) &&
         !isa<ConstantOp, DequantizeOp>(source) && product(shapeOf(value)) != 0 &&
         product(shapeOf(value)).estimate() <= product(shapeOf(source->getResult(0))).estimate();
}

/// One matrix for the whole batch, or else `value`.
Value withoutBatch(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  Size matrix = product(ArrayRef(shapeOf(value)).take_back(2));
  return broadcast && product(shapeOf(broadcast.getInput())) == matrix &&
                 product(ArrayRef(shapeOf(broadcast.getInput())).take_back(2)) == matrix
             ? broadcast.getInput()
             : value;
}

bool takesRows(GatherOp op) {
  int64_t last = rankOf(op) - 1;
  return last >= 0 && op.getDims() == ArrayRef<int64_t>{-1, last} &&
         shapeOf(op).back() == shapeOf(op.getSource()).back() &&
         !mayVaryAlong(op.getIndices()[0], last);
}

bool isCompared(Value rows) {
  return llvm::any_of(rows.getUsers(), [](Operation *user) {
    return user->getNumResults() == 1 && user->getNumRegions() == 0 &&
           (isa<ViewOpInterface>(user) ? isCompared(user->getResult(0))
                                       : dtypeOf(user->getResult(0)) == DType::Bool);
  });
}

} // namespace

std::optional<Layer> Layer::of(Operation *op) {
  SmallVector<Layer, 2> readings;
  if (isa<MatmulOp>(op))
    readings = {{op, 1, withoutBatch(op->getOperand(1))}, {op, 0, withoutBatch(op->getOperand(0))}};
  else if (isa<ConvOp>(op))
    readings = {{op, 1, op->getOperand(1)}};
  else if (auto gather = dyn_cast<GatherOp>(op); gather && takesRows(gather))
    readings = {{op, 0, gather.getSource()}};
  const Layer *found = llvm::find_if(readings, [](auto &each) { return isStored(each.weights); });
  return found == readings.end() ? std::nullopt : std::optional(*found);
}

Value Layer::source() const { return skipViews(weights); }

int64_t Layer::depth() const {
  Shape shape = shapeOf(weights);
  return (isa<ConvOp>(op) ? shape[1] : shape.end()[-1 - static_cast<int>(side)]).constantTerm();
}

int64_t Layer::groups() const {
  auto conv = dyn_cast<ConvOp>(op);
  return conv ? static_cast<int64_t>(conv.getGroups()) : 1;
}

/// Masks and tables of positions are buffers or constants, and a half keeps their 0, 1 and -inf.
bool Layer::looksUpEmbeddings() const {
  // A scale takes as much as this many weights.
  constexpr int64_t kShortestRow = 4;
  auto read = source().getDefiningOp<ReadOp>();
  auto table =
      read ? SymbolTable::lookupNearestSymbolFrom<ParamOp>(read, read.getSymbolAttr()) : nullptr;
  if (!table || table.getBuffer() || depth() <= kShortestRow || isCompared(op->getResult(0)))
    return false;
  FailureOr<Contents> contents = contentsOf(table);
  return succeeded(contents) && contents->areFinite && !contents->areIntegers;
}

/// Quantizing an input, and scaling a result, each cost as much as some multiplications.
bool Layer::gainsFromIntegers() const {
  constexpr int64_t kLeastTerms = 16, kLeastResults = 16, kManyWeights = 4096;
  if (isa<GatherOp>(op))
    return true;
  int64_t count = product(shapeOf(weights)).constantTerm();
  int64_t terms = isa<ConvOp>(op) ? count / shapeOf(weights)[0].constantTerm() : depth();
  return terms >= kLeastTerms && (groups() == 1 || depth() % 4 == 0) &&
         (count / terms >= kLeastResults || count >= kManyWeights);
}

bool Layer::gainsFromNibbles() const {
  Size blocks = ceilDiv(depth(), ExpandNibblesOp::kBlock);
  return !isa<ConvOp>(op) && blocks.constantTerm() * ExpandNibblesOp::kStoredBlock < depth();
}

} // namespace kiln::precision
