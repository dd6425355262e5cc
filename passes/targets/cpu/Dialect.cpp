#include "passes/targets/cpu/Dialect.h"

#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/Bands.h"
#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Tiles.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "passes/targets/cpu/Dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "passes/targets/cpu/Attributes.cpp.inc"
#define GET_OP_CLASSES
#include "passes/targets/cpu/Ops.cpp.inc"

namespace kiln::cpu {

void CpuDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "passes/targets/cpu/Attributes.cpp.inc"
      >();
  addOperations<ToWinogradOp, FromWinogradOp, AttendInPartsOp, JoinPartsOp, SelectOp>();
}

LogicalResult TargetAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef architecture, StringRef, StringRef, ArrayAttr features,
                                 int64_t vectorBytes, int64_t vectorRegisters, int64_t cacheBytes,
                                 StringAttr emulatedOn, ArrayAttr peers) {
  const Architecture *known = findArchitecture(architecture);
  if (!known)
    return emitError() << "unknown architecture '" << architecture << "'";
  for (Attribute feature : features)
    if (auto name = dyn_cast<StringAttr>(feature); !name || !known->usesFeature(name))
      return emitError() << "Kiln uses no feature " << feature << " of " << architecture;
  if (!llvm::is_contained({16, 32, 64}, vectorBytes) || vectorRegisters < 8 || cacheBytes < 4096 ||
      cacheBytes > INT32_MAX)
    return emitError() << "a CPU needs vectors of 16, 32 or 64 bytes, 8 or more of them, and a "
                          "cache of 4 KiB to 2 GiB";
  if (emulatedOn && !findCpu(emulatedOn, emulatedOn.getContext()))
    return emitError() << "cannot emulate on the unknown CPU " << emulatedOn;
  auto isPeer = [&](Attribute each) {
    auto peer = dyn_cast<TargetAttr>(each);
    return peer && peer.getArchitecture() == architecture;
  };
  if (peers && (peers.empty() || !llvm::all_of(peers, isPeer)))
    return emitError() << "a CPU's peers must be CPUs of its architecture";
  return success();
}

bool TargetAttr::has(StringRef feature) const {
  return llvm::is_contained(getFeatures().getAsValueRange<StringAttr>(), feature);
}

int64_t TargetAttr::lanes(DType dtype) const {
  return getVectorBytes() / std::max<int64_t>(byteWidth(dtype), 4);
}

TargetAttr TargetAttr::runsOn() const {
  return getEmulatedOn() ? findCpu(getEmulatedOn(), getContext()) : *this;
}

TargetAttr TargetAttr::withFeatures(StringRef name, ArrayRef<StringRef> features) const {
  return get(getContext(), getArchitecture(), name, getTuning(),
             Builder(getContext()).getStrArrayAttr(features), getVectorBytes(),
             getVectorRegisters(), getCacheBytes(), getEmulatedOn(), getPeers());
}

TargetAttr TargetAttr::withPeers(ArrayAttr peers) const {
  return get(getContext(), getArchitecture(), getName(), getTuning(), getFeatures(),
             getVectorBytes(), getVectorRegisters(), getCacheBytes(), getEmulatedOn(), peers);
}

std::vector<TargetAttr> TargetAttr::sharersOfWeights() const {
  if (!getPeers())
    return {*this};
  auto peers = getPeers().getAsRange<TargetAttr>();
  return {peers.begin(), peers.end()};
}

exec::Target TargetAttr::host() const { return architectureOf(runsOn()).baseline(getContext()); }

OpOperand *TargetAttr::useInMemory(OpOperand &operand) const {
  // So the products are stored tile by tile, which lets them be made in bands.
  if (auto winograd = dyn_cast<FromWinogradOp>(operand.getOwner());
      winograd && &operand == &winograd.getInputMutable() &&
      fitsBesideBands(bytesOf(winograd.getFilter().getType()).estimate(), *this))
    return &operand;
  return isa<exec::RowMatmulOp>(operand.getOwner()) ? &matmulUseInMemory(operand) : nullptr;
}

bool TargetAttr::joins(const exec::Link &link) const { return runsInBands(link, *this); }

exec::Candidates TargetAttr::schedules(const exec::Kernel &kernel) const {
  const KernelKind *kind = kindOf(kernel);
  return kind ? kind->schedules(kernel, *this) : exec::Candidates();
}

exec::PackingAttr TargetAttr::packing(Attribute schedule) const {
  auto matmul = dyn_cast<MatmulAttr>(schedule);
  if (!matmul)
    return nullptr;
  return matmul.getPacking()
             ? matmul.getPacking()
             : ownPacking(microkernelNamed(matmul.getMicrokernel(), *this), getContext());
}

} // namespace kiln::cpu
