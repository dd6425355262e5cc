#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Tiles.h"

using namespace mlir;

namespace kiln::cpu {

Candidates attentionSchedules(const Kernel &kernel, TargetAttr target) {
  // Enough queries to repay packing the keys and values, and few enough for more threads.
  constexpr int64_t kMostTiles = 64, kManyTiles = 32, kFewTiles = 2;
  auto op = kernel.anchorAs<AttentionOp>();
  Size queries = shapeOf(op).end()[-2], features = shapeOf(op).back();
  Size length = shapeOf(op.getKey()).end()[-2], depth = shapeOf(op.getKey()).back();
  int64_t ofAllHeads = product(leading(shapeOf(op))).estimate(1);
  // The kernel packs its own panels, in whole vectors of columns, and with a group to a lane.
  DType operands = dtypeOf(op.getKey());
  auto usable = llvm::filter_to_vector(
      microkernelsFor(operands, operands, dtypeOf(op), target), [&](auto *each) {
        return each->sumsPerVector() == target.lanes(dtypeOf(op)) &&
               each->product.group * byteWidth(each->product.left) == byteWidth(dtypeOf(op)) &&
               mod(depth, each->stride()) == 0;
      });
  Candidates candidates;
  for (const Microkernel *keys : usable)
    for (const Microkernel *values : usable) {
      if (keys->product.group != values->product.group)
        continue;
      double cycles = cyclesPerRow(*keys, length, depth) + cyclesPerRow(*values, features, length);
      // The taller tile is cut down to the other's height, and then loads more for its work.
      if (keys->rows != values->rows)
        cycles *= 1.03;
      auto add = [&](int64_t tiles, double factor) {
        candidates.push_back(
            {AttentionAttr::get(target.getContext(), keys->name(), values->name(), tiles),
             priceOf(factor * cycles)});
      };
      int64_t height = std::min(keys->rows, values->rows);
      add(kManyTiles, 1);
      if (lessOrEqual(2 * kMostTiles * height, queries) == 1)
        add(kMostTiles, ofAllHeads >= kMostTiles * height * kWantedTasks ? 0.97 : 1.1);
      if (less(kFewTiles * height, queries) != 0)
        add(kFewTiles, 1.25);
    }
  return candidates;
}

} // namespace kiln::cpu
