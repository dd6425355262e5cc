#include "dialects/kiln/Symbols.h"
#include "lib/Runtime/Abi.h"
#include "passes/codegen/Modules.h"
#include "passes/cpu/KernelLibrary.h"
#include "passes/cuda/Passes.h"
#include "passes/cuda/Schedules.h"
#include "passes/graph/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CUDACODEGENPASS
#include "passes/cuda/Passes.h.inc"

namespace cuda {
namespace {

Steps schedule(const Kernel &kernel, const Target &target) {
  if (product(shapeOf(kernel.value)) == 0)
    return {};
  auto single = [](auto emit, auto op) { return Steps{[=](Block &block) { emit(block, op); }}; };
  if (!kernel.anchor)
    return single(emitLoops, Value());
  return llvm::TypeSwitch<Operation *, Steps>(kernel.anchor)
      .Case([&](ReduceOp op) { return single(emitReduce, op); })
      .Case([&](SoftmaxOp op) { return single(emitSoftmax, op); })
      .Case([&](NormalizeOp op) { return single(emitNormalize, op); })
      .Case([&](AttentionOp op) { return single(emitAttention, op); })
      .Case([&](ScanOp op) { return single(emitScan, op); })
      .Case([&](ArgsortOp op) { return single(emitArgsort, op); })
      .Case([&](PackedMatmulOp op) { return scheduleMatmul(op, target); })
      .Case([&](ScatterOp op) { return scheduleScatter(op); });
}

/// Writes each step of a kernel as a function of one `gpu.module`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(gpu::GPUModuleOp module, const Target &target, SmallVector<Attribute> &described)
      : module(module), target(target), described(described) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    // Its size is that which a launch asks for.
    sharedMemory = LLVM::GlobalOp::create(
        builder, module.getLoc(), LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, "shared_memory", Attribute(),
        /*alignment=*/kVectorBytes, kSharedSpace);
  }

  bool isForGpu() const override { return true; }

private:
  CompiledKernel write(const Kernel &kernel) override {
    CompiledKernel result;
    llvm::append_range(result.symbols, symbolsUsedIn(kernel.function));
    Steps steps = schedule(kernel, target);
    for (auto [number, step] : llvm::enumerate(steps)) {
      std::string name = func::FuncOp(kernel.function).getName().str();
      if (steps.size() > 1)
        name += "_step" + std::to_string(number);
      result.launches.push_back(writeStep(kernel, name, result.symbols, step));
    }
    return result;
  }

  KernelLaunch writeStep(const Kernel &kernel, StringRef name, ArrayRef<std::string> symbols,
                         const Step &step) {
    func::FuncOp source = kernel.function;
    SmallVector<Type> tensors(source.getArgumentTypes());
    tensors.push_back(kernel.value.getType());
    Emitter emitter(source.getLoc(), source.getContext());
    emitter.baseAlignment = kVectorBytes;
    emitter.setInsertionPointToEnd(module.getBody());
    gpu::GPUFuncOp function = declare(emitter, name, tensors.size(), symbols.size());
    emitter.setInsertionPointToStart(&function.front());

    ValueRange parameters = function.getArguments();
    for (auto [symbol, value] : llvm::zip(symbols, parameters.drop_front(tensors.size())))
      emitter.bind(symbol, value);
    // The simulator holds each access to these sizes.
    for (auto [type, pointer] : llvm::zip(tensors, parameters))
      LLVM::AssumeOp::create(emitter, emitter.integer(1, emitter.getI1Type()), "dereferenceable",
                             ValueRange{pointer, emitter.evaluate(bytesOf(type))});
    Arithmetic arithmetic(emitter, /*convertsF16=*/true);
    KernelFrame frame{kernel,
                      emitter,
                      arithmetic,
                      parameters.take_front(tensors.size() - 1),
                      parameters[tensors.size() - 1],
                      parameters.back()};
    Value shared = LLVM::AddrSpaceCastOp::create(emitter, emitter.pointerType(),
                                                 LLVM::AddressOfOp::create(emitter, sharedMemory));
    Block block(frame, target, shared, parameters.drop_back().back());
    step(block);
    gpu::ReturnOp::create(emitter);

    function.setKnownBlockSize(ArrayRef<int32_t>{static_cast<int32_t>(block.threads), 1, 1});
    // Otherwise ptxas spills registers to fit more blocks on a multiprocessor.
    function->setAttr("nvvm.minctasm", emitter.getI32IntegerAttr(1));
    described.push_back(emitter.getDictionaryAttr(
        {{"name", emitter.getStringAttr(name)},
         {"parameters", emitter.getI64IntegerAttr(parameters.size())},
         {"threads", emitter.getI64IntegerAttr(block.threads)},
         {"shared_bytes", emitter.getI64IntegerAttr(block.sharedBytes)}}));
    return {std::ssize(described) - 1, block.count, block.scratchBytes};
  }

  /// The last of the tensors is the result.
  static gpu::GPUFuncOp declare(Emitter &emitter, StringRef name, size_t tensors, size_t symbols) {
    SmallVector<Type> types(tensors, emitter.pointerType());
    types.append(symbols, emitter.getI64Type());
    types.append(abi::kAddedGpuParameters, emitter.pointerType());
    auto function = gpu::GPUFuncOp::create(emitter, name, emitter.getFunctionType(types, {}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), emitter.getUnitAttr());
    for (size_t i = 0; i < tensors; ++i) {
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(), emitter.getUnitAttr());
      if (i + 1 < tensors)
        function.setArgAttr(i, LLVM::LLVMDialect::getReadonlyAttrName(), emitter.getUnitAttr());
    }
    return function;
  }

  gpu::GPUModuleOp module;
  const Target &target;
  SmallVector<Attribute> &described;
  LLVM::GlobalOp sharedMemory;
};

LogicalResult checkLimits(ModuleOp module) {
  WalkResult walk = module.walk([](LaunchOp launch) -> WalkResult {
    // The rest leaves room for the result and the named sizes.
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
    registry.insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect,
                    vector::VectorDialect>();
    cuda::registerInstructions(registry);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    if (failed(requireGraph(module, getArgument())) || failed(cuda::checkLimits(module)))
      return failure();
    auto name = module->getAttrOfType<StringAttr>(program::kGpu);
    if (!name)
      return module.emitError("--kiln-cuda-codegen needs a GPU: run --kiln-cuda-layout first");
    llvm::Expected<cuda::Target> target = cuda::Target::named(name);
    if (!target)
      return module.emitError(toString(target.takeError()));
    target->allowsTF32 = tf32;

    OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
    auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), program::kGpuModule);
    SmallVector<Attribute> described;
    auto forMethods = [&](ModuleOp) {
      return std::make_unique<cuda::KernelLibrary>(kernels, *target, described);
    };
    if (failed(emitPrograms(module, getArgument(), forMethods, cpu::KernelLibrary::forBaseline)))
      return failure();
    module->setAttr(program::kGpuKernels, builder.getArrayAttr(described));
    return success();
  }
};

} // namespace
} // namespace kiln
