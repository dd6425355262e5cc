#include "passes/targets/cpu/Microkernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace kiln::cpu {

bool Product::takes(DType lhs, DType rhs, DType result) const {
  auto loaded = [&](DType dtype) { return isNarrow() ? dtype : widened(dtype); };
  bool widensBytes = rhs == DType::I8 && right == DType::F32;
  return loaded(lhs) == left && (loaded(rhs) == right || widensBytes) && result == sums;
}

Value Product::portableStep(Arithmetic &arithmetic, Emitter &emitter, Value lhs, Value rhs,
                            Value before) const {
  Number total = arithmetic.number(before);
  int64_t lanes = Emitter::widthOf(before), columns = lanes / rows;
  // Last first, which is the order in which x86 rounds.
  for (int64_t member : llvm::reverse(llvm::seq(group))) {
    auto factor = [&](Value groups, DType dtype, function_ref<int64_t(int64_t)> groupOf) {
      Value stored = emitter.shuffle(groups, groups, lanes,
                                     [&](int64_t lane) { return groupOf(lane) * group + member; });
      return arithmetic.number(
          arithmetic.convert(arithmetic.fromMemory(stored, dtype), dtype, sums));
    };
    total = factor(lhs, left, [&](int64_t lane) {
              return rows == 1 ? lane : lane / columns;
            }).mulAdd(factor(rhs, right, [&](int64_t lane) { return lane % columns; }), total);
  }
  return total;
}

std::string Microkernel::name() const {
  bool namesBoth = product.isNarrow() && !isFloat(product.sums);
  StringRef right = namesBoth ? nameOf(product.right) : "";
  std::string tile = llvm::formatv("{0}{1}_{2}x{3}", nameOf(product.left), right, rows, columns);
  if (product.rows > 1)
    return tile + "_squares";
  return depth == 1 ? tile : tile + "x" + std::to_string(depth);
}

} // namespace kiln::cpu
