// Finds the attributes of a model that its methods change.
#pragma once

#include "lib/Import/TorchScript/Values.h"

namespace kiln {

/// What a value of the graph stands for.
struct Binding {
  /// Null for a module or a function, which exist only here.
  mlir::Value value;
  const c10::ivalue::Object *module = nullptr;
  /// The attributes that a write to this value would change, of those that cannot simply be
  /// written: containers, objects, and tensors that overlap others.
  llvm::SmallVector<Slot, 0> aliases;
};
using Bindings = llvm::SmallVector<Binding, 4>;

void addAliases(Binding &to, const Binding &from);
/// Results that may share memory with any of `inputs`.
Bindings derived(mlir::ValueRange results, llvm::ArrayRef<Binding> inputs);
/// Whether a value of `type` can be written to, or holds one that can.
bool isMutable(const c10::TypePtr &type);

/// The `ts.state` ops of a module.
class ChangedAttributes {
public:
  ChangedAttributes(mlir::ModuleOp module, Parameters &parameters, ValueBuilder &builder)
      : module(module), parameters(parameters), builder(builder) {}

  size_t size() const { return states.size(); }
  /// Null for an attribute that has not been seen to change.
  ts::StateOp find(Slot slot) const { return states.lookup(slot); }
  ts::StateOp declare(Slot slot);

  void noteWrite(const Binding &target, bool isTensor);
  void noteEscape(const Binding &value);

private:
  mlir::ModuleOp module;
  Parameters &parameters;
  ValueBuilder &builder;
  llvm::DenseMap<Slot, ts::StateOp> states;
};

} // namespace kiln
