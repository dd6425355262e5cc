#include "passes/targets/cpu/Microkernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kiln::cpu {

bool Product::takes(DType lhs, DType rhs, DType result) const {
  auto loaded = [&](DType dtype) { return group == 1 ? widened(dtype) : dtype; };
  bool widensBytes = rhs == DType::I8 && right == DType::F32;
  return loaded(lhs) == left && (loaded(rhs) == right || widensBytes) && result == sums;
}

Value Product::portableStep(Arithmetic &arithmetic, Emitter &emitter, Value lhs, Value rhs,
                            Value before) const {
  Number total = arithmetic.number(before);
  // Last first, which is the order in which x86 rounds.
  for (int64_t member : llvm::reverse(llvm::seq(group))) {
    auto factor = [&](Value groups, DType dtype) {
      Value stored = emitter.shuffle(groups, groups, Emitter::widthOf(before),
                                     [&](int64_t lane) { return lane * group + member; });
      return arithmetic.number(
          arithmetic.convert(arithmetic.fromMemory(stored, dtype), dtype, sums));
    };
    total = factor(lhs, left).mulAdd(factor(rhs, right), total);
  }
  return total;
}

std::string Microkernel::name() const {
  StringRef right = product.right == product.left ? "" : nameOf(product.right);
  std::string tile = llvm::formatv("{0}{1}_{2}x{3}", nameOf(product.left), right, rows, columns);
  return depth == 1 ? tile : tile + "x" + std::to_string(depth);
}

} // namespace kiln::cpu
