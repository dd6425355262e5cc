// The arithmetic in which a file states sizes and guards. It is parsed, and never run.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <vector>

namespace kiln::pt2 {

struct Expression {
  enum class Kind : uint8_t {
    Bool,
    Int,
    Float,
    /// A named size, such as `s77`.
    Symbol,
    /// An input that is a number, by its path: `L['a'][0]` is `a.0`.
    Input,
    /// Size number `integer` of such an input.
    InputSize,
    /// The operator `name`, such as `aten::add`.
    Call,
  };

  Kind kind;
  std::string name;
  int64_t integer = 0;
  double real = 0;
  std::vector<Expression> operands;
};

/// Reads Python, as in `L['x'].size()[0] % 3 == 0`, which includes SymPy's `srepr`, as in
/// `Mul(Integer(2), Symbol('s0'))`. What it does not understand is an error.
Expression parseExpression(llvm::StringRef text);

/// In Python's notation. `spellLeaf` gives the text for a symbol or an input.
std::string toString(const Expression &expression,
                     llvm::function_ref<std::string(const Expression &)> spellLeaf);

/// The operator for a function of numbers in Python or SymPy, such as `_operator.add` or `Max`.
std::optional<llvm::StringRef> operatorFor(llvm::StringRef function);

} // namespace kiln::pt2
