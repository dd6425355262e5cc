// Scatters. Updates can only meet if they agree along each dimension that the base shares with
// them, so tasks divide those. A task copies its part of the base, and applies its updates in
// order.

#include "dialects/kiln/Elements.h"
#include "dialects/kiln/Functions.h"
#include "passes/graph/Views.h"
#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

class Scatter {
public:
  explicit Scatter(Task &task)
      : task(task), emitter(task.emitter), op(task.kernel.anchorAs<ScatterOp>()), base(shapeOf(op)),
        updates(shapeOf(op.getUpdates())), dims(op.getDims()) {}

  void emit() {
    // Tasks share a row in pieces of whole cache lines.
    int64_t piece = std::clamp<int64_t>(base.empty() ? 0 : base.back().estimate() / 256, 1, 4) * 64;
    // For each dimension of the base: its parts, and the elements of one.
    Shape grid(base.size(), 1), share = base;
    for (auto [dim, source] : llvm::enumerate(dims))
      if (source >= 0 && llvm::count(dims, source) == 1) {
        share[dim] = dim + 1 == base.size() ? min(base[dim], piece) : 1;
        grid[dim] = ceilDiv(base[dim], dim + 1 == base.size() ? piece : 1);
      }
    Size copied = task.kernel.isTied() ? 0 : product(share);
    Size work = copied + 4 * floorDiv(product(updates), max(product(grid), 1));
    task.forEach(grid, work, [&](const Index &part) {
      Box ofBase{Index(base.size()), base}, ofUpdates{Index(updates.size()), updates};
      for (auto [dim, source] : llvm::enumerate(dims))
        if (grid[dim] != 1) {
          Size start = part[dim] * (dim + 1 == base.size() ? piece : 1);
          ofBase.narrow(dim, start, share[dim]);
          ofUpdates.narrow(source, start, share[dim]);
        }
      if (!task.kernel.isTied())
        visit(ofBase, base, task.lanes(), [&](const Index &index, const Lanes &lanes) {
          ElementEmitter elements(task, lanes);
          elements.storeResults(index, elements.at(op.getBase(), index));
        });
      visit(ofUpdates, updates, writesRuns() ? task.lanes() : 1,
            [&](const Index &index, const Lanes &lanes) { apply(index, lanes); });
    });
  }

private:
  struct Box {
    void narrow(size_t dim, const Size &start, const Size &most) {
      starts[dim] = start;
      counts[dim] = max(min(counts[dim] - start, most), 0);
    }

    Index starts;
    Shape counts;
  };

  /// Whether neighbouring updates go to neighbouring places.
  bool writesRuns() {
    int64_t last = std::ssize(updates) - 1;
    return !dims.empty() && last >= 0 && dims.back() == last && llvm::count(dims, last) == 1 &&
           llvm::none_of(op.getIndices(), [&](Value index) { return mayVaryAlong(index, last); });
  }

  /// In row-major order, with vectors along the last dimension.
  void visit(const Box &box, const Shape &shape, int64_t width,
             function_ref<void(const Index &, const Lanes &)> body, const Index &outer = {}) {
    size_t dim = outer.size();
    if (shape.empty())
      return body({}, {});
    if (dim + 1 == shape.size())
      return emitter.vectorLoop({shape[dim], box.starts[dim], box.counts[dim]}, width,
                                [&](auto &&i, auto &&lanes) { body(appended(outer, i), lanes); });
    emitter.loop(box.counts[dim], [&](const Size &i) {
      visit(box, shape, width, body,
            appended(outer, emitter.name(box.starts[dim] + i, shape[dim])));
    });
  }

  void apply(const Index &index, const Lanes &lanes) {
    if (lanes.width == 1)
      return ElementEmitter(task).applyUpdate(op, index);
    DType dtype = dtypeOf(op);
    Value update = ElementEmitter(task, lanes).at(op.getUpdates(), index);
    ElementEmitter once(task);
    Place place = placeOf(once, op, appended(leading(index), Size(0)));
    emitter.when(place.isInRange, [&] {
      Size offset = linearize(appended(leading(place.index), index.back()), base);
      if (std::optional<Combiner> combiner = op.getCombiner())
        update = task.arithmetic.apply(
            functionOf(*combiner), dtype,
            {task.arithmetic.load(dtype, task.results[0], offset, lanes), update});
      task.arithmetic.store(dtype, update, task.results[0], offset, lanes);
    });
  }

  Task &task;
  Emitter &emitter;
  ScatterOp op;
  Shape base, updates;
  ArrayRef<int64_t> dims;
};

} // namespace

const KernelKind kScatter{lastDimensionSchedules, [](Task &task) { Scatter(task).emit(); }};

} // namespace kiln::cpu
