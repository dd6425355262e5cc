#include "passes/frontend/inference/Ranges.h"

#include "dialects/kiln/SizeAtoms.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace kiln::ts {
namespace {

using Kind = Atom::Kind;

/// Whether the product of two such numbers cannot wrap.
bool isSmall(int64_t number) { return llvm::isInt<31>(number); }

bool isComparison(const Atom &atom) {
  return (atom.kind == Kind::Less || atom.kind == Kind::Equal) &&
         llvm::all_of(atom.operands, [](const Size &side) { return isSmall(side.constantTerm()); });
}

bool failsWhere(const Size &condition, const Atom &comparison, bool holds) {
  return rewriteAtoms(condition, [&](const Atom &atom, const Size &rebuilt) {
           return atom.text == comparison.text ? Size(holds) : rebuilt;
         }) == 0;
}

/// The divisor of a division by a small positive number, else 0.
int64_t divisorOf(const Atom &atom) {
  int64_t divisor = atom.kind == Kind::FloorDiv ? atom.operands[1].constant().value_or(0) : 0;
  return divisor > 0 && isSmall(divisor) && isSmall(atom.operands[0].constantTerm()) ? divisor : 0;
}

std::string variablePart(const Size &size) { return briefText(size - size.constantTerm()); }

} // namespace

void Ranges::bound(llvm::StringRef name, int64_t least, int64_t greatest) {
  std::optional<int64_t> largest = Size::symbol(name).upperBound();
  if (!largest)
    return;
  Range &range = symbols.try_emplace(name.str(), Range{0, *largest}).first->second;
  range = {std::max(range.least, least), std::min(range.greatest, greatest)};
}

void Ranges::learn(const Size &condition) {
  for (const Size::Term &term : condition.variableTerms())
    for (const auto &atom : term.factors) {
      if (!isComparison(*atom))
        continue;
      Size excess = atom->operands[1] - atom->operands[0];
      if (atom->kind == Kind::Less && failsWhere(condition, *atom, false)) {
        learnNonNegative(excess - 1);
      } else if (atom->kind == Kind::Less && failsWhere(condition, *atom, true)) {
        learnNonNegative(-excess);
      } else if (atom->kind == Kind::Equal && failsWhere(condition, *atom, false)) {
        learnNonNegative(excess);
        learnNonNegative(-excess);
      }
    }
}

void Ranges::learnNonNegative(const Size &size) {
  if (size.isConstant() || !isSmall(size.constantTerm()) || isNonNegative(size))
    return;
  int64_t least = -size.constantTerm();
  leastValues[variablePart(size)] = least;
  const Size::Term &term = size.variableTerms().front();
  if (size.variableTerms().size() > 1 || term.factors.size() > 1 || !isSmall(term.coefficient))
    return;
  if (term.coefficient > 0)
    learnAtLeast(*term.factors.front(), llvm::divideCeilSigned(least, term.coefficient));
  else
    learnAtMost(*term.factors.front(), llvm::divideFloorSigned(least, term.coefficient));
}

void Ranges::learnAtLeast(const Atom &atom, int64_t least) {
  if (atom.kind == Kind::Symbol)
    bound(atom.text, least, INT64_MAX);
  if (int64_t divisor = divisorOf(atom))
    learnNonNegative(atom.operands[0] - least * divisor);
  if (atom.kind == Kind::Min || atom.kind == Kind::Max)
    for (int which : {0, 1})
      if (atom.kind == Kind::Min || less(atom.operands[1 - which], least) == 1)
        learnNonNegative(atom.operands[which] - least);
}

void Ranges::learnAtMost(const Atom &atom, int64_t greatest) {
  if (atom.kind == Kind::Symbol)
    bound(atom.text, 0, greatest);
  if (int64_t divisor = divisorOf(atom))
    learnNonNegative((greatest + 1) * divisor - 1 - atom.operands[0]);
}

bool Ranges::isNonNegative(const Size &size) const {
  auto found = leastValues.find(variablePart(size));
  return found != leastValues.end() && size.constantTerm() >= -found->second;
}

/// A comparison's value, or a symbol in a form that shows its range.
std::optional<Size> Ranges::valueOf(const Atom &atom) const {
  if (isComparison(atom)) {
    Size excess = atom.operands[1] - atom.operands[0];
    if (isNonNegative(excess - 1))
      return atom.kind == Kind::Less;
    if (isNonNegative(-excess - (atom.kind == Kind::Equal)))
      return 0;
    if (isNonNegative(excess) && isNonNegative(-excess))
      return 1;
  }
  auto found = symbols.find(atom.text);
  if (found == symbols.end() || found->second.least > found->second.greatest)
    return std::nullopt;
  auto [least, greatest] = found->second;
  std::string offset = atom.text + ".offset";
  return least + (greatest == atom.upperBound ? Size::symbol(offset)
                                              : Size::index(offset, greatest - least + 1));
}

std::optional<bool> Ranges::evaluate(const Size &condition) const {
  Size value = rewriteAtoms(condition, [&](const Atom &atom, const Size &rebuilt) {
    return valueOf(atom).value_or(rebuilt);
  });
  return value.isConstant() ? std::optional(value != 0) : std::nullopt;
}

} // namespace kiln::ts
