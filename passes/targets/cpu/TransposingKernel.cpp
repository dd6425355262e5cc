// A kernel that reads along one dimension and writes along the later ones, as between an image's
// planes and its pixels. It computes a square of vectors, and turns that in registers.

#include "passes/targets/cpu/KernelKinds.h"
#include "passes/targets/cpu/Shuffles.h"

using namespace mlir;

namespace kiln::cpu {

Candidates transposingSchedules(const Kernel &kernel, TargetAttr target) {
  // Dearer than plain vectors, and cheaper than one gather.
  constexpr double kPrice = 3;
  // Its arithmetic is written out for each vector of the square.
  constexpr int64_t kMostOps = 16;
  auto ops = exec::KernelOp(kernel.op).getOps();
  if (kernel.results.size() != 1 || kernel.isTied() || llvm::range_size(ops) > kMostOps ||
      llvm::none_of(ops, llvm::IsaPred<PermuteOp>))
    return {};
  Shape shape = kernel.shape();
  Candidates candidates;
  for (int64_t dim : llvm::seq<int64_t>(shape.size())) {
    int64_t lanes = std::min(lanesFor(shape[dim], target),
                             lanesFor(product(ArrayRef(shape).drop_front(dim + 1)), target));
    // Bytes are shuffled 16 at a time.
    constexpr int64_t kBytes = 16;
    if (isByte(dtypeOf(kernel.results[0].value)) &&
        min(shape[dim], product(ArrayRef(shape).drop_front(dim + 1))).estimate() >= kBytes)
      lanes = kBytes;
    if (lanes > 1)
      candidates.push_back({TransposeAttr::get(target.getContext(), dim, lanes), [=, &kernel] {
                              Index index = symbolicIndex("#", shape);
                              return countGathers(kernel.computed(), index, index[dim], lanes) == 0
                                         ? kPrice
                                         : INFINITY;
                            }});
  }
  return candidates;
}

void emitTransposing(Task &task) {
  Emitter &emitter = task.emitter;
  auto schedule = task.kernel.scheduleAs<TransposeAttr>();
  int64_t dim = schedule.getDim(), width = schedule.getLanes();
  Value result = task.kernel.results[0].value;
  Shape shape = shapeOf(result), outer(ArrayRef(shape).take_front(dim)),
        inner(ArrayRef(shape).drop_front(dim + 1));
  Size length = product(inner);

  // `line` is along `dim`, and `place` among the later dimensions as one.
  auto emitSquare = [&](const Index &at, const Size &line, const Lanes &lines, const Size &place,
                        const Lanes &places) {
    ElementEmitter elements(task, lines);
    auto square = llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
      Size own =
          emitter.name(places.mask ? min(places.start + i, length - 1) : places.start + i, length);
      Value vector = elements.at(result, appended(appended(at, line), delinearize(own, inner)));
      return emitter.splat(task.arithmetic.toMemory(vector, dtypeOf(result)), width);
    });
    for (auto [i, vector] : llvm::enumerate(transpose(emitter, square))) {
      Size row = lines.start + i;
      emitter.when(lines.mask ? less(row, shape[dim]) : 1, [&, vector = vector] {
        emitter.store(vector, task.results[0],
                      (linearize(at, outer) * shape[dim] + row) * length + place, places);
      });
    }
  };
  constexpr int64_t kSide = 64;
  auto spanOf = [&](const Size &extent, const Size &block) {
    return Emitter::Span(extent, block * kSide, min(extent - block * kSide, kSide));
  };
  Shape grid = appended(outer, {ceilDiv(length, kSide), ceilDiv(shape[dim], kSide)});
  task.forEach(grid, min(length, kSide) * min(shape[dim], kSide), [&](const Index &block) {
    emitter.vectorLoop(spanOf(shape[dim], block.back()), width, [&](auto &&line, auto &&lines) {
      emitter.vectorLoop(spanOf(length, block.end()[-2]), width, [&](auto &&place, auto &&places) {
        emitSquare(leading(block, 2), line, lines, place, places);
      });
    });
  });
}

} // namespace kiln::cpu
