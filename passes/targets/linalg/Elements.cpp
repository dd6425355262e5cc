// The scalar code inside linalg's ops. It leaves maths functions to the next compiler.

#include "dialects/kiln/Functions.h"
#include "passes/targets/linalg/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln::linalg {
namespace {

Value widen(Emitter &emitter, Value element) {
  Type type = element.getType();
  if (!type.isF16() && !type.isBF16())
    return element;
  return arith::ExtFOp::create(emitter, emitter.getF32Type(), element);
}

Value narrow(Emitter &emitter, Value element, DType dtype) {
  if (!isHalf(dtype))
    return element;
  return arith::TruncFOp::create(emitter, toType(dtype, emitter.getContext()), element);
}

/// The op that computes `function` on floats, where MLIR has one.
std::optional<RegisteredOperationName> mathOpFor(Function function, MLIRContext *context) {
  std::string name = function == Function::Rem     ? "arith.remf"
                     : function == Function::Pow   ? "math.powf"
                     : function == Function::Round ? "math.roundeven"
                                                   : "math." + stringifyEnum(function).str();
  return RegisteredOperationName::lookup(name, context);
}

} // namespace

void expandSignOps(func::FuncOp function) {
  function.walk([](Operation *op) {
    if (!isa<math::AbsIOp, math::CopySignOp>(op))
      return;
    Emitter emitter(op->getLoc(), op);
    Number x(emitter, op->getOperand(0));
    Number sign(emitter, op->getOperands().back());
    Number result =
        x.isFloat() ? (sign.bits() < 0).select(-x.abs(), x.abs()) : (x < 0).select(-x, x);
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
}

RankedTensorType plainType(Type type) {
  DType dtype = dtypeOf(type) == DType::U8 ? DType::I8 : dtypeOf(type);
  return RankedTensorType::get(cast<ShapedType>(type).getShape(), toType(dtype, type.getContext()));
}

SmallVector<DictionaryAttr> identifiers(ArrayRef<std::string> names, MLIRContext *context) {
  return llvm::map_to_vector(names, [&](const std::string &name) {
    return DictionaryAttr::get(context,
                               {{"ml_program.identifier", StringAttr::get(context, name)}});
  });
}

Value Lowering::index(const Size &size) {
  if (size.isConstant())
    return arith::ConstantIndexOp::create(emitter, size.constantTerm());
  return arith::IndexCastOp::create(emitter, emitter.getIndexType(), emitter.evaluate(size));
}

void Lowering::require(Value condition, StringRef message) {
  cf::AssertOp::create(emitter, condition, message);
}

Value Lowering::apply(Function function, DType dtype, ValueRange elements) {
  auto wide = llvm::map_to_vector(elements, [&](Value x) { return widen(emitter, x); });
  Number last = arithmetic.number(wide.back());
  Value result;
  if (function == Function::Sigmoid)
    result = last.like(1) / ((-last).apply<math::ExpOp>() + 1);
  else if (auto name = mathOpFor(function, emitter.getContext()); name && isFloat(dtype))
    result = static_cast<OpBuilder &>(emitter)
                 .create(OperationState(emitter.getLoc(), *name, wide, last.type()))
                 ->getResult(0);
  else
    result =
        arithmetic.apply(function, function == Function::Nextafter ? dtype : widened(dtype), wide);
  return rulesOf(function).givesBool ? result : narrow(emitter, result, dtype);
}

Value Lowering::convert(Value element, DType from, DType to) {
  if (from == to)
    return element;
  return narrow(emitter, arithmetic.convert(widen(emitter, element), widened(from), widened(to)),
                to);
}

Value Lowering::overflows(Value element, DType from, DType to) {
  Value converted = convert(element, from, to);
  return arithmetic.overflows(widen(emitter, element), widen(emitter, converted), from, to);
}

Value Lowering::identity(Combiner combiner, DType dtype) {
  return narrow(emitter, arithmetic.identity(combiner, dtype), dtype);
}

} // namespace kiln::linalg
