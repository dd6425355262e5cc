// Sizes as `i64` arithmetic.

#include "dialects/kiln/SizeAtoms.h"
#include "passes/targets/common/Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln {
namespace {

/// Writes sizes at one place in the code, and each of their functions once.
class SizeWriter {
public:
  SizeWriter(Emitter &emitter, const llvm::StringMap<Value> &symbols)
      : emitter(emitter), symbols(symbols) {}

  Value evaluate(const Size &size) {
    auto terms = llvm::map_to_vector(size.variableTerms(),
                                     [&](const Size::Term &term) { return evaluate(term); });
    Value sum = size.constantTerm() != 0 || size.isConstant() ? emitter.integer(size.constantTerm())
                                                              : nullptr;
    // Scalar terms first, so that they cost no vector arithmetic.
    for (bool vectors : {false, true})
      for (Value term : terms)
        if ((Emitter::widthOf(term) > 1) == vectors)
          sum = sum ? arith::AddIOp::create(emitter, emitter.unify({sum, term})) : term;
    return sum;
  }

  /// Roughly, as an `f64`, which does not wrap.
  Value approximate(const Size &size) {
    Value sum = real(static_cast<double>(size.constantTerm()));
    for (const Size::Term &term : size.variableTerms()) {
      Value value = real(static_cast<double>(term.coefficient));
      for (const auto &factor : term.factors)
        value = arith::MulFOp::create(emitter, value, approximate(*factor));
      sum = arith::AddFOp::create(emitter, sum, value);
    }
    return sum;
  }

private:
  using Written = DenseMap<StringRef, Value>;

  static Value once(Written &written, const Atom &atom, function_ref<Value()> write) {
    if (Value known = written.lookup(atom.text))
      return known;
    Value value = write();
    return written[atom.text] = value;
  }

  Value real(double value) { return emitter.real(value, emitter.getF64Type()); }

  Value evaluate(const Size::Term &term) {
    Value value = term.coefficient != 1 ? emitter.integer(term.coefficient) : nullptr;
    for (const auto &factor : term.factors)
      value = value ? arith::MulIOp::create(emitter, emitter.unify({value, evaluate(*factor)}))
                    : evaluate(*factor);
    return value;
  }

  Value evaluate(const Atom &atom) {
    if (atom.text == "#lane") {
      auto numbers = llvm::to_vector(llvm::seq(atom.extent->constantTerm()));
      return arith::ConstantOp::create(emitter, emitter.getI64VectorAttr(numbers));
    }
    if (atom.kind == Atom::Kind::Symbol)
      return symbols.at(atom.text);
    return once(exactValues, atom, [&] { return evaluateFunction(atom); });
  }

  Value evaluateFunction(const Atom &atom) {
    if (isEnclosure(atom))
      return evaluate(atom.operands[0]);
    Emitter::Values operands =
        emitter.unify({evaluate(atom.operands[0]), evaluate(atom.operands[1])});
    if (atom.kind == Atom::Kind::Min)
      return arith::MinSIOp::create(emitter, operands);
    if (atom.kind == Atom::Kind::Max)
      return arith::MaxSIOp::create(emitter, operands);
    if (atom.kind == Atom::Kind::FloorDiv || atom.kind == Atom::Kind::Mod)
      return divide(atom, operands[0], operands[1]);
    auto predicate =
        atom.kind == Atom::Kind::Equal ? arith::CmpIPredicate::eq : arith::CmpIPredicate::slt;
    Value met = arith::CmpIOp::create(emitter, predicate, operands[0], operands[1]);
    return arith::ExtUIOp::create(emitter, operands[0].getType(), met);
  }

  Value approximate(const Atom &atom) {
    return once(approximations, atom, [&]() -> Value {
      auto operand = [&](int position) { return approximate(atom.operands[position]); };
      if (isEnclosure(atom))
        return operand(0);
      if (atom.kind == Atom::Kind::Min)
        return arith::MinNumFOp::create(emitter, operand(0), operand(1));
      if (atom.kind == Atom::Kind::Max)
        return arith::MaxNumFOp::create(emitter, operand(0), operand(1));
      Value exact = arith::SIToFPOp::create(emitter, emitter.getF64Type(), evaluate(atom));
      if (atom.kind != Atom::Kind::FloorDiv)
        return exact;
      Value dividend = operand(0);
      Value wraps =
          arith::CmpFOp::create(emitter, arith::CmpFPredicate::OGE, dividend, real(0x1p63));
      return emitter.choose(wraps, dividend, exact);
    });
  }

  Value divide(const Atom &atom, Value a, Value b);

  Emitter &emitter;
  const llvm::StringMap<Value> &symbols;
  Written exactValues;
  Written approximations;
};

Value SizeWriter::divide(const Atom &atom, Value a, Value b) {
  Type type = a.getType();
  bool wantsQuotient = atom.kind == Atom::Kind::FloorDiv;
  auto compare = [&](arith::CmpIPredicate predicate, Value x, int64_t y) {
    return arith::CmpIOp::create(emitter, predicate, x, emitter.integer(y, type));
  };

  if (llvm::all_of(atom.operands, provablyNonNegative)) {
    b = arith::MaxUIOp::create(emitter, b, emitter.integer(1, type));
    // Division is much quicker in 32 bits, in vectors above all.
    bool small = llvm::all_of(atom.operands, [](const Size &operand) {
      return llvm::isInt<32>(operand.upperBound().value_or(INT64_MAX));
    });
    Emitter::Values operands{a, b};
    if (small)
      for (Value &operand : operands)
        operand =
            arith::TruncIOp::create(emitter, Emitter::shapedLike(emitter.getI32Type(), a), operand);
    Value result = wantsQuotient ? Value(arith::DivUIOp::create(emitter, operands))
                                 : Value(arith::RemUIOp::create(emitter, operands));
    return small ? arith::ExtUIOp::create(emitter, type, result) : result;
  }

  // The hardware traps on 0, and may on -1.
  Value isMinusOne = compare(arith::CmpIPredicate::eq, b, -1);
  Value traps = arith::OrIOp::create(emitter, isMinusOne, compare(arith::CmpIPredicate::eq, b, 0));
  a = emitter.choose(isMinusOne, arith::SubIOp::create(emitter, emitter.zero(type), a), a);
  b = emitter.choose(traps, emitter.integer(1, type), b);
  Value remainder = arith::RemSIOp::create(emitter, a, b);
  Value roundedUp = arith::AndIOp::create(
      emitter, compare(arith::CmpIPredicate::ne, remainder, 0),
      compare(arith::CmpIPredicate::slt, arith::XOrIOp::create(emitter, remainder, b), 0));
  if (!wantsQuotient)
    return emitter.choose(roundedUp, arith::AddIOp::create(emitter, remainder, b), remainder);
  return arith::AddIOp::create(emitter, arith::DivSIOp::create(emitter, a, b),
                               arith::ExtSIOp::create(emitter, type, roundedUp));
}

} // namespace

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

Value Emitter::evaluate(const Size &size) { return SizeWriter(*this, symbols).evaluate(size); }

Value Emitter::evaluateAmount(const Size &size) {
  SizeWriter writer(*this, symbols);
  if (size.isConstant() || size.symbolName())
    return writer.evaluate(size);
  Value fits = arith::CmpFOp::create(*this, arith::CmpFPredicate::OLT, writer.approximate(size),
                                     real(0x1p62, getF64Type()));
  return choose(fits, writer.evaluate(size), integer(-1));
}

Value Emitter::holds(const Size &size) {
  Value value = evaluate(size);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, value, zero(value.getType()));
}

} // namespace kiln
