#include "lib/Compiler/Cuda/Simulation.h"

#include "lib/Runtime/Simulator/Abi.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"

using namespace llvm;

namespace kiln {
namespace {

using simulator::Access;
using simulator::Thread;
using Simulated = simulator::Instruction;

constexpr unsigned kSharedSpace = 3;

struct Counterpart {
  Intrinsic::ID intrinsic;
  Simulated instruction;
  int32_t variant = 0;
};

constexpr Counterpart kCounterparts[] = {
    {Intrinsic::nvvm_barrier_cta_sync_aligned_all, Simulated::Barrier},
    {Intrinsic::nvvm_shfl_sync_bfly_i32, Simulated::Shuffle},
    {Intrinsic::nvvm_cp_async_ca_shared_global_4_s, Simulated::CopyAsync, 4},
    {Intrinsic::nvvm_cp_async_ca_shared_global_8_s, Simulated::CopyAsync, 8},
    {Intrinsic::nvvm_cp_async_cg_shared_global_16_s, Simulated::CopyAsync, 16},
    {Intrinsic::nvvm_cp_async_commit_group, Simulated::CommitCopies},
    {Intrinsic::nvvm_cp_async_wait_group, Simulated::WaitForCopies},
    {Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_b16, Simulated::LoadMatrices, 2},
    {Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16, Simulated::LoadMatrices, 4},
    {Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x2_trans_b16, Simulated::LoadMatricesTransposed, 2},
    {Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16, Simulated::LoadMatricesTransposed, 4},
    {Intrinsic::nvvm_mma_m16n8k16_row_col_f32_f32, Simulated::MultiplyF16},
    {Intrinsic::nvvm_mma_m16n8k16_row_col_bf16, Simulated::MultiplyBF16},
    {Intrinsic::nvvm_mma_m16n8k8_row_col_tf32, Simulated::MultiplyTF32},
    {Intrinsic::nvvm_mma_m16n8k32_row_col_u8, Simulated::MultiplyBytes, 0},
    {Intrinsic::nvvm_mma_m16n8k32_row_col_s8_u8, Simulated::MultiplyBytes, 1},
    {Intrinsic::nvvm_mma_m16n8k32_row_col_u8_s8, Simulated::MultiplyBytes, 2},
    {Intrinsic::nvvm_mma_m16n8k32_row_col_s8, Simulated::MultiplyBytes, 3},
    {Intrinsic::nvvm_f2tf32_rna, Simulated::RoundToTF32},
    {Intrinsic::nvvm_barrier_cta_red_or_aligned_all, Simulated::BarrierWithVote},
    {Intrinsic::nvvm_griddepcontrol_wait, Simulated::AwaitEarlierKernel},
    {Intrinsic::nvvm_cp_async_bulk_prefetch_L2, Simulated::Prefetch},
    {Intrinsic::nvvm_barrier_cluster_arrive_aligned, Simulated::ArriveInCluster, 1},
    {Intrinsic::nvvm_barrier_cluster_arrive_relaxed_aligned, Simulated::ArriveInCluster, 0},
    {Intrinsic::nvvm_mapa, Simulated::MapToBlock},
    {Intrinsic::nvvm_fence_proxy_async_shared_cta, Simulated::PublishToProducts},
    {Intrinsic::nvvm_wgmma_fence_sync_aligned, Simulated::BeginProducts},
    {Intrinsic::nvvm_wgmma_commit_group_sync_aligned, Simulated::CommitProducts},
    {Intrinsic::nvvm_wgmma_wait_group_sync_aligned, Simulated::WaitForProducts},
};

/// Moves one kernel's body into a function for the simulator, and exports its `simulator::Kernel`.
class Retargeting {
public:
  explicit Retargeting(Function &kernel)
      : kernel(kernel), module(*kernel.getParent()), builder(kernel.getContext()),
        pointer(builder.getPtrTy()), i32(builder.getInt32Ty()),
        body(Function::Create(FunctionType::get(builder.getVoidTy(), {pointer, pointer}, false),
                              GlobalValue::InternalLinkage, kernel.getName() + ".thread", module)) {
  }

  Error run() {
    body->splice(body->begin(), &kernel);
    auto original = to_vector(make_pointer_range(instructions(body)));
    builder.SetInsertPoint(body->getEntryBlock().begin());
    std::string signature = takeParameters();
    sharedMemory = load(pointer, offsetof(Thread, sharedMemory));
    translate = load(pointer, offsetof(Thread, translate));
    execute = load(pointer, offsetof(Thread, execute));
    for (Instruction *instruction : original)
      if (!rewrite(*instruction)) {
        std::string text;
        raw_string_ostream(text) << *instruction;
        return createStringError("the simulator cannot run kernel " + kernel.getName() + ":" +
                                 text);
      }
    exportAs(signature);
    return Error::success();
  }

private:
  Value *field(size_t offset) {
    return builder.CreatePtrAdd(body->getArg(0), builder.getInt64(offset));
  }
  Value *load(Type *type, size_t offset) {
    return builder.CreateAlignedLoad(type, field(offset), Align(4));
  }
  int64_t bytesOf(Type *type) const { return module.getDataLayout().getTypeStoreSize(type); }

  std::string takeParameters() {
    std::string signature;
    for (Argument &parameter : kernel.args()) {
      Value *slot = builder.CreateConstGEP1_64(pointer, body->getArg(1), parameter.getArgNo());
      parameter.replaceAllUsesWith(builder.CreateLoad(parameter.getType(), slot));
      signature += !parameter.getType()->isPointerTy() ? simulator::kInteger
                   : parameter.onlyReadsMemory()       ? simulator::kReadOnlyPointer
                                                       : simulator::kPointer;
    }
    return signature;
  }

  bool rewrite(Instruction &instruction) {
    builder.SetInsertPoint(&instruction);
    for (Use &operand : instruction.operands())
      if (auto *global = dyn_cast<GlobalVariable>(operand.get())) {
        // Only the shared memory that a launch asks for is simulated.
        if (global->getAddressSpace() != kSharedSpace || bytesOf(global->getValueType()) != 0)
          return false;
        operand.set(builder.CreateAddrSpaceCast(sharedMemory, global->getType()));
      }
    if (auto *read = dyn_cast<LoadInst>(&instruction))
      return check(read->getOperandUse(0), read->getType(), read->getAlign(), Access::Read);
    if (auto *write = dyn_cast<StoreInst>(&instruction))
      return check(write->getOperandUse(1), write->getOperand(0)->getType(), write->getAlign(),
                   Access::Write);
    if (isa<FenceInst>(instruction))
      simulate(Simulated::Fence, 0, {});
    if (auto *update = dyn_cast<AtomicRMWInst>(&instruction);
        update && update->getOperation() == AtomicRMWInst::UIncWrap)
      simulate(Simulated::Count, 0, {});
    if (isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction)) {
      Type *type = instruction.getOperand(1)->getType();
      return check(instruction.getOperandUse(0), type, Align(bytesOf(type)), Access::Write);
    }
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction))
      return rewriteIntrinsic(*call);
    auto *call = dyn_cast<CallInst>(&instruction);
    if (call && call->isInlineAsm())
      return rewriteProduct(*call);
    return call ? call->getCalledFunction() != nullptr : !isa<AllocaInst>(instruction);
  }

  bool check(Use &address, Type *type, Align alignment, Access access) {
    auto *signature = FunctionType::get(pointer, {pointer, pointer, i32, i32, i32}, false);
    address.set(
        builder.CreateCall(signature, translate,
                           {body->getArg(0), builder.CreateAddrSpaceCast(address, pointer),
                            builder.getInt32(bytesOf(type)), builder.getInt32(alignment.value()),
                            builder.getInt32(static_cast<int32_t>(access))}));
    return true;
  }

  bool rewriteIntrinsic(IntrinsicInst &call) {
    Intrinsic::ID id = call.getIntrinsicID();
    const Counterpart *known =
        find_if(kCounterparts, [&](const Counterpart &other) { return other.intrinsic == id; });
    if (known != std::end(kCounterparts)) {
      simulate(known->instruction, known->variant, to_vector_of<Value *>(call.args()));
      if (!call.getType()->isVoidTy())
        call.replaceAllUsesWith(load(call.getType(), offsetof(Thread, operands)));
    } else if (id == Intrinsic::assume) {
      if (std::optional<OperandBundleUse> tensor = call.getOperandBundle("dereferenceable"))
        simulate(Simulated::Bound, 0, to_vector_of<Value *>(tensor->Inputs));
    } else if (id == Intrinsic::nvvm_barrier_cluster_wait_aligned) {
      simulate(Simulated::WaitForCluster, firstNumberOf("nvvm.cluster_dim"), {});
    } else if (id == Intrinsic::nvvm_griddepcontrol_launch_dependents) {
      // A kernel must be right however early the next one starts.
    } else if (id == Intrinsic::nvvm_ex2_approx_ftz) {
      call.replaceAllUsesWith(builder.CreateUnaryIntrinsic(Intrinsic::exp2, call.getArgOperand(0)));
    } else if (id == Intrinsic::nvvm_read_ptx_sreg_tid_x) {
      call.replaceAllUsesWith(load(i32, offsetof(Thread, threadId)));
    } else if (id == Intrinsic::nvvm_read_ptx_sreg_laneid) {
      call.replaceAllUsesWith(builder.CreateAnd(load(i32, offsetof(Thread, threadId)), 31));
    } else if (id == Intrinsic::nvvm_read_ptx_sreg_ctaid_x) {
      call.replaceAllUsesWith(load(i32, offsetof(Thread, blockId)));
    } else {
      return !call.getCalledFunction()->isTargetIntrinsic() && call.doesNotAccessMemory();
    }
    call.eraseFromParent();
    return true;
  }

  /// `wgmma`, of two descriptors and the sums, is the only inline assembly.
  bool rewriteProduct(CallInst &call) {
    StringRef text = cast<InlineAsm>(call.getCalledOperand())->getAsmString();
    if (!text.starts_with("wgmma.mma_async"))
      return false;
    constexpr unsigned kSums = 4;
    auto arguments = to_vector_of<Value *>(call.args());
    Value *results = PoisonValue::get(call.getType());
    for (unsigned first = 0; first + 2 < arguments.size(); first += kSums) {
      SmallVector<Value *> operands{arguments[0], arguments[1]};
      append_range(operands, ArrayRef(arguments).slice(2 + first, kSums));
      simulate(text.contains("bf16") ? Simulated::ProductBF16 : Simulated::ProductF16,
               static_cast<int32_t>(first / kSums), operands);
      for (unsigned i : seq(kSums))
        results = builder.CreateInsertValue(
            results, load(operands.back()->getType(), offsetof(Thread, operands) + 4 * size_t{i}),
            first + i);
    }
    call.replaceAllUsesWith(results);
    call.eraseFromParent();
    return true;
  }

  int32_t firstNumberOf(StringRef attribute) const {
    int32_t number = 0;
    kernel.getFnAttribute(attribute).getValueAsString().consumeInteger(10, number);
    return number;
  }

  void simulate(Simulated instruction, int32_t variant, ArrayRef<Value *> operands) {
    size_t offset = offsetof(Thread, operands);
    for (Value *operand : operands) {
      builder.CreateAlignedStore(operand, field(offset), Align(4));
      offset += bytesOf(operand->getType());
    }
    builder.CreateCall(FunctionType::get(builder.getVoidTy(), {pointer, i32, i32, i32}, false),
                       execute,
                       {body->getArg(0), builder.getInt32(static_cast<int32_t>(instruction)),
                        builder.getInt32(variant), builder.getInt32(sites++)});
  }

  void exportAs(StringRef signature) {
    int32_t threads = firstNumberOf("nvvm.maxntid");
    Constant *description = ConstantStruct::getAnon(
        {body, builder.CreateGlobalString(signature, "", 0, &module), builder.getInt64(threads)});
    auto *exported = new GlobalVariable(module, description->getType(), /*isConstant=*/true,
                                        GlobalValue::ExternalLinkage, description);
    exported->takeName(&kernel);
    kernel.eraseFromParent();
  }

  Function &kernel;
  Module &module;
  IRBuilder<> builder;
  Type *pointer, *i32;
  Function *body;
  Value *sharedMemory = nullptr, *translate = nullptr, *execute = nullptr;
  int32_t sites = 0;
};

} // namespace

Error retargetToSimulator(Module &module) {
  // Pointers of every address space now have 64 bits.
  module.setDataLayout("");
  auto globals = map_to_vector(module.globals(), [](Constant &global) { return &global; });
  convertUsersOfConstantsToInstructions(globals);
  for (Function *function : to_vector(make_pointer_range(module)))
    if (!function->isDeclaration())
      if (Error error = Retargeting(*function).run())
        return error;
  for (Constant *global : globals) {
    global->removeDeadConstantUsers();
    cast<GlobalVariable>(global)->eraseFromParent();
  }
  return Error::success();
}

} // namespace kiln
