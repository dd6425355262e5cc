// The operator table. docs/operators.md shows how to add to it.
#pragma once

#include "dialects/ts/expansion/Arguments.h"

#include "llvm/ADT/StringMap.h"

#include <deque>
#include <functional>

namespace kiln::ts {

/// A lambda or a function, behind a type that does not depend on its signature.
struct Definition {
  template <typename Callable>
  Definition(Callable callable) {
    using Signature = decltype(std::function(callable));
    wrap(std::move(callable), static_cast<Signature *>(nullptr));
  }

  std::vector<Role> roles;
  std::function<Datum(ArgumentReader &)> run;

private:
  template <typename Callable, typename Result, typename... Parameters>
  void wrap(Callable callable, std::function<Result(Parameters...)> *) {
    (appendRoles<std::decay_t<Parameters>>(roles), ...);
    run = [callable](ArgumentReader &reader) {
      // Braces read the arguments from left to right.
      struct Call {
        Call(const Callable &body, std::decay_t<Parameters>... values) {
          if constexpr (std::is_void_v<Result>)
            body(std::move(values)...);
          else
            result = toDatum(body(std::move(values)...));
        }
        Datum result;
      };
      return Call{callable, reader.next<std::decay_t<Parameters>>()...}.result;
    };
  }
};

class Operator {
public:
  Operator(std::string name, Promotion promotion, Definition definition);

  /// Its results are views of its first argument. The definition then uses only view ops on it.
  Operator &view() { return aliases(Aliasing::View); }
  Operator &aliases(Aliasing kind);
  /// PyTorch makes its results contiguous when its arguments are row-major. That lets a later
  /// write through `reshape` be followed. Promoting operators and factories need not say so.
  Operator &dense();
  /// What it computes when every operand is a boxed scalar, as in a trace's size arithmetic.
  Operator &onNumbers(Definition definition);
  /// For an operator whose promotion depends on its arguments.
  Operator &promotesBy(Promotion (*choose)(llvm::ArrayRef<Datum> arguments));

  /// The name of its first overload, which for a promoting operator takes only tensors.
  llvm::StringRef name() const { return firstName; }
  Aliasing aliasing() const { return resultAliasing; }
  bool isOperand(size_t argument) const;
  /// How these arguments are promoted, if any are.
  std::optional<PromotionPlan> plan(llvm::ArrayRef<Datum> arguments) const;
  /// Runs the definition in the current expansion. Several results come as a tuple.
  Datum expand(llvm::ArrayRef<Datum> arguments) const;

private:
  std::vector<Datum> operandsOf(llvm::ArrayRef<Datum> arguments) const;

  std::string firstName;
  Promotion promotion;
  Promotion (*choosePromotion)(llvm::ArrayRef<Datum>) = nullptr;
  Definition definition;
  std::optional<Definition> numberDefinition;
  Aliasing resultAliasing = Aliasing::None;
  bool isDense = false;
};

/// What a name in a program stands for.
struct Callee {
  const Operator *functional;
  /// The name of the form that does not write, which is the program's own unless `inPlace`.
  llvm::StringRef functionalName;
  /// Whether the result replaces the first argument's elements, or for a view its shape.
  bool inPlace;

  /// As `Operator::expand`. An in-place result has the first argument's dtype and shape.
  Datum expand(llvm::ArrayRef<Datum> arguments) const;
};

class OperatorTable {
public:
  /// Kiln's own operators, and those that were added. Add to it before compiling starts.
  static OperatorTable &get();

  /// `names` are separated by spaces, and are in `aten::` unless qualified. Braces list
  /// alternatives: `add.{Tensor,Scalar}`, or `sum{,.dim}`. A later definition of a name replaces an
  /// earlier one. In-place forms, such as `add_.Tensor`, follow from these.
  Operator &define(llvm::StringRef names, Promotion promotion, Definition definition);
  Operator &define(llvm::StringRef names, Definition definition) {
    return define(names, Promotion::None, std::move(definition));
  }
  Operator &defineDense(llvm::StringRef names, Definition definition) {
    return define(names, std::move(definition)).dense();
  }
  Operator &defineView(llvm::StringRef names, Definition definition) {
    return define(names, std::move(definition)).view();
  }

  std::optional<Callee> lookup(llvm::StringRef name) const;
  /// Every defined name, sorted.
  std::vector<llvm::StringRef> names() const;

private:
  std::deque<Operator> operators;
  llvm::StringMap<const Operator *> byName;
};

/// Expands another operator inside a definition, such as `call("relu", x)`. The arguments are of
/// the types that a definition can return; `Datum()` is None.
Datum callOperator(llvm::StringRef name, llvm::ArrayRef<Datum> arguments);
template <typename Result = Tensor, typename... Arguments>
Result call(llvm::StringRef name, const Arguments &...arguments) {
  return as<Result>(callOperator(name, {toDatum(arguments)...}));
}

} // namespace kiln::ts
