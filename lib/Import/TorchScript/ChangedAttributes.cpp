#include "lib/Import/TorchScript/ChangedAttributes.h"

using namespace mlir;

namespace kiln {

void addAliases(Binding &to, const Binding &from) {
  for (Slot slot : from.aliases)
    if (!llvm::is_contained(to.aliases, slot))
      to.aliases.push_back(slot);
}

bool isMutable(const c10::TypePtr &type) {
  using c10::TypeKind;
  return llvm::is_contained({TypeKind::TensorType, TypeKind::ListType, TypeKind::DictType,
                             TypeKind::ClassType, TypeKind::AnyType},
                            type->kind()) ||
         llvm::any_of(type->containedTypes(), isMutable);
}

Bindings derived(ValueRange results, ArrayRef<Binding> inputs) {
  Binding shared;
  for (const Binding &input : inputs)
    addAliases(shared, input);
  return llvm::map_to_vector<4>(
      results, [&](Value result) { return Binding{.value = result, .aliases = shared.aliases}; });
}

void ChangedAttributes::noteWrite(const Binding &target, bool isTensor) {
  if (!isTensor)
    return noteEscape(target);
  for (Slot slot : target.aliases)
    if (slot.first->getSlot(slot.second).isTensor())
      throw ImportError("cannot write to '" + parameters.pathOf(slot) +
                            "', which overlaps another tensor of the model; clone one of them",
                        builder.getLoc());
}

// Once a container is where it cannot be followed, anything may change it.
void ChangedAttributes::noteEscape(const Binding &value) {
  for (Slot slot : value.aliases)
    if (!slot.first->getSlot(slot.second).isTensor())
      declare(slot);
}

ts::StateOp ChangedAttributes::declare(Slot slot) {
  if (ts::StateOp known = find(slot))
    return known;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(*module.getOps<func::FuncOp>().begin());
  // Users see the state's name, so it takes the attribute's from the tensor that it starts as.
  std::string name = parameters.pathOf(slot);
  if (auto param = module.lookupSymbol<ParamOp>(name)) {
    auto initial = builder.getStringAttr(parameters.claimSymbol(name + ".initial"));
    (void)SymbolTable::replaceAllSymbolUses(param, initial, module);
    param.setSymNameAttr(initial);
  } else {
    name = parameters.claimSymbol(name);
  }
  auto state = ts::StateOp::create(builder, name);
  builder.createBlock(&state.getInitial());
  ts::YieldOp::create(builder, ValueRange(builder.attribute(slot)));
  return states[slot] = state;
}

} // namespace kiln
