#pragma once

#include "dialects/kiln/Size.h"

#include <map>

namespace kiln::ts {

/// What is known of run-time sizes at one point of a program.
class Facts {
public:
  /// `name` is from `least` to `greatest`, both included.
  void bound(llvm::StringRef name, int64_t least, int64_t greatest);
  void assume(const Size &condition);

  /// An expression that equals `size` here.
  Size simplify(const Size &size) const;
  /// Whether `condition` holds, if that can be told.
  std::optional<bool> evaluate(const Size &condition) const;

private:
  void learn(const Size &condition, bool holds);
  Size simplifyAtom(const std::shared_ptr<const Atom> &atom) const;
  bool contradicts(const Size &condition) const;

  std::vector<Size> conditions;
  /// By an atom's text.
  std::map<std::string, int64_t> values;
  std::map<std::string, Size, std::less<>> bounded;
};

} // namespace kiln::ts
