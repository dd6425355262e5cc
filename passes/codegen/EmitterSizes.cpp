// Sizes as `i64` arithmetic.

#include "passes/codegen/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln {

Size Emitter::define(Value value, const Size &extent) {
  std::string name = newSymbol();
  bind(name, value);
  return Size::index(name, extent);
}

Size Emitter::name(const Size &size, const Size &extent) {
  return size.isConstant() ? size : define(evaluate(size), extent);
}

Shape Emitter::nameEach(Shape index, ArrayRef<Size> shape) {
  for (auto [position, extent] : llvm::zip_equal(index, shape))
    position = name(position, extent);
  return index;
}

bool Emitter::varies(const Size &size) const {
  bool found = false;
  size.forEachSymbol(
      [&](StringRef name) { found |= name == "#lane" || widthOf(symbols.at(name)) > 1; });
  return found;
}

Size Emitter::spread(const Size &size, const Lanes &lanes) const {
  return lanes.width == 1 ? size
                          : size.substitute(lanes.symbol, lanes.start + laneNumber(lanes.width));
}

Value Emitter::evaluate(const Size &size) {
  Value sum =
      size.constantTerm() != 0 || size.isConstant() ? integer(size.constantTerm()) : nullptr;
  // Scalar terms first, so that they cost no vector arithmetic.
  for (bool vectors : {false, true})
    for (const Size::Term &term : size.variableTerms()) {
      if (varies(Size::of(term)) != vectors)
        continue;
      Value value = term.coefficient != 1 ? integer(term.coefficient) : nullptr;
      for (const auto &factor : term.factors)
        value = value ? arith::MulIOp::create(*this, unify({value, evaluate(*factor)}))
                      : evaluate(*factor);
      sum = sum ? arith::AddIOp::create(*this, unify({sum, value})) : value;
    }
  return sum;
}

Value Emitter::evaluateAmount(const Size &size) {
  if (size.isConstant() || size.symbolName())
    return evaluate(size);
  Value fits = arith::CmpFOp::create(*this, arith::CmpFPredicate::OLT, approximate(size),
                                     real(0x1p62, getF64Type()));
  return choose(fits, evaluate(size), integer(-1));
}

Value Emitter::approximate(const Size &size) {
  auto constant = [&](int64_t value) { return real(static_cast<double>(value), getF64Type()); };
  Value sum = constant(size.constantTerm());
  for (const Size::Term &term : size.variableTerms()) {
    Value value = constant(term.coefficient);
    for (const auto &factor : term.factors)
      value = arith::MulFOp::create(*this, value, approximate(*factor));
    sum = arith::AddFOp::create(*this, sum, value);
  }
  return sum;
}

Value Emitter::approximate(const Atom &atom) {
  auto operand = [&](int position) { return approximate(atom.operands[position]); };
  if (atom.kind == Atom::Kind::Min)
    return arith::MinNumFOp::create(*this, operand(0), operand(1));
  if (atom.kind == Atom::Kind::Max)
    return arith::MaxNumFOp::create(*this, operand(0), operand(1));
  Value exact = arith::SIToFPOp::create(*this, getF64Type(), evaluate(atom));
  if (atom.kind != Atom::Kind::FloorDiv)
    return exact;
  Value dividend = operand(0);
  Value wraps =
      arith::CmpFOp::create(*this, arith::CmpFPredicate::OGE, dividend, real(0x1p63, getF64Type()));
  return choose(wraps, dividend, exact);
}

Value Emitter::holds(const Size &size) {
  Value value = evaluate(size);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, value, zero(value.getType()));
}

Value Emitter::evaluate(const Atom &atom) {
  if (atom.text == "#lane") {
    auto numbers = llvm::to_vector(llvm::seq(atom.extent->constantTerm()));
    return arith::ConstantOp::create(*this, getI64VectorAttr(numbers));
  }
  if (atom.kind == Atom::Kind::Symbol)
    return symbols.at(atom.text);

  Values operands = unify({evaluate(atom.operands[0]), evaluate(atom.operands[1])});
  if (atom.kind == Atom::Kind::Min)
    return arith::MinSIOp::create(*this, operands);
  if (atom.kind == Atom::Kind::Max)
    return arith::MaxSIOp::create(*this, operands);
  if (atom.kind == Atom::Kind::FloorDiv || atom.kind == Atom::Kind::Mod)
    return divide(atom, operands[0], operands[1]);
  auto predicate =
      atom.kind == Atom::Kind::Equal ? arith::CmpIPredicate::eq : arith::CmpIPredicate::slt;
  Value met = arith::CmpIOp::create(*this, predicate, operands[0], operands[1]);
  return arith::ExtUIOp::create(*this, operands[0].getType(), met);
}

Value Emitter::divide(const Atom &atom, Value a, Value b) {
  Type type = a.getType();
  bool wantsQuotient = atom.kind == Atom::Kind::FloorDiv;
  auto compare = [&](arith::CmpIPredicate predicate, Value x, int64_t y) {
    return arith::CmpIOp::create(*this, predicate, x, integer(y, type));
  };

  if (llvm::all_of(atom.operands, provablyNonNegative)) {
    b = arith::MaxUIOp::create(*this, b, integer(1, type));
    // Division is much quicker in 32 bits, in vectors above all.
    bool small = llvm::all_of(atom.operands, [](const Size &operand) {
      return llvm::isInt<32>(operand.upperBound().value_or(INT64_MAX));
    });
    Values operands{a, b};
    if (small)
      for (Value &operand : operands)
        operand = arith::TruncIOp::create(*this, shapedLike(getI32Type(), a), operand);
    Value result = wantsQuotient ? Value(arith::DivUIOp::create(*this, operands))
                                 : Value(arith::RemUIOp::create(*this, operands));
    return small ? arith::ExtUIOp::create(*this, type, result) : result;
  }

  // The hardware traps on 0, and may on -1.
  Value isMinusOne = compare(arith::CmpIPredicate::eq, b, -1);
  Value traps = arith::OrIOp::create(*this, isMinusOne, compare(arith::CmpIPredicate::eq, b, 0));
  a = choose(isMinusOne, arith::SubIOp::create(*this, zero(type), a), a);
  b = choose(traps, integer(1, type), b);
  Value remainder = arith::RemSIOp::create(*this, a, b);
  Value roundedUp = arith::AndIOp::create(
      *this, compare(arith::CmpIPredicate::ne, remainder, 0),
      compare(arith::CmpIPredicate::slt, arith::XOrIOp::create(*this, remainder, b), 0));
  if (!wantsQuotient)
    return choose(roundedUp, arith::AddIOp::create(*this, remainder, b), remainder);
  return arith::AddIOp::create(*this, arith::DivSIOp::create(*this, a, b),
                               arith::ExtSIOp::create(*this, type, roundedUp));
}

} // namespace kiln
