#include "lib/Runtime/Abi.h"
#include "passes/exec/Passes.h"
#include "passes/targets/common/Modules.h"
#include "passes/targets/cpu/KernelLibrary.h"
#include "passes/targets/cuda/KernelKinds.h"
#include "passes/targets/cuda/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CUDACODEGENPASS
#include "passes/targets/cuda/Passes.h.inc"

namespace cuda {
namespace {

/// Writes each step of a kernel as a function of one `gpu.module`.
class KernelLibrary final : public KernelWriter {
public:
  KernelLibrary(gpu::GPUModuleOp module, TargetAttr target, SmallVector<Attribute> &described)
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
  KernelLaunches write(const Kernel &kernel) override {
    KernelLaunches launches;
    // A kernel has a schedule only if it has a kind.
    Steps steps = kindOf(kernel)->steps(kernel);
    for (auto [number, step] : llvm::enumerate(steps)) {
      std::string name = exec::KernelOp(kernel.op).getName().str();
      if (steps.size() > 1)
        name += "_step" + std::to_string(number);
      launches.push_back(writeStep(kernel, name, step));
    }
    return launches;
  }

  KernelLaunch writeStep(const Kernel &kernel, StringRef name, const Step &step) {
    exec::KernelOp source = kernel.op;
    size_t inputs = source.getNumArguments();
    SmallVector<Type> tensors(source.getArgumentTypes());
    llvm::append_range(tensors, source.getResultTypes());
    Shape sizes = source.getSizes().value_or(Shape());
    Emitter emitter(source.getLoc(), source.getContext());
    emitter.baseAlignment = kVectorBytes;
    emitter.setInsertionPointToEnd(module.getBody());
    gpu::GPUFuncOp function = declare(emitter, name, source, sizes.size());
    emitter.setInsertionPointToStart(&function.front());

    ValueRange parameters = function.getArguments();
    for (auto [size, value] : llvm::zip(sizes, parameters.drop_front(tensors.size())))
      emitter.bind(*size.symbolName(), value);
    // The simulator holds each access to these sizes.
    for (auto [type, pointer] : llvm::zip(tensors, parameters))
      LLVM::AssumeOp::create(emitter, emitter.integer(1, emitter.getI1Type()), "dereferenceable",
                             ValueRange{pointer, emitter.evaluate(bytesOf(type))});
    Arithmetic arithmetic(emitter, /*convertsF16=*/true);
    KernelFrame frame{kernel,
                      emitter,
                      arithmetic,
                      parameters.take_front(inputs),
                      parameters.slice(inputs, source.getNumResults()),
                      parameters.back()};
    Value shared = LLVM::AddrSpaceCastOp::create(emitter, emitter.pointerType(),
                                                 LLVM::AddressOfOp::create(emitter, sharedMemory));
    ThreadBlock block(frame, target, shared, parameters.drop_back().back());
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

  static gpu::GPUFuncOp declare(Emitter &emitter, StringRef name, exec::KernelOp source,
                                size_t symbols) {
    size_t tensors = source.getNumArguments() + source.getNumResults();
    SmallVector<Type> types(tensors, emitter.pointerType());
    types.append(symbols, emitter.getI64Type());
    types.append(abi::kAddedGpuParameters, emitter.pointerType());
    auto function = gpu::GPUFuncOp::create(emitter, name, emitter.getFunctionType(types, {}));
    function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), emitter.getUnitAttr());
    for (size_t i = 0; i < tensors; ++i) {
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(), emitter.getUnitAttr());
      if (i < source.getNumArguments())
        function.setArgAttr(i, LLVM::LLVMDialect::getReadonlyAttrName(), emitter.getUnitAttr());
    }
    return function;
  }

  gpu::GPUModuleOp module;
  TargetAttr target;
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
    auto forMethods = [&](ModuleOp) {
      return std::make_unique<cuda::KernelLibrary>(kernels, target, described);
    };
    if (failed(emitPrograms(module, forMethods, cpu::KernelLibrary::forHost)))
      return failure();
    module->setAttr(program::kGpuKernels, builder.getArrayAttr(described));
    return success();
  }
};

} // namespace
} // namespace kiln
