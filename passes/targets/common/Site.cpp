#include "passes/targets/common/Site.h"

#include "dialects/exec/Kernel.h"
#include "dialects/kiln/Diagnostics.h"

using namespace mlir;

namespace kiln {

Site::Site(ArrayRef<exec::DispatchOp> dispatches, SymbolTable &symbols) {
  for (exec::DispatchOp op : dispatches) {
    exec::Kernel kernel(symbols.lookup<exec::KernelOp>(op.getKernel()));
    kernels.push_back(op.getKernel());
    if (flops == 0)
      module = modulePathOf(op.getLoc());
    if (ArrayAttr own = op.getFaultsAttr())
      llvm::append_range(faults, own);
    flops += kernel.flops();
    bytes += kernel.bytes();
    // What one hands to the next is neither stored in memory nor loaded.
    if (op != dispatches.back())
      bytes = bytes - 2 * bytesOf(op.getType(0));
  }
}

Site::Site(exec::CallOp call)
    : kernels{call.getSymbol()}, module(modulePathOf(call.getLoc())), isExternal(true) {
  faults.push_back(StringAttr::get(call.getContext(), "the external kernel '" + call.getSymbol() +
                                                          "' failed with status {0}" +
                                                          describePlace(call.getLoc())));
  for (Type type : call.getInputs().getTypes())
    bytes += bytesOf(type);
  for (Type type : call.getResultTypes())
    bytes += bytesOf(type);
}

Attribute Site::describe(Builder &builder, size_t workAt) const {
  auto fixed = [&](const Size &size) {
    return builder.getI64IntegerAttr(size.constant().value_or(0));
  };
  NamedAttrList facts(
      ArrayRef<NamedAttribute>{{"kernel", builder.getStringAttr(llvm::join(kernels, "+"))},
                               {"module", builder.getStringAttr(module)},
                               {"flops", fixed(flops)},
                               {"bytes", fixed(bytes)},
                               {"work_at", fixed(static_cast<int64_t>(workAt))},
                               {"faults", builder.getArrayAttr(faults)}});
  if (isExternal)
    facts.set("external", builder.getUnitAttr());
  return builder.getDictionaryAttr(facts);
}

} // namespace kiln
