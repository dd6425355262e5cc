#include "passes/frontend/LastingTensors.h"

#include "passes/frontend/Calls.h"

using namespace mlir;

namespace kiln::ts {

Holder holderOf(Value root) {
  if (auto read = root.getDefiningOp<ReadOp>())
    return read.getSymbolAttr().getAttr();
  auto load = root.getDefiningOp<LoadOp>();
  return load ? load.getSymbolAttr().getAttr() : nullptr;
}

// A state shares memory from the start if it begins as a parameter that has another use.
LastingTensors::LastingTensors(ModuleOp module) : module(module), symbols(module) {
  DenseMap<Holder, Holder> users;
  module.walk([&](ReadOp read) { users[holderOf(read)] = holderOf(read); });
  for (kiln::StateOp state : module.getOps<kiln::StateOp>()) {
    Holder holder = state.getSymNameAttr();
    auto [other, isFirst] = users.try_emplace(state.getInitialAttr().getAttr(), holder);
    if (!isFirst)
      share(holder, other->second);
  }
  for (ParamOp param : module.getOps<ParamOp>())
    if (auto other = param->getAttrOfType<StringAttr>(kOverlaps))
      shared[param.getSymNameAttr()] = other;
}

void LastingTensors::share(Holder a, Holder b) {
  shared[a] = b;
  shared[b] = a;
}

bool LastingTensors::isConstant(Value root) const {
  // A trace records `torch.tensor(...)` as a conversion of a constant.
  if (auto call = root.getDefiningOp<OperatorOp>())
    return call.getCallee() == "aten::to.device" &&
           (datumOf(call.getOperand(0)).isNumber() ||
            (holderOf(call.getOperand(0)) && isConstant(call.getOperand(0))));
  auto param = holderOf(root) ? symbols.lookup<ParamOp>(holderOf(root)) : nullptr;
  return param && param.getNames().empty() && !param.getBuffer();
}

void LastingTensors::noteSharing(func::FuncOp method, const Aliases &aliases) {
  llvm::MapVector<Holder, Value> kept;
  for (Operation &op : method.front())
    if (isa<ReadOp, LoadOp>(op))
      kept[holderOf(op.getResult(0))] = op.getResult(0);
  for (StoreOp store : method.getOps<StoreOp>())
    kept[store.getSymbolAttr().getAttr()] = store.getValue();
  for (StoreOp store : method.getOps<StoreOp>())
    for (auto [holder, value] : kept)
      if (holder != store.getSymbolAttr().getAttr() && aliases.mayShare(store.getValue(), value))
        share(holder, store.getSymbolAttr().getAttr());
}

// The state takes the parameter's name.
void LastingTensors::makeState(ParamOp param) {
  StringAttr name = param.getSymNameAttr();
  symbols.remove(param);
  param.setSymName((name.getValue() + ".initial").str());
  symbols.insert(param);
  OpBuilder builder(param->getNextNode());
  symbols.insert(kiln::StateOp::create(builder, param.getLoc(), name, param.getSymName()));
  module.walk([&](ReadOp read) {
    if (read.getSymbolAttr().getAttr() != name)
      return;
    builder.setInsertionPoint(read);
    read.replaceAllUsesWith(
        LoadOp::create(builder, read.getLoc(), read.getType(), name).getResult());
    read.erase();
  });
}

LogicalResult LastingTensors::makeStates() {
  for (auto [holder, location] : written) {
    if (Holder other = shared.lookup(holder))
      return emitError(location) << "cannot write in place to '" << holder.getValue()
                                 << "', which may share memory with '" << other.getValue()
                                 << "' from call to call; clone one of them";
    if (auto param = symbols.lookup<ParamOp>(holder))
      makeState(param);
  }
  return success();
}

} // namespace kiln::ts
