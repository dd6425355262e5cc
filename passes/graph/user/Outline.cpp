#include "passes/graph/user/Outline.h"

#include "passes/graph/user/Numbers.h"

using namespace mlir;

namespace kiln {
namespace {

using enum Function;

/// Whether a few ops compute `value` from constants and sizes, so that all its elements are equal.
bool isUniform(Value value, int depth = 8) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ConstantOp, SizeOp>(op))
    return true;
  if (isa_and_present<ReadOp>(op))
    return product(shapeOf(value)) == 1 && constantBytesOf(value);
  return depth > 0 && isa_and_present<MapOp, CastOp, ViewOpInterface>(op) &&
         llvm::all_of(op->getOperands(), [&](Value each) { return isUniform(each, depth - 1); });
}

Value coreOf(Value value) {
  while (Value source = sourceOf(value))
    value = source;
  return value;
}

void collectTerms(Value value, Family family, SmallVector<Value> &terms, int depth = 0) {
  constexpr int kDeepest = 8;
  Value core = coreOf(value);
  if (familyOf(core) != family || isUniform(core) || depth == kDeepest)
    return terms.push_back(value);
  for (Value operand : core.getDefiningOp()->getOperands())
    collectTerms(operand, family, terms, depth + 1);
}

/// The 1 of a reciprocal is none.
bool hasTwoTerms(MapOp op) {
  return op.getFunction() != Neg && (op.getFunction() != Div || numberOf(op.getInputs()[0]) != 1);
}

bool areSameKind(Operation *a, Operation *b) {
  return b && a->getName() == b->getName() && a->getNumOperands() == b->getNumOperands() &&
         llvm::all_of(ArrayRef<StringRef>{"function", "combiner"},
                      [&](StringRef name) { return a->getAttr(name) == b->getAttr(name); });
}

template <typename First, typename Second>
SmallVector<Value> joined(const First &first, const Second &second) {
  SmallVector<Value> all(first.begin(), first.end());
  llvm::append_range(all, second);
  return all;
}

} // namespace

Family familyOf(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (!map || dtypeOf(value) == DType::Bool)
    return Family::None;
  Function function = map.getFunction();
  if (function == Add || function == Sub)
    return Family::Sum;
  bool isProduct = function == Mul || function == Neg || (function == Div && isFloat(dtypeOf(map)));
  return isProduct ? Family::Product : Family::None;
}

bool commutes(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map &&
         llvm::is_contained({Add, Mul, Min, Max, Hypot, And, Or, Xor, Eq, Ne}, map.getFunction());
}

Value sourceOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<ViewOpInterface, CastOp>(op))
    return op->getOperand(0);
  if (familyOf(value) == Family::None)
    return nullptr;
  auto varying = llvm::filter_to_vector(ValueRange(op->getOperands()),
                                        [](Value operand) { return !isUniform(operand); });
  return varying.size() == 1 ? varying.front() : nullptr;
}

Value Outline::originOf(unsigned argument) const {
  return sightings[argument].empty() ? nullptr : coreOf(sightings[argument].front().inGraph);
}

bool Outline::match(Value inPattern, Value inGraph, Next next) {
  if (--stepsLeft < 0)
    return false;
  if (isUniform(inPattern))
    return isUniform(inGraph) && next();
  Value wanted = coreOf(inPattern), found = coreOf(inGraph);
  if (auto argument = dyn_cast<BlockArgument>(wanted))
    return matchArgument(argument.getArgNumber(), {inPattern, inGraph}, next);
  if (Value known = counterparts.lookup(wanted))
    return known == found && next();

  counterparts[wanted] = found;
  bool isDone = false;
  if (Family family = familyOf(wanted); family != Family::None) {
    SmallVector<Value> terms;
    collectTerms(wanted, family, terms);
    isDone = split(family, terms, {}, inGraph, /*mustSplit=*/true, next);
  } else if (areSameKind(wanted.getDefiningOp(), found.getDefiningOp())) {
    isDone = matchOperands(wanted.getDefiningOp(), found.getDefiningOp(), next);
  }
  counterparts.erase(wanted);
  return isDone;
}

bool Outline::matchArgument(unsigned argument, Sighting sighting, Next next) {
  if (Value origin = originOf(argument); origin && origin != coreOf(sighting.inGraph))
    return false;
  sightings[argument].push_back(sighting);
  bool isDone = next();
  sightings[argument].pop_back();
  return isDone;
}

bool Outline::matchOperands(Operation *inPattern, Operation *inGraph, Next next) {
  SmallVector<Value> wanted = inPattern->getOperands(), found = inGraph->getOperands();
  return commutes(inPattern) ? matchInAnyOrder(wanted, found, next)
                             : matchInOrder(wanted, found, next);
}

bool Outline::matchInOrder(ValueRange inPattern, ValueRange inGraph, Next next) {
  if (inPattern.empty())
    return next();
  return match(inPattern.front(), inGraph.front(),
               [&] { return matchInOrder(inPattern.drop_front(), inGraph.drop_front(), next); });
}

bool Outline::matchInAnyOrder(Values terms, Values leaves, Next next) {
  if (terms.empty())
    return next();
  return llvm::any_of(llvm::seq(leaves.size()), [&](size_t chosen) {
    if (llvm::is_contained(leaves.take_front(chosen), leaves[chosen]))
      return false;
    return match(terms.front(), leaves[chosen], [&] {
      return matchInAnyOrder(terms.drop_front(),
                             joined(leaves.take_front(chosen), leaves.drop_front(chosen + 1)),
                             next);
    });
  });
}

bool Outline::split(Family family, Values terms, Values leaves, Values pending, bool mustSplit,
                    Next next) {
  if (--stepsLeft < 0 || leaves.size() + pending.size() > terms.size())
    return false;
  if (pending.empty())
    return leaves.size() == terms.size() && matchInAnyOrder(terms, leaves, next);
  Values rest = pending.drop_front();
  // At the chain's end, both operands vary. Before it one is a constant, which may be an argument.
  SmallVector<Operation *> ops;
  for (Value link = pending.front(); link; link = sourceOf(link))
    if (familyOf(link) == family && hasTwoTerms(link.getDefiningOp<MapOp>()))
      ops.push_back(link.getDefiningOp());
  for (Operation *op : llvm::reverse(ops))
    if (split(family, terms, leaves, joined(op->getOperands(), rest), false, next))
      return true;
  return !mustSplit &&
         split(family, terms, joined(leaves, pending.take_front()), rest, false, next);
}

} // namespace kiln
