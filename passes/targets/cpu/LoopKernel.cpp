// Kernels of inlinable ops alone.

#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Treating the last dimensions as one lets short rows fill vectors, unless it takes gathers.
double price(const Kernel &kernel, size_t merged, int64_t lanes) {
  constexpr double kGatherTime = 4;
  Shape shape = kernel.shape();
  ArrayRef<Size> inner = ArrayRef(shape).take_back(merged);
  Size position = Size::index("#position", product(inner));
  Index index = appended(symbolicIndex("#", leading(shape, merged)), delinearize(position, inner));
  int64_t gathers = countGathers(kernel.computed(), index, position, std::max<int64_t>(lanes, 2));
  // Merging a dimension that needs a gather anyway only adds divisions.
  auto dims = static_cast<double>(merged);
  return gathers == 0 ? 1 / dims : kGatherTime * (static_cast<double>(gathers) + dims);
}

/// This is how an image's planes become pixels without gathers.
bool canInterleave(const Kernel &kernel) {
  constexpr int64_t kMostVectors = 4;
  Shape shape = kernel.shape();
  int64_t count = shape.size() < 2 ? 0 : shape.back().constant().value_or(0);
  return count > 1 && count <= kMostVectors && kernel.results.size() == 1 && !kernel.insertion();
}

double priceOfInterleaving(const Kernel &kernel, int64_t lanes) {
  Index index = symbolicIndex("#", kernel.shape());
  index.back() = 0;
  return countGathers(kernel.computed(), index, index.end()[-2], lanes) == 0 ? 2 : INFINITY;
}

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  Shape shape = kernel.shape();
  Candidates candidates;
  for (size_t merged = 1; merged <= shape.size(); ++merged) {
    if (shape.end()[-static_cast<int64_t>(merged)] == 1)
      continue;
    int64_t lanes = lanesFor(product(ArrayRef(shape).take_back(merged)), target);
    candidates.push_back({LoopsAttr::get(target.getContext(), merged, lanes),
                          [=, &kernel] { return price(kernel, merged, lanes); }});
  }
  // Finding each element's index alone is the last resort.
  candidates.push_back({LoopsAttr::get(target.getContext(), 0, 1), priceOf(INFINITY)});
  if (int64_t lanes = canInterleave(kernel) ? lanesFor(shape.end()[-2], target) : 1; lanes > 1)
    candidates.push_back({InterleaveAttr::get(target.getContext(), lanes),
                          [=, &kernel] { return priceOfInterleaving(kernel, lanes); }});
  return candidates;
}

/// Shares out the `length` elements of each of `rows`, in vectors.
void forEachVector(Task &task, const Shape &rows, const Size &length, int64_t width,
                   function_ref<void(const Index &, const Size &, const Lanes &)> body) {
  Shape grid = appended(rows, ceilDiv(length, kTaskWork));
  task.forEach(grid, min(length, kTaskWork), [&](const Index &piece) {
    Size start = piece.back() * kTaskWork;
    Emitter::Span span(length, start, min(length - start, kTaskWork));
    task.emitter.vectorLoop(span, width, std::bind_front(body, leading(piece)));
  });
}

void emitInterleaved(Task &task, int64_t width) {
  Emitter &emitter = task.emitter;
  Value result = task.kernel.results[0].value;
  Shape shape = shapeOf(result);
  int64_t count = shape.back().constantTerm();
  forEachVector(
      task, leading(shape, 2), shape.end()[-2], width, [&](auto &&row, auto &&i, auto &&lanes) {
        ElementEmitter elements(task, lanes);
        auto widened = [&](Value vector) {
          vector = emitter.splat(vector, width);
          return emitter.shuffle(vector, vector, width * count,
                                 [&](int64_t lane) { return lane / count; });
        };
        Value all;
        for (int64_t last = 0; last < count; ++last) {
          Value own = widened(task.arithmetic.toMemory(
              elements.at(result, appended(row, {i, last})), dtypeOf(result)));
          all = !all ? own : emitter.shuffle(all, own, width * count, [&](int64_t lane) {
            return lane % count == last ? width * count + lane : lane;
          });
        }
        Run run = runFrom(linearize(appended(row, {lanes.start, 0}), shape), width * count);
        run.lanes.mask = lanes.mask ? widened(lanes.mask) : nullptr;
        emitter.store(all, task.results[0], run.position, run.lanes);
      });
}

void emit(Task &task) {
  if (auto interleave = dyn_cast<InterleaveAttr>(task.kernel.scheduleAs<Attribute>()))
    return emitInterleaved(task, interleave.getLanes());
  auto schedule = task.kernel.scheduleAs<LoopsAttr>();
  Shape shape = task.kernel.shape();
  Shape inner(ArrayRef(shape).take_back(schedule.getMerged()));
  forEachVector(task, leading(shape, inner.size()), product(inner), schedule.getLanes(),
                [&](const Index &row, const Size &i, const Lanes &lanes) {
                  ElementEmitter(task, lanes).storeResults(appended(row, delinearize(i, inner)));
                });
}

} // namespace

const KernelKind kLoops{listSchedules, emit};

} // namespace kiln::cpu
