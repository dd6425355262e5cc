// The toy accelerator's compile-time half. It takes convolutions, and the biases, residual sums and
// ReLUs that follow them.

#include "Toy.h"

#include "kiln/plugin.h"

using namespace mlir;

namespace {

bool isImage(Type type) {
  return kiln::shapeOf(type).size() == 4 && kiln::dtypeOf(type) == kiln::DType::F32;
}

/// Whether `op` is a convolution, or at most `steps` sums and maxima after one.
bool followsConvolution(Operation *op, int steps) {
  if (auto conv = dyn_cast_if_present<kiln::ConvOp>(op))
    return isImage(conv.getInput().getType()) && conv.getGroups() == 1 &&
           llvm::count(conv.getDilations(), 1) == 2;
  auto map = dyn_cast_if_present<kiln::MapOp>(op);
  return map && steps > 0 &&
         (map.getFunction() == kiln::Function::Add || map.getFunction() == kiln::Function::Max) &&
         llvm::any_of(map.getInputs(),
                      [&](Value x) { return followsConvolution(x.getDefiningOp(), steps - 1); });
}

bool takes(Operation *op) {
  // Kiln copies these into the regions that use them.
  if (isa<kiln::ConstantOp, kiln::BroadcastOp>(op))
    return isImage(op->getResult(0).getType()) &&
           llvm::all_of(op->getUsers(), llvm::IsaPred<kiln::MapOp>);
  return followsConvolution(op, /*steps=*/3);
}

std::optional<std::string> compile(func::FuncOp region) {
  std::vector<ToyInstruction> program;
  DenseMap<Value, int32_t> numbers;
  for (BlockArgument argument : region.getArguments())
    numbers[argument] = argument.getArgNumber();
  auto emit = [&](Value result, ToyInstruction instruction) {
    numbers[result] = region.getNumArguments() + program.size();
    program.push_back(instruction);
  };

  for (Operation &op : region.front().without_terminator()) {
    auto operand = [&](int index) { return numbers.lookup(op.getOperand(index)); };
    if (auto conv = dyn_cast<kiln::ConvOp>(op)) {
      ToyInstruction instruction{TOY_CONV, operand(0), operand(1)};
      llvm::copy(conv.getStrides(), instruction.stride);
      llvm::copy(conv.getPadding(), instruction.padding);
      emit(conv, instruction);
    } else if (auto map = dyn_cast<kiln::MapOp>(op)) {
      bool adds = map.getFunction() == kiln::Function::Add;
      emit(map, {adds ? TOY_ADD : TOY_MAX, operand(0), operand(1)});
    } else if (auto constant = dyn_cast<kiln::ConstantOp>(op)) {
      float value = cast<FloatAttr>(constant.getValue()).getValueAsDouble();
      emit(constant, {.opcode = TOY_CONSTANT, .constant = value});
    } else {
      // Sums and maxima broadcast by themselves.
      numbers[op.getResult(0)] = operand(0);
    }
  }
  for (auto [index, result] : llvm::enumerate(region.front().back().getOperands()))
    program.push_back({TOY_OUTPUT, numbers.lookup(result), static_cast<int32_t>(index)});
  return std::string(reinterpret_cast<const char *>(program.data()),
                     program.size() * sizeof(ToyInstruction));
}

} // namespace

KILN_PLUGIN() { kiln::addAccelerator({.symbol = "toy_run", .takes = takes, .compile = compile}); }
