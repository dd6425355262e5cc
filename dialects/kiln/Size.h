#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

struct Atom;

/// An integer known at run time: a polynomial over named symbols, and over the few functions that
/// a polynomial cannot express. It is kept in a normal form, so `==` means "provably equal"; two
/// sizes that differ here may still be equal at run time. Conditions are sizes that are 0 or 1.
/// Arithmetic wraps at 64 bits.
class Size {
public:
  /// `coefficient` times the product of `factors`.
  struct Term {
    int64_t coefficient;
    llvm::SmallVector<std::shared_ptr<const Atom>, 2> factors;
  };

  Size() = default;
  template <std::integral Integer>
  Size(Integer value) : offset(static_cast<int64_t>(value)) {}

  Size(const Size &) = default;
  Size(Size &&) = default;
  Size &operator=(const Size &) = default;
  /// Inserting or erasing no elements of a `SmallVector` moves each later one onto itself, which
  /// must not lose its terms.
  Size &operator=(Size &&other) noexcept {
    offset = other.offset;
    terms = std::exchange(other.terms, {});
    return *this;
  }

  /// A named value that is never negative, unless its name starts with `$`.
  static Size symbol(llvm::StringRef name);
  /// A named value in `0..extent`, such as a loop index.
  static Size index(llvm::StringRef name, const Size &extent);
  static Size of(std::shared_ptr<const Atom> atom);
  static Size of(const Term &term);
  /// Reads what `str` writes.
  static std::optional<Size> parse(llvm::StringRef text);

  std::optional<int64_t> constant() const {
    return terms.empty() ? std::optional(offset) : std::nullopt;
  }
  bool isConstant() const { return terms.empty(); }
  /// The atom, if this is one and nothing more.
  const Atom *asAtom() const;
  /// The name, if this is one bare symbol.
  std::optional<llvm::StringRef> symbolName() const;
  int64_t constantTerm() const { return offset; }
  llvm::ArrayRef<Term> variableTerms() const { return terms; }

  /// Constant bounds, where there are any.
  std::optional<int64_t> lowerBound() const;
  std::optional<int64_t> upperBound() const;

  bool uses(llvm::StringRef name) const;
  void forEachSymbol(llvm::function_ref<void(llvm::StringRef)> visit) const;
  /// Replaces each symbol for which `replacement` has a value.
  Size substitute(llvm::function_ref<std::optional<Size>(llvm::StringRef)> replacement) const;
  Size substitute(llvm::StringRef name, const Size &replacement) const;
  /// The value when every symbol is `symbolValue`: a guide for cost models, never a proof.
  int64_t estimate(int64_t symbolValue = 128) const;

  std::string str() const;

  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a) { return a * -1; }
  friend Size operator-(const Size &a, const Size &b) { return a + -b; }
  friend bool operator==(const Size &a, const Size &b);
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }

private:
  void add(const Term &term);

  int64_t offset = 0;
  std::vector<Term> terms;
};

/// A factor of a term.
struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Mod, Min, Max, Equal, Less };

  Kind kind;
  /// A symbol's name, else the printed function. It orders and identifies atoms.
  std::string text;
  /// Two for a function, none for a symbol.
  std::vector<Size> operands;
  /// Where set, the atom is in `0..extent`.
  std::optional<Size> extent;
  std::optional<int64_t> lowerBound;
  std::optional<int64_t> upperBound;
};

/// Division rounds down and `mod` takes the divisor's sign, as in Python. A zero divisor gives an
/// unspecified value, never a trap: check it first.
Size floorDiv(const Size &a, const Size &b);
Size ceilDiv(const Size &a, const Size &b);
Size mod(const Size &a, const Size &b);
Size min(const Size &a, const Size &b);
Size max(const Size &a, const Size &b);

Size equal(const Size &a, const Size &b);
Size less(const Size &a, const Size &b);
inline Size negate(const Size &condition) { return 1 - condition; }
inline Size lessOrEqual(const Size &a, const Size &b) { return negate(less(b, a)); }
inline Size both(const Size &a, const Size &b) { return a == b ? a : a * b; }
inline Size either(const Size &a, const Size &b) { return max(a, b); }
inline Size select(const Size &condition, const Size &a, const Size &b) {
  return b + condition * (a - b);
}

bool provablyNonNegative(const Size &size);
/// `a / b`, where the division is exact whatever the symbols are.
std::optional<Size> divideExactly(const Size &a, const Size &b);

using Shape = llvm::SmallVector<Size, 4>;
Size product(llvm::ArrayRef<Size> sizes);
/// Such as `[batch, 768]`.
std::string toString(llvm::ArrayRef<Size> sizes);

inline llvm::hash_code hash_value(const Size &size) { // NOLINT(readability-identifier-naming)
  return llvm::hash_value(size.str());
}

} // namespace kiln
