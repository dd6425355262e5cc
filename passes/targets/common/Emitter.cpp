// Values, control flow and memory. EmitterSizes.cpp has the rest.

#include "passes/targets/common/Emitter.h"

#include "passes/targets/common/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln {
namespace {

unsigned alignmentOf(Type type) {
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() / 8 : 8;
}

Value constantOf(Emitter &emitter, TypedAttr scalar, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return arith::ConstantOp::create(
      emitter, vector ? cast<TypedAttr>(DenseElementsAttr::get(vector, scalar)) : scalar);
}

} // namespace

Value Emitter::integer(int64_t value, Type type) {
  type = type ? type : getI64Type();
  Type element = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value, /*isSigned=*/true).trunc(element.getIntOrFloatBitWidth());
  return constantOf(*this, getIntegerAttr(element, bits), type);
}

Value Emitter::real(double value, Type type) {
  return constantOf(*this, getFloatAttr(getElementTypeOrSelf(type), value), type);
}

Value Emitter::zero(Type type) { return arith::ConstantOp::create(*this, getZeroAttr(type)); }

int64_t Emitter::widthOf(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 1;
}

Type Emitter::withLanes(Type type, int64_t width) {
  return width == 1 ? type : VectorType::get({width}, type);
}

Type Emitter::shapedLike(Type type, Value like) { return withLanes(type, widthOf(like)); }

Value Emitter::splat(Value value, int64_t width) {
  if (widthOf(value) >= width)
    return value;
  return vector::BroadcastOp::create(*this, withLanes(value.getType(), width), value);
}

Value Emitter::reinterpret(Value value, Type element) {
  int64_t bits = widthOf(value) * getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  return LLVM::BitcastOp::create(*this, withLanes(element, bits / element.getIntOrFloatBitWidth()),
                                 value);
}

Value Emitter::shuffle(Value a, Value b, int64_t width, function_ref<int64_t(int64_t)> source) {
  return vector::ShuffleOp::create(*this, a, b, llvm::map_to_vector(llvm::seq(width), source));
}

Emitter::Values Emitter::unify(ValueRange values) {
  int64_t width = 1;
  for (Value value : values)
    width = std::max(width, widthOf(value));
  return llvm::map_to_vector(values, [&](Value value) { return splat(value, width); });
}

Value Emitter::choose(Value condition, Value ifTrue, Value ifFalse) {
  Values values = unify({condition, ifTrue, ifFalse});
  return arith::SelectOp::create(*this, condition, values[1], values[2]);
}

Value Emitter::masked(Value condition, const Lanes &lanes) {
  return lanes.mask ? arith::AndIOp::create(*this, splat(condition, lanes.width), lanes.mask)
                    : condition;
}

Value Emitter::any(Value mask) {
  if (widthOf(mask) == 1)
    return mask;
  return vector::ReductionOp::create(*this, vector::CombiningKind::OR, mask);
}

void Emitter::loop(const Size &count, function_ref<void(Size)> body) {
  loop(count, {}, [&](const Size &index, ValueRange) {
    body(index);
    return Values();
  });
}

Emitter::Values Emitter::loop(const Size &count, ValueRange initial,
                              function_ref<Values(Size, ValueRange)> body) {
  if (count == 0)
    return initial;
  if (count == 1)
    return body(0, initial);
  auto loop = scf::ForOp::create(*this, integer(0), evaluate(count), integer(1), initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  if (std::optional<int64_t> most = count.upperBound(); most && !count.isConstant())
    loop->setAttr(program::kMostIterations, getI64IntegerAttr(*most));
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  Values next = body(define(loop.getInductionVar(), count), loop.getRegionIterArgs());
  scf::YieldOp::create(*this, next);
  return loop.getResults();
}

void Emitter::when(const Size &condition, function_ref<void()> body) {
  if (!condition.isConstant())
    when(holds(condition), body);
  else if (condition != 0)
    body();
}

void Emitter::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}

Value Emitter::guard(Value condition, function_ref<Value()> body, Value otherwise) {
  // The result's width is known only once the body is written.
  auto draft = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  draft.thenYield().erase();
  setInsertionPointToStart(draft.thenBlock());
  Value value = splat(body(), widthOf(otherwise));
  scf::YieldOp::create(*this, value);

  setInsertionPoint(draft);
  auto branch = scf::IfOp::create(*this, value.getType(), condition, /*withElseRegion=*/true);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  draft.erase();
  setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(*this, splat(otherwise, widthOf(value)));
  setInsertionPointAfter(branch);
  return branch.getResult(0);
}

void Emitter::vectorLoop(const Span &span, int64_t width,
                         function_ref<void(Size, const Lanes &)> body) {
  vectorLoop(span, width, nullptr, [&](const Size &position, const Lanes &lanes, Value) {
    body(position, lanes);
    return Value();
  });
}

Value Emitter::vectorLoop(const Span &span, int64_t width, Value initial,
                          function_ref<Value(Size, const Lanes &, Value)> body) {
  auto step = [&](const Size &start, Value mask, Value carried) {
    if (width == 1)
      return body(define(evaluate(start), span.extent), {}, carried);
    Lanes lanes{width, newSymbol(), start, mask};
    return body(Size::index(lanes.symbol, span.extent), lanes, carried);
  };
  Size whole = floorDiv(span.count, width);
  Values results = loop(whole, initial ? Values{initial} : Values{}, [&](auto &&i, auto carried) {
    Value next = step(span.start + i * width, nullptr, initial ? carried[0] : nullptr);
    return initial ? Values{next} : Values{};
  });
  Value result = initial ? results[0] : nullptr;

  Size rest = mod(span.count, width);
  if (rest == 0 || mod(span.extent, width) == 0)
    return result;
  auto last = [&] {
    Value mask = holds(less(laneNumber(width), rest));
    Value next = step(span.start + whole * width, mask, result);
    return initial ? choose(mask, next, result) : nullptr;
  };
  if (rest.isConstant())
    return last();
  if (initial)
    return guard(holds(rest), last, result);
  when(rest, last);
  return nullptr;
}

Type Emitter::pointerType() { return LLVM::LLVMPointerType::get(getContext()); }

Value Emitter::advance(Value pointer, Value bytes) {
  return LLVM::GEPOp::create(*this, pointerType(), getI8Type(), pointer, bytes);
}

Value Emitter::addressOf(Type type, Value base, const Size &offset) {
  Value index = evaluate(offset);
  return LLVM::GEPOp::create(*this, shapedLike(pointerType(), index), type, base, index);
}

unsigned Emitter::alignmentAt(Type type, const Size &offset) const {
  unsigned alignment = alignmentOf(type);
  while (alignment < baseAlignment && mod(offset * alignmentOf(type), 2 * alignment) == 0)
    alignment *= 2;
  return alignment;
}

Value Emitter::maskOf(const Lanes &lanes) {
  return lanes.mask ? lanes.mask : integer(1, withLanes(getI1Type(), lanes.width));
}

Value Emitter::load(Type type, Value base, const Size &offset, const Lanes &lanes) {
  Size position = spread(offset, lanes);
  if (!varies(position))
    return LLVM::LoadOp::create(*this, type, addressOf(type, base, position), alignmentOf(type));
  Type vector = withLanes(type, lanes.width);
  Size first = position - laneNumber(lanes.width);
  if (varies(first))
    return LLVM::masked_gather::create(*this, vector, addressOf(type, base, position),
                                       maskOf(lanes), zero(vector), alignmentOf(type));
  Value address = addressOf(type, base, first);
  if (!lanes.mask)
    return LLVM::LoadOp::create(*this, vector, address, alignmentAt(type, first));
  return LLVM::MaskedLoadOp::create(*this, vector, address, lanes.mask, zero(vector),
                                    alignmentOf(type));
}

void Emitter::store(Value value, Value base, const Size &offset, const Lanes &lanes) {
  Type type = getElementTypeOrSelf(value);
  value = splat(value, lanes.width);
  Size position = spread(offset, lanes);
  Size first = position - laneNumber(lanes.width);
  if (varies(first)) {
    Value addresses = splat(addressOf(type, base, position), lanes.width);
    LLVM::masked_scatter::create(*this, value, addresses, maskOf(lanes), alignmentOf(type));
  } else if (lanes.mask) {
    LLVM::MaskedStoreOp::create(*this, value, addressOf(type, base, first), lanes.mask,
                                alignmentOf(type));
  } else {
    LLVM::StoreOp::create(*this, value, addressOf(type, base, first),
                          lanes.width > 1 ? alignmentAt(type, first) : alignmentOf(type));
  }
}

Value Emitter::callExternal(StringRef name, Type result, ValueRange arguments) {
  Operation *module = SymbolTable::getNearestSymbolTable(getBlock()->getParentOp());
  auto callee = cast_if_present<LLVM::LLVMFuncOp>(SymbolTable::lookupSymbolIn(module, name));
  if (!callee) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(&module->getRegion(0).front());
    callee = LLVM::LLVMFuncOp::create(
        *this, name, LLVM::LLVMFunctionType::get(result, llvm::to_vector(arguments.getTypes())));
  }
  return LLVM::CallOp::create(*this, callee, arguments).getResult();
}

} // namespace kiln
