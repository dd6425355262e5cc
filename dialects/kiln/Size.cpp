// The polynomial normal form.

#include "dialects/kiln/Size.h"

#include "dialects/kiln/SizeAtoms.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace kiln {
namespace {

using Factors = llvm::ArrayRef<std::shared_ptr<const Atom>>;

/// No tensor that fits in memory has a larger size.
constexpr int64_t kLargestSize = int64_t{1} << 48;
/// Multiplying out is the one step that can double a polynomial, so it stops here.
constexpr size_t kMostFactorsInProduct = 512;

int64_t wrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

int64_t wrappingMul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

/// Higher degrees first, then by name: a monomial order, as long division needs.
int compare(Factors a, Factors b) {
  if (a.size() != b.size())
    return a.size() > b.size() ? -1 : 1;
  for (auto [x, y] : llvm::zip_equal(a, b))
    if (int order = x == y ? 0 : x->text.compare(y->text))
      return order;
  return 0;
}

bool isCondition(const Atom &atom) { return atom.lowerBound == 0 && atom.upperBound == 1; }

Size::Term multiply(const Size::Term &a, const Size::Term &b) {
  Size::Term result{wrappingMul(a.coefficient, b.coefficient), a.factors};
  for (const auto &factor : b.factors) {
    auto *at = llvm::partition_point(result.factors,
                                     [&](const auto &other) { return other->text < factor->text; });
    bool repeatsCondition =
        at != result.factors.end() && (*at)->text == factor->text && isCondition(*factor);
    if (!repeatsCondition)
      result.factors.insert(at, factor);
  }
  return result;
}

std::optional<int64_t> boundOf(const Size::Term &term, bool upper) {
  bool wantsLargeFactors = upper == (term.coefficient > 0);
  std::optional<int64_t> bound = term.coefficient;
  for (const auto &factor : term.factors) {
    std::optional<int64_t> limit = wantsLargeFactors ? factor->upperBound : factor->lowerBound;
    bool mayFlipSign = term.factors.size() > 1 && factor->lowerBound.value_or(-1) < 0;
    if (!limit || !bound || mayFlipSign)
      return std::nullopt;
    bound = llvm::checkedMul(*bound, *limit);
  }
  return bound;
}

std::optional<int64_t> boundOf(const Size &size, bool upper) {
  std::optional<int64_t> total = size.constantTerm();
  for (const Size::Term &term : size.variableTerms()) {
    std::optional<int64_t> bound = boundOf(term, upper);
    if (!bound || !total)
      return std::nullopt;
    total = llvm::checkedAdd(*total, *bound);
  }
  return total;
}

size_t countFactors(const Size &size) {
  size_t count = 0;
  for (const Size::Term &term : size.variableTerms())
    count += term.factors.size();
  return count;
}

bool isLongProduct(const Size &a, const Size &b) {
  auto terms = [](const Size &x) { return x.variableTerms().size() + (x.constantTerm() != 0); };
  return !a.isConstant() && !b.isConstant() &&
         countFactors(a) * terms(b) + countFactors(b) * terms(a) > kMostFactorsInProduct;
}

} // namespace

Size Size::symbol(llvm::StringRef name) {
  Atom atom{Atom::Kind::Symbol, name.str()};
  if (!name.starts_with("$")) {
    atom.lowerBound = 0;
    atom.upperBound = kLargestSize;
  }
  return of(std::make_shared<const Atom>(std::move(atom)));
}

Size Size::index(llvm::StringRef name, const Size &extent) {
  if (extent == 1)
    return 0;
  int64_t last = std::max<int64_t>(extent.upperBound().value_or(kLargestSize) - 1, 0);
  return of(
      std::make_shared<const Atom>(Atom{Atom::Kind::Symbol, name.str(), {}, extent, 0, last}));
}

Size Size::of(std::shared_ptr<const Atom> atom) { return of(Term{1, {std::move(atom)}}); }

Size Size::of(const Term &term) {
  Size size;
  size.add(term);
  return size;
}

void Size::add(const Term &term) {
  if (term.factors.empty()) {
    offset = wrappingAdd(offset, term.coefficient);
    return;
  }
  if (term.coefficient == 0)
    return;
  auto at = llvm::partition_point(
      terms, [&](const Term &other) { return compare(other.factors, term.factors) < 0; });
  if (at == terms.end() || compare(at->factors, term.factors) != 0) {
    terms.insert(at, term);
    return;
  }
  at->coefficient = wrappingAdd(at->coefficient, term.coefficient);
  if (at->coefficient == 0)
    terms.erase(at);
}

Size operator+(const Size &a, const Size &b) {
  Size sum = a;
  sum.offset = wrappingAdd(a.offset, b.offset);
  for (const Size::Term &term : b.terms)
    sum.add(term);
  return sum;
}

Size operator*(const Size &a, const Size &b) {
  if (isLongProduct(a, b))
    return countFactors(a) < countFactors(b) ? a * enclose(b) : enclose(a) * b;
  Size result = wrappingMul(a.offset, b.offset);
  for (const Size::Term &x : a.terms) {
    result.add(multiply(x, {b.offset, {}}));
    for (const Size::Term &y : b.terms)
      result.add(multiply(x, y));
  }
  for (const Size::Term &y : b.terms)
    result.add(multiply(y, {a.offset, {}}));
  return result;
}

bool operator==(const Size &a, const Size &b) {
  return a.offset == b.offset &&
         llvm::equal(a.terms, b.terms, [](const Size::Term &x, const Size::Term &y) {
           return x.coefficient == y.coefficient && compare(x.factors, y.factors) == 0;
         });
}

const Atom *Size::asAtom() const {
  bool bare =
      offset == 0 && terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return bare ? terms[0].factors[0].get() : nullptr;
}

std::optional<llvm::StringRef> Size::symbolName() const {
  const Atom *atom = asAtom();
  if (!atom || atom->kind != Atom::Kind::Symbol)
    return std::nullopt;
  return atom->text;
}

std::optional<int64_t> Size::lowerBound() const { return boundOf(*this, false); }
std::optional<int64_t> Size::upperBound() const { return boundOf(*this, true); }

Size product(llvm::ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result *= size;
  return result;
}

} // namespace kiln
