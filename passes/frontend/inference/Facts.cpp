#include "passes/frontend/inference/Facts.h"

namespace kiln::ts {
namespace {

/// How far back `contradicts` looks, which keeps long chains of branches from taking cubic time.
constexpr size_t kRecentConditions = 16;

bool isCondition(const Atom &atom) { return atom.lowerBound == 0 && atom.upperBound == 1; }

Size withOperands(const Atom &function, const Size &a, const Size &b) {
  using Build = Size (*)(const Size &, const Size &);
  constexpr Build kInOrderOfKind[] = {nullptr, floorDiv, mod, min, max, equal, less};
  return kInOrderOfKind[static_cast<size_t>(function.kind)](a, b);
}

} // namespace

void Facts::bound(llvm::StringRef name, int64_t least, int64_t greatest) {
  Size span = std::min(greatest, Size::symbol(name).upperBound().value_or(greatest)) - least;
  bounded[name.str()] = least + Size::index((name + ".offset").str(), span + 1);
}

void Facts::assume(const Size &condition) {
  learn(simplify(condition), true);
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

Size Facts::simplifyAtom(const std::shared_ptr<const Atom> &atom) const {
  Size result = Size::of(atom);
  if (atom->kind != Atom::Kind::Symbol) {
    Size a = simplify(atom->operands[0]);
    Size b = simplify(atom->operands[1]);
    if (a != atom->operands[0] || b != atom->operands[1])
      result = withOperands(*atom, a, b);
  }
  if (result.isConstant())
    return result;
  auto known = values.find(atom->text);
  if (known == values.end() && result.asAtom())
    known = values.find(result.asAtom()->text);
  return known == values.end() ? result : Size(known->second);
}

Size Facts::simplify(const Size &size) const {
  if (values.empty())
    return size;
  Size sum = size.constantTerm();
  for (const Size::Term &term : size.variableTerms()) {
    Size value = term.coefficient;
    for (const auto &factor : term.factors)
      value *= simplifyAtom(factor);
    sum += value;
  }
  return sum;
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
  Size withinBounds = simple.substitute([&](llvm::StringRef name) -> std::optional<Size> {
    auto found = bounded.find(name);
    if (found == bounded.end())
      return std::nullopt;
    return found->second;
  });
  if (withinBounds.isConstant())
    return withinBounds != 0;
  if (contradicts(simple))
    return false;
  return contradicts(negate(simple)) ? std::optional(true) : std::nullopt;
}

} // namespace kiln::ts
