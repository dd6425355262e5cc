// Walks over the atoms of a size.

#include "dialects/kiln/SizeAtoms.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ErrorHandling.h"

namespace kiln {
namespace {

Size withOperands(const Atom &function, const Size &a, const Size &b) {
  switch (function.kind) {
  case Atom::Kind::FloorDiv:
    return isEnclosure(function) ? enclose(a) : floorDiv(a, b);
  case Atom::Kind::Mod:
    return mod(a, b);
  case Atom::Kind::Min:
    return min(a, b);
  case Atom::Kind::Max:
    return max(a, b);
  case Atom::Kind::Equal:
    return equal(a, b);
  case Atom::Kind::Less:
    return less(a, b);
  case Atom::Kind::Symbol:
    break;
  }
  llvm_unreachable("a symbol has no operands");
}

struct Rewriter {
  Size rewrite(const Size &size) {
    Size sum = size.constantTerm();
    for (const Size::Term &term : size.variableTerms()) {
      Size value = term.coefficient;
      for (const auto &factor : term.factors)
        value *= isNamed(*factor) ? rewriteOnce(factor) : rewrite(factor);
      sum += value;
    }
    return sum;
  }

  Size rewriteOnce(const std::shared_ptr<const Atom> &atom) {
    if (auto found = rewritten.find(atom->text); found != rewritten.end())
      return found->second;
    Size value = rewrite(atom);
    return rewritten[atom->text] = value;
  }

  Size rewrite(const std::shared_ptr<const Atom> &atom) {
    if (atom->kind == Atom::Kind::Symbol)
      return replacement(*atom, Size::of(atom));
    Size a = rewrite(atom->operands[0]);
    Size b = rewrite(atom->operands[1]);
    bool isSame = a == atom->operands[0] && b == atom->operands[1];
    return replacement(*atom, isSame ? Size::of(atom) : withOperands(*atom, a, b));
  }

  llvm::function_ref<Size(const Atom &, const Size &)> replacement;
  llvm::StringMap<Size> rewritten;
};

void visitSymbols(const Size &size, llvm::function_ref<void(llvm::StringRef)> visit,
                  llvm::DenseSet<llvm::StringRef> &entered) {
  for (const Size::Term &term : size.variableTerms())
    for (const auto &factor : term.factors) {
      if (factor->kind == Atom::Kind::Symbol)
        visit(factor->text);
      if (!isNamed(*factor) || entered.insert(factor->text).second)
        for (const Size &operand : factor->operands)
          visitSymbols(operand, visit, entered);
    }
}

} // namespace

Size enclose(const Size &size) {
  if (size.isConstant() || size.asAtom())
    return size;
  Atom atom = functionAtom(Atom::Kind::FloorDiv, size, 1);
  atom.lowerBound = size.lowerBound();
  atom.upperBound = size.upperBound();
  if (atom.lowerBound.value_or(-1) < 0 && provablyNonNegative(size))
    atom.lowerBound = 0;
  return Size::of(std::make_shared<const Atom>(std::move(atom)));
}

Size rewriteAtoms(const Size &size,
                  llvm::function_ref<Size(const Atom &, const Size &)> replacement) {
  return Rewriter{replacement}.rewrite(size);
}

void Size::forEachSymbol(llvm::function_ref<void(llvm::StringRef)> visit) const {
  llvm::DenseSet<llvm::StringRef> entered;
  visitSymbols(*this, visit, entered);
}

bool Size::uses(llvm::StringRef name) const {
  bool found = false;
  forEachSymbol([&](llvm::StringRef symbol) { found |= symbol == name; });
  return found;
}

Size Size::substitute(llvm::function_ref<std::optional<Size>(llvm::StringRef)> replacement) const {
  return rewriteAtoms(*this, [&](const Atom &atom, const Size &rebuilt) {
    return atom.kind == Atom::Kind::Symbol ? replacement(atom.text).value_or(rebuilt) : rebuilt;
  });
}

Size Size::substitute(llvm::StringRef name, const Size &replacement) const {
  return substitute([&](llvm::StringRef symbol) {
    return symbol == name ? std::optional(replacement) : std::nullopt;
  });
}

int64_t Size::estimate(int64_t symbolValue) const {
  return substitute([&](llvm::StringRef) { return std::optional<Size>(symbolValue); }).offset;
}

} // namespace kiln
