#include "passes/targets/cuda/Dialect.h"

#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cuda/DirectReads.h"
#include "passes/targets/cuda/KernelKinds.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "passes/targets/cuda/Dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "passes/targets/cuda/Attributes.cpp.inc"

namespace kiln::cuda {
namespace {

struct Generation {
  int64_t capability, ptxVersion, multiprocessors;
  bool isExact = false;
  /// Code that is not exact may meet any later GPU, of which some have only this much.
  int64_t sharedKiB = 99;
};

constexpr Generation kGenerations[] = {{80, 81, 108},  {86, 81, 82},   {87, 81, 16},
                                       {89, 81, 128},  {90, 81, 132},  {90, 81, 132, true, 227},
                                       {100, 86, 148}, {103, 88, 148}, {120, 87, 170},
                                       {121, 88, 48}};

const Generation *generationOf(int64_t capability, bool isExact) {
  const auto *found = llvm::find_if(kGenerations, [&](const Generation &each) {
    return each.capability == capability && each.isExact == isExact;
  });
  return found == std::end(kGenerations) ? nullptr : found;
}

const Generation &generationOf(TargetAttr target) {
  return *generationOf(target.getCapability(), target.getExact());
}

std::string nameOf(int64_t capability, bool isExact) {
  return "sm_" + std::to_string(capability) + (isExact ? "a" : "");
}

std::string unknownArchitecture(const Twine &name) {
  auto names = llvm::map_range(
      kGenerations, [](const Generation &each) { return nameOf(each.capability, each.isExact); });
  return ("Kiln has no GPU architecture '" + name + "': choose one of " + llvm::join(names, ", "))
      .str();
}

} // namespace

void CudaDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "passes/targets/cuda/Attributes.cpp.inc"
      >();
}

llvm::Expected<TargetAttr> targetNamed(StringRef architecture, bool allowsTF32, StringRef host,
                                       bool isSimulated, MLIRContext *context) {
  context->loadDialect<CudaDialect>();
  // Also as people write it: `SM_90`, `sm90`, `90` or `9.0`.
  std::string typed = architecture.trim().lower();
  llvm::erase_if(typed, [](char c) { return c == '_' || c == '.'; });
  StringRef digits = typed;
  digits.consume_front("sm");
  bool isExact = digits.consume_back("a");
  int64_t capability = 0;
  if (digits.getAsInteger(10, capability) || !generationOf(capability, isExact))
    return llvm::createStringError(unknownArchitecture(architecture));
  llvm::Expected<cpu::TargetAttr> cpu = cpu::targetNamed(host, context);
  if (!cpu)
    return cpu.takeError();
  return TargetAttr::get(context, capability, allowsTF32, isSimulated,
                         isSimulated ? cpu::architectureOf(*cpu).requiring(*cpu, {})
                                     : cast<cpu::TargetAttr>(cpu->host()),
                         isExact);
}

LogicalResult TargetAttr::verify(function_ref<InFlightDiagnostic()> emitError, int64_t capability,
                                 bool, bool, cpu::TargetAttr, bool isExact) {
  if (generationOf(capability, isExact))
    return success();
  return emitError() << unknownArchitecture(nameOf(capability, isExact));
}

std::string TargetAttr::architecture() const { return nameOf(getCapability(), getExact()); }
int64_t TargetAttr::ptxVersion() const { return generationOf(*this).ptxVersion; }
int64_t TargetAttr::multiprocessors() const { return generationOf(*this).multiprocessors; }
int64_t TargetAttr::mostSharedBytes() const { return generationOf(*this).sharedKiB * 1024; }

exec::Target TargetAttr::host() const { return getCpu().host(); }

bool TargetAttr::sharesHostMemory() const { return false; }

bool TargetAttr::joins(const exec::Link &link) const {
  auto canFail = [](Operation &op) { return !faultMessage(&op).empty(); };
  return isa_and_present<exec::RowMatmulOp>(link.first.anchor) &&
         isa_and_present<SoftmaxOp, NormalizeOp>(link.next.anchor) &&
         llvm::none_of(exec::KernelOp(link.next.op).front(), canFail);
}

bool TargetAttr::stages(OpOperand &operand) const {
  if (operand.getOperandNumber() != 0)
    return false;
  if (auto matmul = dyn_cast<exec::RowMatmulOp>(operand.getOwner()))
    return isMatvec(matmul);
  constexpr int64_t kFewQueries = 4;
  auto attention = dyn_cast<AttentionOp>(operand.getOwner());
  return attention && lessOrEqual(shapeOf(attention).end()[-2], kFewQueries) == 1;
}

/// The operands of a product are copied to shared memory. An attention's bias is in none.
OpOperand *TargetAttr::useInMemory(OpOperand &operand) const {
  if (!isa<exec::RowMatmulOp, AttentionOp>(operand.getOwner()) || operand.getOperandNumber() >= 3 ||
      stages(operand))
    return nullptr;
  OpOperand &use = furthestContiguousUse(operand);
  auto nibbles = use.get().getDefiningOp<ExpandNibblesOp>();
  return nibbles ? &nibbles.getInputMutable() : &use;
}

exec::Candidates TargetAttr::schedules(const exec::Kernel &kernel) const {
  const KernelKind *kind = kindOf(kernel);
  return kind ? kind->schedules(kernel, *this) : exec::Candidates();
}

} // namespace kiln::cuda
