// Division, comparison, and the proofs that simplify them.

#include "dialects/kiln/SizeAtoms.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace kiln {
namespace {

using Kind = Atom::Kind;
using Term = Size::Term;

Size finish(Atom atom) { return Size::of(std::make_shared<const Atom>(std::move(atom))); }

bool isNonNegative(const Atom &atom) { return atom.lowerBound.value_or(-1) >= 0; }

/// Whether the product of two such sizes cannot wrap, which would let a proof go wrong.
bool isModest(const Size &size) {
  return llvm::isInt<30>(size.constantTerm()) &&
         llvm::all_of(size.variableTerms(),
                      [](const Term &term) { return llvm::isInt<30>(term.coefficient); });
}

/// Tries to prove `size >= 0` by replacing one factor at a time with a bound on it.
bool proveNonNegative(const Size &size, int depth) {
  if (size.lowerBound().value_or(-1) >= 0)
    return true;
  if (depth == 0 || size.isConstant() || !isModest(size))
    return false;
  for (const Term &term : size.variableTerms()) {
    for (auto [position, atom] : llvm::enumerate(term.factors)) {
      if (atom->kind == Kind::Symbol && !atom->extent)
        continue;
      Term others = term;
      others.factors.erase(others.factors.begin() + position);
      if (!llvm::all_of(others.factors, [](const auto &other) { return isNonNegative(*other); }))
        continue;
      Size rest = size - Size::of(term);
      auto holdsWith = [&](const Size &bound) {
        return isModest(bound) && proveNonNegative(rest + Size::of(others) * bound, depth - 1);
      };
      bool subtracted = term.coefficient < 0;
      if (subtracted && atom->extent)
        return holdsWith(*atom->extent - 1);
      if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
        bool oneSuffices = (atom->kind == Kind::Min) == subtracted;
        return oneSuffices ? llvm::any_of(atom->operands, holdsWith)
                           : llvm::all_of(atom->operands, holdsWith);
      }
      int64_t divisor = atom->kind == Kind::FloorDiv ? atom->operands[1].constant().value_or(0) : 0;
      if (divisor > 0 && llvm::all_of(atom->operands, isModest)) {
        Size scaled = atom->operands[0] - (subtracted ? 0 : divisor - 1);
        return proveNonNegative(rest * divisor + Size::of(others) * scaled + (divisor - 1),
                                depth - 1);
      }
    }
  }
  return false;
}

bool provablyAtMost(const Size &a, const Size &b, int64_t margin = 0) {
  std::optional<int64_t> highest = a.upperBound();
  std::optional<int64_t> lowest = b.lowerBound();
  if (highest && lowest && (margin ? *highest < *lowest : *highest <= *lowest))
    return true;
  // The difference of huge constants, such as "to the end" slice bounds, would wrap.
  bool huge = !llvm::isInt<56>(a.constantTerm()) || !llvm::isInt<56>(b.constantTerm());
  return !huge && provablyNonNegative(b - a - margin);
}

bool provablyLess(const Size &a, const Size &b) { return provablyAtMost(a, b, 1); }

bool provablyWithin(const Size &value, const Size &extent) {
  return provablyNonNegative(value) && provablyLess(value, extent);
}

Term leadingTerm(const Size &size) {
  return size.isConstant() ? Term{size.constantTerm(), {}} : size.variableTerms().front();
}

/// The factors that two terms share, and the greatest common divisor of their coefficients.
Term commonPart(const Term &a, Term b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  for (const auto &factor : a.factors) {
    auto *at = llvm::find_if(b.factors, [&](const auto &f) { return f->text == factor->text; });
    if (at == b.factors.end())
      continue;
    common.factors.push_back(factor);
    b.factors.erase(at);
  }
  return common;
}

std::optional<Term> divide(Term term, const Term &divisor) {
  if (divisor.coefficient == -1)
    term.coefficient = (-Size(term.coefficient)).constantTerm();
  else if (term.coefficient % divisor.coefficient == 0)
    term.coefficient /= divisor.coefficient;
  else
    return std::nullopt;
  for (const auto &factor : divisor.factors) {
    auto *at = llvm::find_if(term.factors, [&](const auto &f) { return f->text == factor->text; });
    if (at == term.factors.end())
      return std::nullopt;
    term.factors.erase(at);
  }
  return term;
}

struct Division {
  Size quotient;
  Size remainder;
};

/// Long division: `a == b * quotient + remainder`, for a non-zero `b`.
Division longDivide(const Size &a, const Size &b) {
  Term lead = leadingTerm(b);
  Division result;
  Size rest = a;
  // A divisor of several terms adds terms at each step, which can go on for very long.
  constexpr size_t kMostAddedSteps = 128;
  for (size_t step = 0; !rest.isConstant(); ++step) {
    if (step > a.variableTerms().size() + kMostAddedSteps)
      return {0, a};
    Term term = leadingTerm(rest);
    if (std::optional<Term> part = divide(term, lead);
        part && Size::of(*part) * Size::of(lead) == Size::of(term)) {
      result.quotient += Size::of(*part);
      rest = rest - Size::of(*part) * b;
    } else {
      result.remainder += Size::of(term);
      rest = rest - Size::of(term);
    }
  }
  int64_t whole = b.isConstant() && lead.coefficient > 0
                      ? llvm::divideFloorSigned(rest.constantTerm(), lead.coefficient)
                      : 0;
  return {result.quotient + whole, result.remainder + rest - b * whole};
}

/// Takes the multiples of a positive `b` out of `a`, where that leaves something simpler.
Division removeMultiples(const Size &a, const Size &b) {
  Division division = longDivide(a, b);
  bool oneTerm = Size::of(leadingTerm(b)) == b;
  if (oneTerm || division.remainder == 0 || provablyWithin(division.remainder, b))
    return division;
  return {0, a};
}

/// `a == unit * coarse + fine` with `fine` in `0..unit`, and `b == unit * coarseDivisor`.
struct Coarsening {
  Size unit;
  Size coarse;
  Size fine;
  Size coarseDivisor;
};

/// Finds the part of `a` that is too fine to affect `a / b`, such as the lane within a vector.
std::optional<Coarsening> coarsen(const Size &a, const Size &b) {
  for (const Term &term : a.variableTerms()) {
    Size unit = Size::of(commonPart(term, leadingTerm(b)));
    if (unit == 1 || unit == b || !provablyNonNegative(unit))
      continue;
    std::optional<Size> coarseDivisor = divideExactly(b, unit);
    Division division = longDivide(a, unit);
    if (coarseDivisor && provablyWithin(division.remainder, unit))
      return Coarsening{unit, division.quotient, division.remainder, *coarseDivisor};
  }
  return std::nullopt;
}

/// Whether to divide by `a` and then by `b` in one step. Over a long chain the product would wrap.
bool canMergeDivisors(const Size &a, const Size &b) {
  constexpr size_t kMostFactors = 4;
  return isModest(a) && isModest(b) && isModest(a * b) &&
         leadingTerm(a * b).factors.size() <= kMostFactors && provablyNonNegative(a);
}

/// What can stand for `a` in `min(a, b)` or `max(a, b)`, where `a` is itself such a choice and `b`
/// beats one of its sides. So `max(max(n - 2, 0) - 2, 0)` becomes `max(n - 4, 0)`.
std::optional<Size> survivingSide(Kind kind, const Size &a, const Size &b) {
  if (a.variableTerms().size() != 1 || a.variableTerms()[0].factors.size() != 1 || !isModest(a))
    return std::nullopt;
  const Term &term = a.variableTerms()[0];
  const Atom &inner = *term.factors[0];
  Kind opposite = kind == Kind::Min ? Kind::Max : Kind::Min;
  if (inner.kind != (term.coefficient > 0 ? kind : opposite) ||
      !llvm::all_of(inner.operands, isModest))
    return std::nullopt;
  auto side = [&](int which) {
    return inner.operands[which] * term.coefficient + a.constantTerm();
  };
  for (int which : {0, 1})
    if (kind == Kind::Min ? provablyAtMost(b, side(which)) : provablyAtMost(side(which), b))
      return side(1 - which);
  return std::nullopt;
}

Size extremum(Kind kind, const Size &a, const Size &b) {
  bool isMin = kind == Kind::Min;
  if (provablyAtMost(a, b))
    return isMin ? a : b;
  if (provablyAtMost(b, a))
    return isMin ? b : a;
  if (std::optional<Size> side = survivingSide(kind, a, b))
    return extremum(kind, *side, b);
  if (std::optional<Size> side = survivingSide(kind, b, a))
    return extremum(kind, a, *side);
  bool swap = briefText(b) < briefText(a);
  Atom atom = functionAtom(kind, swap ? b : a, swap ? a : b);
  auto pick = [&](std::optional<int64_t> x, std::optional<int64_t> y, bool oneSuffices) {
    if (x && y)
      return isMin ? std::min(x, y) : std::max(x, y);
    return oneSuffices ? (x ? x : y) : std::nullopt;
  };
  atom.lowerBound = pick(a.lowerBound(), b.lowerBound(), !isMin);
  atom.upperBound = pick(a.upperBound(), b.upperBound(), isMin);
  if (!atom.lowerBound || *atom.lowerBound < 0)
    if (provablyNonNegative(a) && provablyNonNegative(b))
      atom.lowerBound = 0;
  return finish(std::move(atom));
}

/// Moves every term to the side where it is positive, so that equal conditions print alike.
Size comparison(Kind kind, const Size &a, const Size &b) {
  Size left = a;
  Size right = b;
  if (llvm::isInt<56>(a.constantTerm()) && llvm::isInt<56>(b.constantTerm())) {
    Size difference = a - b;
    if (kind == Kind::Equal && leadingTerm(difference).coefficient < 0)
      difference = -difference;
    left = std::max<int64_t>(difference.constantTerm(), 0);
    for (const Term &term : difference.variableTerms())
      if (term.coefficient > 0)
        left += Size::of(term);
    right = left - difference;
  }
  Atom atom = functionAtom(kind, left, right);
  atom.lowerBound = 0;
  atom.upperBound = 1;
  return finish(std::move(atom));
}

} // namespace

bool provablyNonNegative(const Size &size) { return proveNonNegative(size, 6); }

std::optional<Size> divideExactly(const Size &a, const Size &b) {
  if (b == 0)
    return std::nullopt;
  if (!provablyNonNegative(b) && b.isConstant() && b != -b)
    return divideExactly(-a, -b);
  Division division = longDivide(a, b);
  return division.remainder == 0 ? std::optional(division.quotient) : std::nullopt;
}

Size floorDiv(const Size &a, const Size &b) {
  if (a == 0 || b == 0)
    return 0;
  if (b == 1 || b == -1)
    return a * b;
  if (a.isConstant() && b.isConstant())
    return llvm::divideFloorSigned(a.constantTerm(), b.constantTerm());
  if (!provablyNonNegative(b))
    return finish(functionAtom(Kind::FloorDiv, a, b));

  auto [quotient, rest] = removeMultiples(a, b);
  if (rest == 0 || provablyWithin(rest, b))
    return quotient;
  if (std::optional<Coarsening> parts = coarsen(rest, b))
    return quotient + floorDiv(parts->coarse, parts->coarseDivisor);
  Size variable = rest - rest.constantTerm();
  if (const Atom *inner = variable.asAtom(); inner && inner->kind == Kind::FloorDiv &&
                                             isModest(rest) &&
                                             canMergeDivisors(inner->operands[1], b)) {
    const Size &innerDivisor = inner->operands[1];
    return quotient +
           floorDiv(inner->operands[0] + innerDivisor * rest.constantTerm(), innerDivisor * b);
  }

  Atom atom = functionAtom(Kind::FloorDiv, rest, b);
  if (b.isConstant()) {
    auto divided = [&](int64_t bound) { return llvm::divideFloorSigned(bound, b.constantTerm()); };
    atom.lowerBound = llvm::transformOptional(rest.lowerBound(), divided);
    atom.upperBound = llvm::transformOptional(rest.upperBound(), divided);
  } else if (provablyNonNegative(rest)) {
    atom.lowerBound = 0;
    atom.upperBound = rest.upperBound();
  }
  return quotient + finish(std::move(atom));
}

Size ceilDiv(const Size &a, const Size &b) {
  return provablyNonNegative(b) ? floorDiv(a + b - 1, b) : -floorDiv(-a, b);
}

Size mod(const Size &a, const Size &b) {
  if (a == 0 || b == 0 || b == -1)
    return 0;
  if (a.isConstant() && b.isConstant())
    return a - b * floorDiv(a, b);
  if (!provablyNonNegative(b))
    return finish(functionAtom(Kind::Mod, a, b));

  Size rest = removeMultiples(a, b).remainder;
  if (rest == 0 || provablyWithin(rest, b))
    return rest;
  if (std::optional<Coarsening> parts = coarsen(rest, b))
    return parts->unit * mod(parts->coarse, parts->coarseDivisor) + parts->fine;
  if (const Atom *inner = rest.asAtom();
      inner && inner->kind == Kind::Mod && divideExactly(inner->operands[1], b))
    return mod(inner->operands[0], b);

  Atom atom = functionAtom(Kind::Mod, rest, b);
  atom.extent = b;
  atom.lowerBound = 0;
  atom.upperBound = (b - 1).upperBound();
  return finish(std::move(atom));
}

Size min(const Size &a, const Size &b) { return extremum(Kind::Min, a, b); }
Size max(const Size &a, const Size &b) { return extremum(Kind::Max, a, b); }

Size equal(const Size &a, const Size &b) {
  if (a == b)
    return 1;
  if (provablyLess(a, b) || provablyLess(b, a))
    return 0;
  if (provablyWithin(a, 2) && b.isConstant())
    return b == 1 ? a : negate(a);
  return comparison(Kind::Equal, a, b);
}

Size less(const Size &a, const Size &b) {
  if (provablyLess(a, b))
    return 1;
  if (provablyAtMost(b, a))
    return 0;
  return comparison(Kind::Less, a, b);
}

} // namespace kiln
