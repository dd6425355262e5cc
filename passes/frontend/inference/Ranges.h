#pragma once

#include "dialects/kiln/Size.h"

#include <map>

namespace kiln::ts {

/// The inequalities between run-time sizes that hold at one point of a program.
class Ranges {
public:
  /// `name` is from `least` to `greatest`, both included.
  void bound(llvm::StringRef name, int64_t least, int64_t greatest);
  /// Takes in each comparison without which `condition` would not hold.
  void learn(const Size &condition);
  /// Whether `condition` holds, if that can be told.
  std::optional<bool> evaluate(const Size &condition) const;

private:
  struct Range {
    int64_t least;
    int64_t greatest;
  };

  void learnNonNegative(const Size &size);
  void learnAtLeast(const Atom &atom, int64_t least);
  void learnAtMost(const Atom &atom, int64_t greatest);
  bool isNonNegative(const Size &size) const;
  std::optional<Size> valueOf(const Atom &atom) const;

  std::map<std::string, Range, std::less<>> symbols;
  /// The least value of polynomials without a constant term, by their text.
  std::map<std::string, int64_t> leastValues;
};

} // namespace kiln::ts
