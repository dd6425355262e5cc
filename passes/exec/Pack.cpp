#include "dialects/exec/Kernel.h"
#include "dialects/exec/Lifetimes.h"
#include "dialects/kiln/Graph.h"
#include "passes/exec/Outliner.h"
#include "passes/exec/Passes.h"
#include "passes/graph/Editing.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_PACKPASS
#include "passes/exec/Passes.h.inc"

using namespace exec;

namespace {

/// A matmul's right operand, and how it is to be stored.
struct Panels {
  RankedTensorType plain;
  PackingAttr packing;

  RankedTensorType packed() const {
    return tensorType(packing.packedShape(shapeOf(plain)), dtypeOf(plain), plain.getContext());
  }
};

/// Has `uses` of a kernel's argument read a new last argument, which holds it in `panels`.
void readThroughPanels(KernelOp kernel, ArrayRef<OpOperand *> uses, const Panels &panels) {
  Value old = uses.front()->get();
  OpBuilder builder = OpBuilder::atBlockBegin(&kernel.front());
  Value packed = kernel.front().addArgument(panels.packed(), old.getLoc());
  Value plain = UnpackOp::create(builder, old.getLoc(), panels.plain, packed, panels.packing);
  plain = Graph(builder, old.getLoc()).reshape(plain, shapeOf(old));
  for (OpOperand *use : uses)
    use->set(plain);
}

class Packer {
public:
  explicit Packer(ModuleOp module) : module(module), outliner(module) {}

  void run() {
    // Programs that prepare weights come first, since packing a weight copies its program.
    for (bool prepares : {true, false})
      for (auto &[kernel, dispatches] : dispatchesByKernel(prepares))
        if (PackingAttr packing = kernel.getSchedule() ? missingPacking(kernel) : nullptr)
          packOperand(kernel, dispatches, packing);
    for (auto &[kernel, dispatches] : dispatchesByKernel(/*prepares=*/false))
      for (DispatchOp dispatch : dispatches)
        for (unsigned position : llvm::reverse(llvm::seq(kernel.getNumArguments())))
          shareTable(dispatch, position);
    // Two matmuls may have packed one value alike.
    IRRewriter rewriter(module.getContext());
    DominanceInfo dominance;
    for (ProgramOp program : module.getOps<ProgramOp>()) {
      eraseUnusedOps(program);
      eliminateCommonSubExpressions(rewriter, dominance, program);
    }
    removeSpareSymbols(module);
  }

private:
  llvm::MapVector<KernelOp, SmallVector<DispatchOp>> dispatchesByKernel(bool prepares) {
    llvm::MapVector<KernelOp, SmallVector<DispatchOp>> all;
    for (ProgramOp program : module.getOps<ProgramOp>())
      if (preparesWeights(program) == prepares)
        program.walk([&](DispatchOp op) { all[kernelOf(op)].push_back(op); });
    return all;
  }

  KernelOp kernelOf(DispatchOp op) { return outliner.symbols.lookup<KernelOp>(op.getKernel()); }

  void packOperand(KernelOp kernel, ArrayRef<DispatchOp> dispatches, PackingAttr packing) {
    OpOperand &rhs = Kernel(kernel).anchorAs<RowMatmulOp>().storedRhs();
    auto argument = cast<BlockArgument>(rhs.get());
    unsigned position = argument.getArgNumber();
    Panels panels{cast<RankedTensorType>(argument.getType()), packing};
    readThroughPanels(kernel, &rhs, panels);
    for (DispatchOp dispatch : dispatches)
      dispatch.getInputsMutable().append(pack(dispatch->getOpOperand(position), panels));
    if (argument.use_empty()) {
      kernel.front().eraseArgument(position);
      for (DispatchOp dispatch : dispatches)
        dispatch.getInputsMutable().erase(position);
    }
    updateSignature(kernel);
  }

  /// The value of `use` in `panels`, made just before its user.
  Value pack(OpOperand &use, const Panels &panels) {
    OpBuilder builder(use.getOwner());
    Value source = skipReshapes(use.get());
    if (auto read = source.getDefiningOp<ReadOp>())
      return ReadOp::create(builder, read.getLoc(), panels.packed(),
                            packWeight(read.getSymbolAttr(), panels).getSymName());
    Location location = use.getOwner()->getLoc();
    if (DispatchOp copy = soleMakerOf(use)) {
      KernelOp kernel = kernelOf(copy).clone();
      return DispatchOp::create(builder, copy.getLoc(), endInPacking(kernel, panels),
                                copy.getInputs(), copy.getFaultsAttr())
          ->getResult(0);
    }
    KernelOp kernel =
        createKernel(location, preparesWeights(use.getOwner()->getParentOfType<ProgramOp>()));
    returnArgument(kernel, use.get().getType());
    return DispatchOp::create(builder, location, endInPacking(kernel, panels), use.get())
        ->getResult(0);
  }

  /// The dispatch that makes the value of `use` for it alone, if packing can join its kernel.
  DispatchOp soleMakerOf(OpOperand &use) {
    Value value = use.get();
    while (value.hasOneUse() && value.getDefiningOp<ReshapeOp>())
      value = value.getDefiningOp()->getOperand(0);
    auto maker = value.getDefiningOp<DispatchOp>();
    bool serves = maker && value.hasOneUse() && maker->getBlock() == use.getOwner()->getBlock() &&
                  maker.getNumResults() == 1 && !maker.getTies() && !Kernel(kernelOf(maker)).anchor;
    return serves ? maker : nullptr;
  }

  static void returnArgument(FunctionOpInterface function, Type type) {
    Block &body = function.getFunctionBody().emplaceBlock();
    OpBuilder builder = OpBuilder::atBlockEnd(&body);
    ReturnOp::create(builder, function.getLoc(), body.addArgument(type, function.getLoc()));
  }

  /// Has a new kernel return its one result in `panels`.
  KernelOp endInPacking(KernelOp kernel, const Panels &panels) {
    OpOperand &result = kernel.front().getTerminator()->getOpOperand(0);
    OpBuilder builder(result.getOwner());
    Value plain = Graph(builder, kernel.getLoc()).reshape(result.get(), shapeOf(panels.plain));
    result.set(PackOp::create(builder, kernel.getLoc(), panels.packed(), plain, panels.packing));
    kernel.removeScheduleAttr();
    updateSignature(kernel);
    return outliner.intern(kernel, "pack");
  }

  WeightOp packWeight(FlatSymbolRefAttr symbol, const Panels &panels) {
    WeightOp &packed = packedWeights[{symbol, panels.plain, panels.packing}];
    if (packed)
      return packed;
    Operation *source = outliner.symbols.lookup(symbol.getAttr());
    OpBuilder builder(module.getContext());
    auto weight = dyn_cast<WeightOp>(source);
    ProgramOp prepare = weight
                            ? outliner.symbols.lookup<ProgramOp>(weight.getPrepare()).clone()
                            : ProgramOp::create(builder, source->getLoc(), "unnamed",
                                                builder.getFunctionType({}, {}), nullptr, nullptr);
    if (!weight) {
      prepare.setPrivate();
      prepare->setAttr(kPrepares, builder.getUnitAttr());
      returnArgument(prepare, cast<ParamOp>(source).storedType());
    }
    OpOperand &result = prepare.front().getTerminator()->getOpOperand(0);
    result.set(pack(result, panels));
    eraseUnusedOps(prepare);
    updateSignature(prepare);
    packed = WeightOp::create(
        builder, source->getLoc(), "unnamed", outliner.intern(prepare, "prepare").getSymName(),
        weight ? weight.getSources() : builder.getArrayAttr(symbol), panels.packed());
    outliner.insert(packed, "weight");
    tables.try_emplace(symbol, packed, panels);
    return packed;
  }

  static bool isSeldomRead(OpOperand &use) {
    auto user = dyn_cast<TensorOpInterface>(use.getOwner());
    return user && (isa<ViewOpInterface>(*user) ? llvm::all_of(user->getUses(), isSeldomRead)
                                                : user.seldomReads(use));
  }

  /// Lets a kernel that reads little of a weight read its packed copy, so that it is stored once.
  void shareTable(DispatchOp dispatch, unsigned position) {
    auto read = skipReshapes(dispatch.getInputs()[position]).getDefiningOp<ReadOp>();
    auto table = read ? tables.find(read.getSymbolAttr()) : tables.end();
    Value argument = kernelOf(dispatch).getArgument(position);
    if (table == tables.end() || dispatch.getTies() || argument.use_empty() ||
        !llvm::all_of(argument.getUses(), isSeldomRead))
      return;
    auto [weight, panels] = table->second;
    KernelOp kernel = kernelOf(dispatch).clone();
    argument = kernel.getArgument(position);
    readThroughPanels(kernel, llvm::to_vector(llvm::make_pointer_range(argument.getUses())),
                      panels);
    kernel.front().eraseArgument(position);
    updateSignature(kernel);
    dispatch.setKernel(outliner.intern(kernel, dispatch.getKernel().rsplit('_').first).getName());
    OpBuilder builder(dispatch);
    dispatch.getInputsMutable().append(
        ReadOp::create(builder, read.getLoc(), weight.getType(), weight.getSymName()).getResult());
    dispatch.getInputsMutable().erase(position);
  }

  ModuleOp module;
  Outliner outliner;
  DenseMap<std::tuple<Attribute, Type, Attribute>, WeightOp> packedWeights;
  /// For each parameter or weight, its first packed copy.
  DenseMap<Attribute, std::pair<WeightOp, Panels>> tables;
};

struct PackPass : impl::PackPassBase<PackPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(requireStage(module, Stage::Scheduled, getArgument())))
      return signalPassFailure();
    if (llvm::none_of(module.getOps<KernelOp>(), missingPacking))
      return;
    Packer(module).run();
    for (KernelOp kernel : module.getOps<KernelOp>())
      if (failed(chooseSchedule(kernel)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace kiln
