#include "lib/Runtime/Abi.h"
#include "passes/exec/Passes.h"
#include "passes/targets/common/Modules.h"
#include "passes/targets/cpu/KernelLibrary.h"
#include "passes/targets/cuda/JoinedRows.h"
#include "passes/targets/cuda/Overlap.h"
#include "passes/targets/cuda/Passes.h"
#include "passes/targets/cuda/SharedTile.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CUDACODEGENPASS
#include "passes/targets/cuda/Passes.h.inc"

namespace cuda {
namespace {

/// Writes each step of a kernel as a function of one `gpu.module`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(gpu::GPUModuleOp module, TargetAttr target, const DenseSet<Value> &weights,
                SmallVector<Attribute> &described)
      : module(module), target(target), weights(weights), described(described) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    // Its size is that which a launch asks for.
    sharedMemory = LLVM::GlobalOp::create(
        builder, module.getLoc(), LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, "shared_memory", Attribute(),
        /*alignment=*/target.hasWarpgroups() ? OperandTile::kSwizzleBytes : kVectorBytes,
        kSharedSpace);
  }

  bool isForGpu() const override { return true; }

  JoinedLaunches join(ArrayRef<exec::Link> links) override {
    const Kernel &first = links.front().first, &follower = links.front().next;
    std::optional<JoinedSteps> steps = joinRows(first, follower, links.front().fed);
    if (!steps)
      return {get(first), 1};
    auto [entry, isNew] = joined.try_emplace({first.op, follower.op});
    if (isNew)
      entry->second = writeSteps({&first, &follower}, steps->steps);
    return {entry->second, steps->leavesFollower};
  }

private:
  /// A kernel, and the one that has joined it, if any.
  using Kernels = ArrayRef<const Kernel *>;

  KernelLaunches write(const Kernel &kernel) override {
    // A kernel has a schedule only if it has a kind.
    return writeSteps(&kernel, kindOf(kernel)->steps(kernel));
  }

  KernelLaunches writeSteps(Kernels kernels, const Steps &steps) {
    auto nameOf = [](const Kernel *kernel) { return exec::KernelOp(kernel->op).getName(); };
    std::string name = llvm::join(llvm::map_range(kernels, nameOf), "_with_");
    KernelLaunches launches;
    for (auto [number, step] : llvm::enumerate(steps))
      launches.push_back(writeStep(
          kernels, steps.size() > 1 ? name + "_step" + std::to_string(number) : name, step));
    return launches;
  }

  KernelLaunch writeStep(Kernels kernels, StringRef name, const Step &step) {
    Emitter emitter(kernels.front()->op->getLoc(), module.getContext());
    emitter.baseAlignment = kVectorBytes;
    emitter.setInsertionPointToEnd(module.getBody());
    gpu::GPUFuncOp function = declare(emitter, name, kernels);
    emitter.setInsertionPointToStart(&function.front());

    ValueRange parameters = function.getArguments();
    Arithmetic arithmetic(emitter, /*convertsF16=*/true);
    Value shared = LLVM::AddrSpaceCastOp::create(emitter, emitter.pointerType(),
                                                 LLVM::AddressOfOp::create(emitter, sharedMemory));
    SmallVector<ThreadBlock, 2> blocks;
    for (const Kernel *kernel : kernels)
      blocks.emplace_back(takeParameters(*kernel, emitter, arithmetic, parameters), target, shared,
                          parameters.drop_back().back(), weights);
    Operation *lastOfPreamble = &function.front().back();
    ThreadBlock &block = blocks.front();
    block.follower = blocks.size() > 1 ? &blocks.back() : nullptr;
    step(block);
    gpu::ReturnOp::create(emitter);
    if (target.hasClusters()) {
      emitter.setInsertionPointAfter(lastOfPreamble);
      emitOverlap(block);
    }
    describe(function, block);
    return {std::ssize(described) - 1, block.count, block.scratchBytes};
  }

  /// Removes the kernel's own from the front of `parameters`.
  static KernelFrame takeParameters(const Kernel &kernel, Emitter &emitter, Arithmetic &arithmetic,
                                    ValueRange &parameters) {
    auto take = [&](size_t count) {
      return std::exchange(parameters, parameters.drop_front(count)).take_front(count);
    };
    exec::KernelOp source = kernel.op;
    ValueRange inputs = take(source.getNumArguments()), results = take(source.getNumResults());
    for (const Size &size : source.getSizes().value_or(Shape()))
      emitter.bind(*size.symbolName(), take(1).front());
    // The simulator holds each access to these sizes.
    auto bound = [&](TypeRange types, ValueRange pointers) {
      for (auto [type, pointer] : llvm::zip_equal(types, pointers))
        LLVM::AssumeOp::create(emitter, emitter.integer(1, emitter.getI1Type()), "dereferenceable",
                               ValueRange{pointer, emitter.evaluate(bytesOf(type))});
    };
    bound(source.getArgumentTypes(), inputs);
    bound(source.getResultTypes(), results);
    return {kernel, emitter, arithmetic, inputs, results, parameters.back()};
  }

  gpu::GPUFuncOp declare(Emitter &emitter, StringRef name, Kernels kernels) const {
    // Another kernel may still write a tensor while this one runs: that ahead, or that joined.
    bool isAlone = !target.hasClusters() && kernels.size() == 1;
    SmallVector<Type> types;
    SmallVector<Attribute> promises;
    auto add = [&](Type type, bool isUnshared = false, bool isInput = false) {
      NamedAttrList own;
      if (isUnshared)
        own.set(LLVM::LLVMDialect::getNoAliasAttrName(), emitter.getUnitAttr());
      if (isInput)
        own.set(LLVM::LLVMDialect::getReadonlyAttrName(), emitter.getUnitAttr());
      types.push_back(type);
      promises.push_back(own.getDictionary(emitter.getContext()));
    };
    for (const Kernel *kernel : kernels) {
      exec::KernelOp source = kernel->op;
      for (Value input : source.getArguments())
        add(emitter.pointerType(), isAlone || weights.contains(input), /*isInput=*/true);
      for (unsigned i = 0; i < source.getNumResults(); ++i)
        add(emitter.pointerType(), isAlone);
      for (size_t i = 0; i < source.getSizes().value_or(Shape()).size(); ++i)
        add(emitter.getI64Type());
    }
    for (int64_t i = 0; i < abi::kAddedGpuParameters; ++i)
      add(emitter.pointerType());
    auto function = gpu::GPUFuncOp::create(emitter, name, emitter.getFunctionType(types, {}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), emitter.getUnitAttr());
    function.setAllArgAttrs(promises);
    return function;
  }

  /// For ptxas, and for the runtime.
  void describe(gpu::GPUFuncOp function, const ThreadBlock &block) {
    Builder builder(function);
    function.setKnownBlockSize(ArrayRef<int32_t>{static_cast<int32_t>(block.threads), 1, 1});
    // Otherwise ptxas spills registers to fit more blocks on a multiprocessor.
    function->setAttr("nvvm.minctasm", builder.getI32IntegerAttr(1));
    if (block.clusterSize > 1)
      function->setAttr("nvvm.cluster_dim", builder.getDenseI32ArrayAttr(
                                                {static_cast<int32_t>(block.clusterSize), 1, 1}));
    SmallVector<NamedAttribute> facts{
        {"name", function.getNameAttr()},
        {"parameters", builder.getI64IntegerAttr(function.getNumArguments())},
        {"threads", builder.getI64IntegerAttr(block.threads)},
        {"shared_bytes", builder.getI64IntegerAttr(block.sharedBytes)}};
    if (block.counts)
      facts.emplace_back("counts", builder.getUnitAttr());
    described.push_back(builder.getDictionaryAttr(facts));
  }

  std::map<std::pair<Operation *, Operation *>, KernelLaunches> joined;
  gpu::GPUModuleOp module;
  TargetAttr target;
  const DenseSet<Value> &weights;
  SmallVector<Attribute> &described;
  LLVM::GlobalOp sharedMemory;
};

LogicalResult checkLimits(ModuleOp module) {
  WalkResult walk = module.walk([](exec::DispatchOp launch) -> WalkResult {
    // The rest leaves room for the results and the named sizes.
    if (launch.getInputs().size() > kMostParameters - 128)
      return launch.emitError() << "a kernel reads " << launch.getInputs().size()
                                << " tensors, which is more than a GPU can pass to it";
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

} // namespace
} // namespace cuda

namespace {

struct CudaCodegenPass : impl::CudaCodegenPassBase<CudaCodegenPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect, math::MathDialect,
                    scf::SCFDialect, vector::VectorDialect>();
    cuda::registerInstructions(registry);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    auto target = dyn_cast_if_present<cuda::TargetAttr>(exec::targetOf(module));
    if (!target)
      return module.emitError("--kiln-cuda-codegen needs a GPU: run --kiln-cuda-layout first");
    if (failed(exec::requireStage(module, exec::Stage::Planned, getArgument())) ||
        failed(cuda::checkLimits(module)))
      return failure();
    if (tf32) {
      target = cuda::TargetAttr::get(&getContext(), target.getCapability(), /*tf32=*/true,
                                     target.getSimulated(), target.getCpu(), target.getExact());
      module->setAttr(exec::kTarget, target);
    }

    OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), program::kGpuModule);
    SmallVector<Attribute> described;
    DenseSet<Value> weights = cuda::findWeightArguments(module);
    auto forMethods = [&](ModuleOp) {
      return std::make_unique<cuda::KernelLibrary>(kernels, target, weights, described);
    };
    if (failed(emitPrograms(module, forMethods, cpu::KernelLibrary::forHost)))
      return failure();
    for (Attribute entry : described)
      if (auto facts = cast<DictionaryAttr>(entry);
          facts.getAs<IntegerAttr>("shared_bytes").getInt() > target.mostSharedBytes())
        return module.emitError("internal error: a kernel needs more shared memory than ")
               << target.architecture() << " may have: " << facts;
    module->setAttr(program::kGpuKernels, builder.getArrayAttr(described));
    return success();
  }
};

} // namespace
} // namespace kiln
