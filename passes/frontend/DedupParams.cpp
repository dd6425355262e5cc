#include "dialects/kiln/Weights.h"
#include "passes/frontend/Aliases.h"
#include "passes/frontend/Passes.h"
#include "passes/frontend/Stages.h"

using namespace mlir;

namespace kiln::ts {

#define GEN_PASS_DEF_DEDUPPARAMSPASS
#include "passes/frontend/Passes.h.inc"

namespace {

/// From each parameter that goes to the one that takes its place.
using Merges = llvm::MapVector<StringAttr, ParamOp>;

void readOnce(func::FuncOp method) {
  if (method.isExternal())
    return;
  SmallVector<ReadOp> reads;
  method.walk([&](ReadOp read) { reads.push_back(read); });
  DenseMap<Attribute, ReadOp> first;
  Operation *last = nullptr;
  for (ReadOp read : reads) {
    auto [entry, isNew] = first.try_emplace(read.getSymbolAttr(), read);
    if (!isNew) {
      read.replaceAllUsesWith(entry->second.getResult());
      read.erase();
      continue;
    }
    Operation *next = last ? last->getNextNode() : &method.front().front();
    if (next != read)
      read->moveBefore(next);
    last = read;
  }
}

void merge(ModuleOp module, const Merges &merges) {
  auto redirected = [&](FlatSymbolRefAttr symbol) {
    ParamOp kept = merges.lookup(symbol.getAttr());
    return kept ? FlatSymbolRefAttr::get(kept.getSymNameAttr()) : symbol;
  };
  module.walk([&](Operation *op) {
    if (isa<ReadOp, kiln::ReadOp>(op))
      op->setAttr("symbol", redirected(op->getAttrOfType<FlatSymbolRefAttr>("symbol")));
    else if (auto state = dyn_cast<kiln::StateOp>(op))
      state.setInitialAttr(redirected(state.getInitialAttr()));
  });
  for (ParamOp param : llvm::make_early_inc_range(module.getOps<ParamOp>())) {
    ParamOp kept = merges.lookup(param.getSymNameAttr());
    if (!kept)
      continue;
    SetVector<Attribute> names(llvm::from_range, kept.getNames());
    names.insert_range(param.getNames());
    kept.setNamesAttr(ArrayAttr::get(module.getContext(), names.getArrayRef()));
    param.erase();
  }
  for (func::FuncOp method : module.getOps<func::FuncOp>())
    readOnce(method);
}

/// The parameters whose identity matters: those that are written, or that state refers to.
FailureOr<DenseSet<StringAttr>> findMutableParameters(ModuleOp module) {
  DenseSet<StringAttr> found;
  for (kiln::StateOp state : module.getOps<kiln::StateOp>())
    found.insert(state.getInitialAttr().getAttr());
  for (func::FuncOp method : methodsOf(module)) {
    if (!dependsOnAliasing(method))
      continue;
    Aliases aliases;
    if (failed(aliases.analyze(method)))
      return failure();
    SmallVector<Value> written = aliases.writtenIn(method);
    for (ReadOp read : method.getOps<ReadOp>())
      if (llvm::any_of(written, [&](Value root) { return aliases.mayShare(root, read); }))
        found.insert(read.getSymbolAttr().getAttr());
  }
  return found;
}

LogicalResult mergeEqualConstants(ModuleOp module) {
  llvm::MapVector<Type, SmallVector<ParamOp>> byType;
  for (ParamOp param : module.getOps<ParamOp>())
    if (param.getNames().empty())
      byType[param.getData().getType()].push_back(param);
  byType.remove_if([](const auto &entry) { return entry.second.size() == 1; });
  if (byType.empty())
    return success();
  FailureOr<DenseSet<StringAttr>> mutableParameters = findMutableParameters(module);
  if (failed(mutableParameters))
    return failure();

  Merges merges;
  for (const auto &[type, params] : byType) {
    DenseMap<StringRef, ParamOp> byContents;
    for (ParamOp param : params) {
      if (mutableParameters->contains(param.getSymNameAttr()))
        continue;
      FailureOr<ArrayRef<char>> bytes = bytesOf(param);
      if (failed(bytes))
        return failure();
      auto [entry, isNew] = byContents.try_emplace({bytes->data(), bytes->size()}, param);
      if (!isNew)
        merges[param.getSymNameAttr()] = entry->second;
    }
  }
  merge(module, merges);
  return success();
}

struct DedupParamsPass : impl::DedupParamsPassBase<DedupParamsPass> {
  void runOnOperation() override {
    // Only inference can tell which constants are written to, but tied weights need no types.
    mergeTiedParameters(getOperation());
    if (isInferred(getOperation()) && failed(mergeEqualConstants(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void mergeTiedParameters(ModuleOp module) {
  Merges merges;
  DenseMap<Attribute, ParamOp> byResource;
  for (ParamOp param : module.getOps<ParamOp>()) {
    if (!isa<DenseResourceElementsAttr>(param.getData()))
      continue;
    auto [entry, isNew] = byResource.try_emplace(param.getData(), param);
    if (!isNew)
      merges[param.getSymNameAttr()] = entry->second;
  }
  merge(module, merges);
}

} // namespace kiln::ts
