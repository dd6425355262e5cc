#include "passes/exec/SharedWeights.h"

#include "dialects/exec/Kernel.h"
#include "passes/exec/Outliner.h"

using namespace mlir;

namespace kiln::exec {
namespace {

/// For each weight of a module, its name in the pool.
using Names = DenseMap<Attribute, StringAttr>;

/// Copies weights into a module, each just once.
class WeightPool {
public:
  explicit WeightPool(ModuleOp home) : outliner(home) {}

  Names addAll(ModuleOp source) {
    SymbolTable symbols(source);
    DenseMap<Operation *, ProgramOp> programs;
    Names names;
    for (WeightOp weight : source.getOps<WeightOp>()) {
      auto own = symbols.lookup<ProgramOp>(weight.getPrepare());
      ProgramOp &prepare = programs[own];
      if (!prepare)
        prepare = add(own, symbols);
      WeightOp &pooled = weights[{prepare, weight.getSources()}];
      if (!pooled) {
        pooled = weight.clone();
        pooled.setPrepare(prepare.getSymName());
        outliner.insert(pooled, "weight");
      }
      names[weight.getSymNameAttr()] = pooled.getSymNameAttr();
    }
    return names;
  }

private:
  ProgramOp add(ProgramOp program, const SymbolTable &symbols) {
    ProgramOp copy = program.clone();
    copy.walk([&](DispatchOp op) {
      KernelOp kernel = symbols.lookup<KernelOp>(op.getKernel()).clone();
      op.setKernel(outliner.intern(kernel, op.getKernel().rsplit('_').first).getName());
    });
    return outliner.intern(copy, "prepare");
  }

  Outliner outliner;
  DenseMap<std::pair<Operation *, Attribute>, WeightOp> weights;
};

void renameReads(ModuleOp module, const Names &names) {
  module.walk([&](ReadOp read) {
    if (StringAttr name = names.lookup(read.getSymbolAttr().getAttr()))
      read.setSymbol(name);
  });
}

void renameWeights(ModuleOp module, const Names &names) {
  DenseSet<Attribute> taken;
  for (WeightOp weight : llvm::make_early_inc_range(module.getOps<WeightOp>())) {
    weight.setSymNameAttr(names.at(weight.getSymNameAttr()));
    if (!taken.insert(weight.getSymNameAttr()).second)
      weight.erase();
  }
}

} // namespace

void shareWeights(ModuleOp home, ArrayRef<ModuleOp> others) {
  OwningOpRef<ModuleOp> original = home.clone();
  for (Operation &op : llvm::make_early_inc_range(home.getOps()))
    if (isa<WeightOp>(op) || preparesWeights(&op))
      op.erase();
  WeightPool pool(home);
  renameReads(home, pool.addAll(*original));
  for (ModuleOp other : others) {
    Names names = pool.addAll(other);
    renameReads(other, names);
    renameWeights(other, names);
  }
}

} // namespace kiln::exec
