// The host and the accelerator take turns, and each op runs in the first turn that it can. So a
// region is split only where a path leaves it through the host, and comes back.

#include "passes/offload/Regions.h"

#include "dialects/kiln/Ops.h"

#include <numeric>

using namespace mlir;

namespace kiln {
namespace {

/// The host has the even turns, and the accelerator the odd ones.
struct Turns {
  /// The one in which the op itself runs.
  int own = 0;
  /// The first in which the accelerator could use its results. Only for a copy is that earlier.
  int ready = 0;
};

/// Whether later ops may rely on `op` without using a result: it defines sizes, or checks them.
bool guards(Operation *op) { return isa<CheckOp, BindOp, IfOp, WhileOp, ReadStateOp>(op); }

DenseMap<Operation *, Turns> assignTurns(Block &block, const Placements &placements) {
  DenseMap<Operation *, Turns> turns;
  Operation *lastGuard = nullptr, *lastWrite = nullptr;
  for (Operation &op : block.without_terminator()) {
    Turns latest;
    auto follow = [&](Operation *earlier) {
      Turns other = turns.lookup(earlier);
      latest = {std::max(latest.own, other.own), std::max(latest.ready, other.ready)};
    };
    op.walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        follow(operand.getDefiningOp());
    });
    follow(lastGuard);
    // The last write of a state is the one that counts.
    if (isa<WriteStateOp>(op) || op.getNumRegions() > 0)
      follow(std::exchange(lastWrite, &op));
    if (guards(&op))
      lastGuard = &op;

    int onHost = latest.own + latest.own % 2, onAccelerator = latest.ready | 1;
    Placement placement = placements.lookup(&op);
    if (placement == Placement::Taken)
      turns[&op] = {onAccelerator, onAccelerator};
    else
      turns[&op] = {onHost, placement == Placement::Copied ? latest.ready : onHost};
  }
  return turns;
}

} // namespace

SmallVector<SmallVector<Operation *>> formRegions(Block &block, const Placements &placements) {
  DenseMap<Operation *, Turns> turns = assignTurns(block, placements);
  auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  SmallVector<SmallVector<Operation *>> regions;
  // A region runs where its last op stood, and an op of the host's moves only if it must wait.
  SmallVector<size_t> ends;
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (placements.lookup(op) != Placement::Taken)
      continue;
    size_t number = turns[op].own / 2;
    regions.resize(std::max(regions.size(), number + 1));
    ends.resize(regions.size());
    regions[number].push_back(op);
    ends[number] = position;
  }
  std::inclusive_scan(ends.begin(), ends.end(), ends.begin(),
                      [](size_t a, size_t b) { return std::max(a, b); });

  SmallVector<std::tuple<size_t, int, size_t>> order;
  for (auto [position, op] : llvm::enumerate(ops)) {
    int turn = turns[op].own;
    order.emplace_back(turn == 0 ? position : std::max(position, ends[(turn - 1) / 2]), turn,
                       position);
  }
  llvm::sort(order);
  for (auto [place, turn, position] : order)
    ops[position]->moveBefore(block.getTerminator());
  return regions;
}

} // namespace kiln
