// What the core ops cost, and how they can fail. Elements.cpp has what they compute.

#include "dialects/kiln/Ops.h"

#include "dialects/kiln/Interfaces.cpp.inc"

using namespace mlir;

namespace kiln {

constexpr StringLiteral kBadIndex = "index {0} is out of range for a dimension of size {1}";

Size contractionFlops(Operation *op) {
  auto tensorOp = dyn_cast<TensorOpInterface>(op);
  return tensorOp ? tensorOp.flops() : 0;
}

std::string faultMessage(Operation *op) {
  auto tensorOp = dyn_cast<TensorOpInterface>(op);
  return tensorOp ? tensorOp.faultMessage() : "";
}

Type ParamOp::storedType() { return getData().getShapedType(); }
Type RetiredWeightOp::storedType() { return getType(); }

StringRef MapOp::kernelName() { return stringifyEnum(getFunction()); }

std::string MapOp::faultMessage() {
  bool divides = getFunction() == Function::Div || getFunction() == Function::Rem;
  return divides && isInteger(dtypeOf(getType())) ? "integer division by zero" : "";
}

std::string CastOp::faultMessage() {
  return getChecked() ? ("a value does not fit in " + nameOf(dtypeOf(getType()))).str() : "";
}

bool BroadcastOp::rereads(OpOperand &) { return true; }
bool WindowOp::rereads(OpOperand &) { return true; }

bool GatherOp::rereads(OpOperand &operand) {
  return &operand == &getSourceMutable() &&
         product(shapeOf(getType())).estimate() > product(shapeOf(getSource())).estimate();
}

bool GatherOp::seldomReads(OpOperand &operand) { return &operand == &getSourceMutable(); }
std::string GatherOp::faultMessage() { return kBadIndex.str(); }
std::string ScatterOp::faultMessage() { return kBadIndex.str(); }

Size MatmulOp::flops() { return 2 * product(shapeOf(getType())) * shapeOf(getLhs()).back(); }

Size ConvOp::flops() {
  return 2 * product(shapeOf(getType())) * product(ArrayRef(shapeOf(getFilter())).drop_front());
}

Size AttentionOp::flops() {
  return 2 * (product(shapeOf(getType())) + product(shapeOf(getQuery()))) *
         shapeOf(getKey()).end()[-2];
}

} // namespace kiln
