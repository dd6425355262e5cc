#pragma once

#include "passes/frontend/inference/Ranges.h"

#include <map>

namespace kiln::ts {

/// What is known of run-time sizes at one point of a program.
class Facts {
public:
  void assume(const Size &condition);

  /// An expression that equals `size` here.
  Size simplify(const Size &size) const;
  /// Whether `condition` holds, if that can be told.
  std::optional<bool> evaluate(const Size &condition) const;

  /// Unlike the conditions of branches, checks are many, and go only here.
  Ranges ranges;

private:
  void learn(const Size &condition, bool holds);
  bool contradicts(const Size &condition) const;

  std::vector<Size> conditions;
  /// By an atom's text.
  std::map<std::string, int64_t> values;
};

} // namespace kiln::ts
