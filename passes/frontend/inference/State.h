#pragma once

#include "passes/frontend/inference/Form.h"

namespace kiln::ts {

/// The attributes that a model's methods change. Each has a form that covers its first value and
/// whatever any method leaves in it, and each slot of that form becomes a `kiln.state`.
class ModelState {
public:
  ModelState(mlir::ModuleOp module, Setting &setting);

  /// What a method found in the state that it uses.
  using Loaded = std::map<size_t, Slots>;

  Loaded load(mlir::func::FuncOp method, Evaluator &evaluator);
  /// Stores what has changed. Where a value does not fit its form, the form is widened instead.
  void store(const Loaded &loaded, Evaluator &evaluator);
  /// Takes up the widened forms, and says whether there were any: the methods must then be
  /// evaluated again.
  bool widen();
  /// Replaces each `ts.state`.
  mlir::LogicalResult declare();

private:
  struct Variable {
    StateOp op;
    Datum initial;
    Form form;
    Form widened;
  };

  /// For each size slot, whether it is one that no tensor's type gives.
  static llvm::SmallVector<bool> scalarSlotsOf(const Variable &variable);
  /// The tensors that hold `slots`, in the order of their states.
  static llvm::SmallVector<mlir::Value> tensorsOf(const Variable &variable, const Slots &slots,
                                                  CallBuilder &builder);
  mlir::FlatSymbolRefAttr symbolOf(Variable &variable, size_t index, size_t count) const;
  mlir::FailureOr<ParamOp> parameterFor(mlir::Value value, llvm::StringRef name, StateOp place);

  mlir::SymbolTable symbols;
  /// Where the first values are evaluated.
  mlir::Block scratch;
  Evaluator first;
  std::vector<Variable> variables;
};

} // namespace kiln::ts
