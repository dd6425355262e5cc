#include "passes/targets/common/Number.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace kiln {
namespace {

Number compare(Emitter &emitter, const Number &a, const Number &b, CmpFPredicate forFloats,
               CmpIPredicate forIntegers) {
  Emitter::Values both = emitter.unify({Value(a), Value(b)});
  if (a.isFloat())
    return {emitter, CmpFOp::create(emitter, forFloats, both[0], both[1])};
  return {emitter, CmpIOp::create(emitter, forIntegers, both[0], both[1])};
}

bool isLoose(Value value) {
  auto product = value.getDefiningOp<MulFOp>();
  return product && product.getFastmath() == FastMathFlags::contract;
}

} // namespace

bool Number::isFloat() const { return isa<FloatType>(getElementTypeOrSelf(value)); }

Number Number::like(double constant) const {
  return {*emitter, isFloat() ? emitter->real(constant, type())
                              : emitter->integer(static_cast<int64_t>(constant), type())};
}

Number Number::bits() const {
  return convert<BitcastOp>(
      emitter->getIntegerType(getElementTypeOrSelf(value).getIntOrFloatBitWidth()));
}

Number Number::asFloat32() const { return convert<BitcastOp>(emitter->getF32Type()); }

Number Number::isNan() const {
  return compare(*emitter, *this, *this, CmpFPredicate::UNO, CmpIPredicate::ne);
}

Number Number::abs() const { return isFloat() ? apply<math::AbsFOp>() : apply<math::AbsIOp>(); }

Number Number::mulAdd(const Number &factor, const Number &addend) const {
  return isFloat() ? apply<LLVM::FMulAddOp>(factor, addend) : *this * factor + addend;
}

Number Number::timesLoosely(const Number &factor) const {
  Number product = *this * factor;
  product.value.getDefiningOp<MulFOp>().setFastmath(FastMathFlags::contract);
  return product;
}

Number Number::select(const Number &ifTrue, const Number &ifFalse) const {
  return {*emitter, emitter->choose(value, ifTrue, ifFalse)};
}

Number Number::clamp(double lowest, double highest) const {
  Number raised = (*this < lowest).select(like(lowest), *this);
  return (raised > highest).select(like(highest), raised);
}

Number Number::operator-() const { return isFloat() ? apply<NegFOp>() : like(0) - *this; }
Number Number::operator!() const { return *this ^ like(-1); }

Number Number::operator+(const Number &other) const {
  if (!isFloat())
    return apply<AddIOp>(other);
  Number sum = apply<AddFOp>(other);
  // Only a product that has this flag too is fused.
  sum.value.getDefiningOp<AddFOp>().setFastmath(
      isLoose(value) || isLoose(other) ? FastMathFlags::contract : FastMathFlags::none);
  return sum;
}

Number Number::operator-(const Number &other) const {
  return isFloat() ? apply<SubFOp>(other) : apply<SubIOp>(other);
}

Number Number::operator*(const Number &other) const {
  return isFloat() ? apply<MulFOp>(other) : apply<MulIOp>(other);
}

Number Number::operator/(const Number &other) const {
  return isFloat() ? apply<DivFOp>(other) : apply<DivSIOp>(other);
}

Number Number::operator&(const Number &other) const { return apply<AndIOp>(other); }
Number Number::operator|(const Number &other) const { return apply<OrIOp>(other); }
Number Number::operator^(const Number &other) const { return apply<XOrIOp>(other); }
Number Number::operator<<(const Number &other) const { return apply<ShLIOp>(other); }
Number Number::operator>>(const Number &other) const { return apply<ShRSIOp>(other); }

Number Number::operator<(const Number &other) const {
  return compare(*emitter, *this, other, CmpFPredicate::OLT, CmpIPredicate::slt);
}

Number Number::operator<=(const Number &other) const {
  return compare(*emitter, *this, other, CmpFPredicate::OLE, CmpIPredicate::sle);
}

Number Number::equals(const Number &other) const {
  return compare(*emitter, *this, other, CmpFPredicate::OEQ, CmpIPredicate::eq);
}

} // namespace kiln
