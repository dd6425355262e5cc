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

Attribute Site::describe(Builder &builder, size_t workAt) const {
  auto fixed = [&](const Size &size) {
    return builder.getI64IntegerAttr(size.constant().value_or(0));
  };
  return builder.getDictionaryAttr({{"kernel", builder.getStringAttr(llvm::join(kernels, "+"))},
                                    {"module", builder.getStringAttr(module)},
                                    {"flops", fixed(flops)},
                                    {"bytes", fixed(bytes)},
                                    {"work_at", fixed(static_cast<int64_t>(workAt))},
                                    {"faults", builder.getArrayAttr(faults)}});
}

} // namespace kiln
