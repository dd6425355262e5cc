// Zeroes the small weights of one submodule, and compiles the result in this process:
// prune model.pt x:batch,8 head 0.1 model.kiln

#include "kiln/compiler.h"
#include "kiln/dialects.h"
#include "kiln/import.h"

#include <cmath>
#include <cstring>

static mlir::LogicalResult prune(kiln::ParamOp param, double least) {
  mlir::FailureOr<llvm::ArrayRef<char>> bytes = kiln::bytesOf(param);
  if (failed(bytes))
    return mlir::failure();
  std::vector<float> weights(bytes->size() / sizeof(float));
  std::memcpy(weights.data(), bytes->data(), bytes->size());
  std::ranges::replace_if(weights, [&](float weight) { return std::abs(weight) < least; }, 0.0F);
  return kiln::setBytes(param, {reinterpret_cast<const char *>(weights.data()), bytes->size()});
}

int main(int argc, char **argv) {
  double least = 0;
  if (argc != 6 || llvm::StringRef(argv[4]).getAsDouble(least)) {
    llvm::errs() << "usage: prune MODEL.pt NAME:SHAPE SUBMODULE LEAST OUTPUT.kiln\n";
    return 2;
  }
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module = kiln::importTorchScript(argv[1], {argv[2]}, context);
  if (!module)
    return 1;

  bool hasFailed = false;
  module->walk([&](mlir::Operation *op) {
    if (kiln::modulePathOf(op->getLoc()) != argv[3])
      return;
    for (mlir::Value operand : op->getOperands())
      if (kiln::ParamOp param = kiln::parameterOf(operand);
          param && kiln::dtypeOf(param.getData().getType()) == kiln::DType::F32)
        hasFailed |= failed(prune(param, least));
  });
  if (hasFailed)
    return 1;

  kiln::CompileResult result = kiln::compileModule(*module, argv[5]);
  llvm::errs() << result.messages;
  return result.succeeded ? 0 : 1;
}
