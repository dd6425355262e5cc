#include "passes/kernels/Kernel.h"

#include "passes/graph/Flops.h"
#include "passes/kernels/Indexing.h"

using namespace mlir;

namespace kiln {

Kernel::Kernel(func::FuncOp function)
    : function(function), value(function.front().getTerminator()->getOperand(0)),
      layout(llvm::to_vector(llvm::seq(rankOf(value)))) {
  for (Operation &op : function.front())
    if (op.hasTrait<trait::Anchor>())
      anchor = &op;
  auto permute = value.getDefiningOp<PermuteOp>();
  if (anchor && permute) {
    layout.assign(permute.getOrder());
    value = permute.getInput();
  }
}

Size Kernel::offsetOf(ArrayRef<Size> index) const {
  auto inLayout = [&](ArrayRef<Size> sizes) {
    return llvm::map_to_vector(layout, [&](int64_t dim) { return sizes[dim]; });
  };
  return linearize(inLayout(index), inLayout(shapeOf(value)));
}

int64_t Kernel::faultCode(Operation *op) const {
  return 1 + std::count_if(op->getBlock()->begin(), op->getIterator(),
                           [](Operation &earlier) { return !faultMessage(&earlier).empty(); });
}

Size Kernel::flops() const { return anchor ? contractionFlops(anchor) : 0; }

Size Kernel::bytes() const {
  Size total = bytesOf(value.getType());
  for (Value argument : func::FuncOp(function).getArguments()) {
    if (llvm::all_of(argument.getUses(), isWinogradSource))
      continue;
    // A gather or a slice reads only a part.
    Size elements = product(shapeOf(argument));
    for (Value part = argument; part.hasOneUse();) {
      Operation *user = *part.user_begin();
      if (!user->hasTrait<trait::View>() && !isa<GatherOp>(user))
        break;
      part = user->getResult(0);
      elements = min(elements, product(shapeOf(part)));
    }
    total += elements * byteWidth(dtypeOf(argument));
  }
  return total;
}

bool isWinogradSource(OpOperand &operand) {
  return isa<FromWinogradOp>(operand.getOwner()) && operand.getOperandNumber() > 0;
}

std::string faultMessage(Operation *op) {
  if (isa<GatherOp, ScatterOp>(op))
    return "index {0} is out of range for a dimension of size {1}";
  if (auto cast = dyn_cast<CastOp>(op); cast && cast.getChecked())
    return ("a value does not fit in " + nameOf(dtypeOf(cast))).str();
  auto map = dyn_cast<MapOp>(op);
  bool divides = map && (map.getFunction() == Function::Div || map.getFunction() == Function::Rem);
  return divides && isInteger(dtypeOf(map)) ? "integer division by zero" : "";
}

} // namespace kiln
