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

/// The concatenation with the most pieces, of those that the kernel asks only for the element that
/// it is storing. Null if none has enough to gain by it.
ConcatOp outermostConcat(const Kernel &kernel) {
  constexpr size_t kFewestPieces = 3;
  DenseSet<Operation *> inStep;
  ConcatOp best;
  for (Operation &op : llvm::reverse(exec::KernelOp(kernel.op).front().without_terminator())) {
    bool isInStep = llvm::all_of(op.getUses(), [&](OpOperand &use) {
      return inStep.contains(use.getOwner()) ||
             (llvm::is_contained(kernel.computed(), use.get()) &&
              isa<exec::ReturnOp, PermuteOp>(use.getOwner()) && use.get().hasOneUse());
    });
    if (isInStep && op.hasTrait<trait::Elementwise>())
      inStep.insert(&op);
    if (auto concat = dyn_cast<ConcatOp>(op);
        isInStep && concat &&
        op.getNumOperands() >= (best ? best->getNumOperands() : kFewestPieces))
      best = concat;
  }
  return best;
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
  // Rows that are too short for vectors are better merged.
  if (int64_t lanes = outermostConcat(kernel) ? lanesFor(shape.back(), target) : 1; lanes > 1)
    candidates.push_back({PiecesAttr::get(target.getContext(), lanes), priceOf(0)});
  // Finding each element's index alone is the last resort.
  candidates.push_back({LoopsAttr::get(target.getContext(), 0, 1), priceOf(INFINITY)});
  if (int64_t lanes = canInterleave(kernel) ? lanesFor(shape.end()[-2], target) : 1; lanes > 1)
    candidates.push_back({InterleaveAttr::get(target.getContext(), lanes),
                          [=, &kernel] { return priceOfInterleaving(kernel, lanes); }});
  llvm::append_range(candidates, transposingSchedules(kernel, target));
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

/// Stores the elements that lie in one piece, which starts at `start` along the concatenation.
void storePiece(Task &task, ConcatOp concat, Value piece, const Size &start, const Index &row,
                const Size &chunk, int64_t width) {
  Size length = shapeOf(piece).back(), first = chunk * kTaskWork;
  Emitter::Span span(length, first, max(min(length - first, kTaskWork), 0));
  task.emitter.vectorLoop(span, width, [&](const Size &i, const Lanes &lanes) {
    Index inPiece = appended(row, i), index = inPiece;
    index[concat.getDim()] += start;
    ElementEmitter elements(task, lanes);
    elements.give(concat, elements.at(piece, inPiece));
    elements.storeResults(index);
  });
}

void emitPieces(Task &task, int64_t width) {
  ConcatOp concat = outermostConcat(task.kernel);
  Shape shape = task.kernel.shape(), starts{0};
  size_t dim = concat.getDim();
  Size longest = 0;
  for (Value piece : concat.getInputs()) {
    starts.push_back(starts.back() + shapeOf(piece)[dim]);
    longest = max(longest, shapeOf(piece).back());
  }
  Size chunks = task.band ? 1 : ceilDiv(longest, kTaskWork);
  task.forEach(appended(leading(shape), chunks), ceilDiv(shape.back(), max(chunks, 1)),
               [&](const Index &at) {
                 // A row has all the pieces, or else lies in one, which a binary search finds.
                 std::function<void(size_t, size_t)> visit = [&](size_t first, size_t end) {
                   bool isAlongRow = dim + 1 == shape.size();
                   if (size_t middle = (first + end) / 2; middle > first) {
                     Size isBefore = less(at[dim], starts[middle]);
                     task.emitter.when(isAlongRow ? 1 : isBefore, [&] { visit(first, middle); });
                     task.emitter.when(isAlongRow ? 1 : negate(isBefore),
                                       [&] { visit(middle, end); });
                     return;
                   }
                   Value piece = concat.getInputs()[first];
                   Index row = leading(at);
                   if (!isAlongRow)
                     row[dim] = task.emitter.name(row[dim] - starts[first], shapeOf(piece)[dim]);
                   storePiece(task, concat, piece, starts[first], row, at.back(), width);
                 };
                 visit(0, concat.getInputs().size());
               });
}

void emit(Task &task) {
  if (auto pieces = dyn_cast<PiecesAttr>(task.kernel.scheduleAs<Attribute>()))
    return emitPieces(task, pieces.getLanes());
  if (auto interleave = dyn_cast<InterleaveAttr>(task.kernel.scheduleAs<Attribute>()))
    return emitInterleaved(task, interleave.getLanes());
  if (isa<TransposeAttr>(task.kernel.scheduleAs<Attribute>()))
    return emitTransposing(task);
  auto schedule = task.kernel.scheduleAs<LoopsAttr>();
  Shape shape = task.kernel.shape();
  Shape inner(ArrayRef(shape).take_back(task.band ? 1 : schedule.getMerged()));
  forEachVector(task, leading(shape, inner.size()), product(inner), schedule.getLanes(),
                [&](const Index &row, const Size &i, const Lanes &lanes) {
                  ElementEmitter(task, lanes).storeResults(appended(row, delinearize(i, inner)));
                });
}

} // namespace

const KernelKind kLoops{listSchedules, emit};

} // namespace kiln::cpu
