#include "passes/frontend/inference/Facts.h"

#include "dialects/kiln/SizeAtoms.h"

namespace kiln::ts {
namespace {

/// How far back `contradicts` looks, which keeps long chains of branches from taking cubic time.
constexpr size_t kRecentConditions = 16;

bool isCondition(const Atom &atom) { return atom.lowerBound == 0 && atom.upperBound == 1; }

} // namespace

void Facts::assume(const Size &condition) {
  learn(simplify(condition), true);
  ranges.learn(condition);
  conditions.push_back(condition);
}

void Facts::learn(const Size &condition, bool holds) {
  if (condition.variableTerms().size() != 1)
    return;
  const Size::Term &term = condition.variableTerms().front();
  if (term.coefficient == -1 && condition.constantTerm() == 1)
    return learn(negate(condition), !holds);
  if (term.coefficient != 1 || condition.constantTerm() != 0 || (!holds && term.factors.size() > 1))
    return;
  for (const auto &atom : term.factors) {
    if (isCondition(*atom))
      values[atom->text] = holds;
    if (atom->kind == Atom::Kind::Equal && holds && atom->operands[0].symbolName() &&
        atom->operands[1].isConstant())
      values[atom->operands[0].str()] = atom->operands[1].constantTerm();
    if (atom->kind == Atom::Kind::Max && isCondition(*atom) && !holds)
      for (const Size &operand : atom->operands)
        if (provablyNonNegative(operand))
          learn(operand, false);
  }
}

Size Facts::simplify(const Size &size) const {
  if (values.empty())
    return size;
  return rewriteAtoms(size, [&](const Atom &atom, const Size &rebuilt) {
    auto known = values.find(atom.text);
    if (known == values.end() && rebuilt.asAtom())
      known = values.find(rebuilt.asAtom()->text);
    return known == values.end() || rebuilt.isConstant() ? rebuilt : Size(known->second);
  });
}

bool Facts::contradicts(const Size &condition) const {
  Facts supposed;
  supposed.values = values;
  supposed.learn(condition, true);
  return llvm::any_of(
      llvm::ArrayRef(conditions).take_back(kRecentConditions), [&](const Size &known) {
        return simplify(known) == negate(condition) || supposed.simplify(known) == 0;
      });
}

std::optional<bool> Facts::evaluate(const Size &condition) const {
  Size simple = simplify(condition);
  if (simple.isConstant())
    return simple != 0;
  if (llvm::is_contained(conditions, condition) ||
      llvm::is_contained(conditions, negate(condition)))
    return llvm::is_contained(conditions, condition);
  if (std::optional<bool> withinRanges = ranges.evaluate(simple))
    return withinRanges;
  if (contradicts(simple))
    return false;
  return contradicts(negate(simple)) ? std::optional(true) : std::nullopt;
}

} // namespace kiln::ts
