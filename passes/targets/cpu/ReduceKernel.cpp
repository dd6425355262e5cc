// Reductions, which include pooling and depthwise convolution.

#include "dialects/kiln/Functions.h"
#include "passes/graph/Views.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/cpu/KernelKinds.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Windows up to this size are written out without loops.
constexpr int64_t kLargestUnrolledWindow = 25;
constexpr int64_t kWidestSlidingWindow = 11;
constexpr int64_t kVectorsPerLookup = 4;

Size termsOf(ReduceOp op) {
  Shape input = shapeOf(op.getInput());
  return product(llvm::map_to_vector(op.getDims(), [&](int64_t dim) { return input[dim]; }));
}

/// The last dimension before `end` whose size is not 1, of those that are reduced or are not.
std::optional<int64_t> lastWideDim(ReduceOp op, int64_t end, bool isReduced) {
  Shape input = shapeOf(op.getInput());
  for (int64_t dim : llvm::reverse(llvm::seq(end)))
    if (input[dim] != 1 && llvm::is_contained(op.getDims(), dim) == isReduced)
      return dim;
  return std::nullopt;
}

/// A rough time per element when vectors run along `dim`.
double timeAlong(ReduceOp op, int64_t dim, int64_t lanes) {
  Shape input = shapeOf(op.getInput());
  Index index = symbolicIndex("#", input);
  int64_t extent = std::max<int64_t>(input[dim].estimate(), 1);
  int64_t gathers = countGathers(op.getInput(), index, index[dim], std::max<int64_t>(lanes, 2));
  return static_cast<double>(llvm::divideCeil(extent, lanes)) / static_cast<double>(extent) +
         static_cast<double>(gathers);
}

/// With less overlap, strips save few loads, and read memory in a worse order.
bool windowsOverlap(ReduceOp op) {
  return llvm::any_of(op->getBlock()->getOps<WindowOp>(), [](WindowOp window) {
    return less(window.getStride() + 1, shapeOf(window).back()) == 1;
  });
}

/// Whether each term looks up a long row along `dim`. Several vectors can then share the lookup.
bool looksUpRows(ReduceOp op, int64_t dim) {
  constexpr int64_t kShortestRow = 64;
  return dim == rankOf(op) - 1 && shapeOf(op)[dim].estimate() >= kShortestRow &&
         llvm::any_of(op->getBlock()->getOps<GatherOp>(), [&](GatherOp gather) {
           return shapeOf(gather) == shapeOf(op.getInput()) && gather.getDims().back() == dim;
         });
}

/// The length of strips of results beside vectors along `dim`, or 0 if there can be none.
int64_t stripLength(ReduceOp op, int64_t dim, TargetAttr target) {
  std::optional<int64_t> sliding = lastWideDim(op, dim, /*isReduced=*/false);
  if (!sliding || termsOf(op).constant().value_or(0) == 0 ||
      shapeOf(op.getInput())[op.getDims().back()].constantTerm() > kWidestSlidingWindow)
    return 0;
  // Half of the registers hold sums, and half hold inputs.
  int64_t length = std::min<int64_t>(target.getVectorRegisters() / 2 - 1, 8);
  Size extent = shapeOf(op)[*sliding];
  return extent.isConstant() ? ceilDiv(extent, ceilDiv(extent, length)).constantTerm() : length;
}

Candidates listSchedules(const Kernel &kernel, TargetAttr target) {
  auto op = kernel.anchorAs<ReduceOp>();
  int64_t terms = termsOf(op).constant().value_or(0);
  bool canUnroll = terms > 0 && terms <= kLargestUnrolledWindow;
  Candidates candidates;
  auto add = [&](int64_t dim, int64_t lanes, int64_t strip, bool unrolled, Price time,
                 double gain) {
    candidates.push_back({ReduceAttr::get(target.getContext(), dim, lanes, strip, unrolled),
                          [=] { return time() * gain; }});
  };
  for (bool isReduced : {true, false}) {
    std::optional<int64_t> dim = lastWideDim(op, rankOf(op), isReduced);
    if (!dim)
      continue;
    int64_t lanes = lanesFor(shapeOf(op.getInput())[*dim], target);
    Price time = shared([=] { return timeAlong(op, *dim, lanes); });
    add(*dim, lanes, 0, canUnroll, time, 1);
    add(*dim, lanes, 0, false, time, 1.2);
    if (int64_t strip = isReduced ? 0 : stripLength(op, *dim, target))
      add(*dim, lanes, strip, false, time, windowsOverlap(op) ? 0.9 : 1.1);
    if (!isReduced && lanes > 1 && !kernel.isTied() && looksUpRows(op, *dim))
      add(*dim, kVectorsPerLookup * lanes, 0, false, time, 0.8);
  }
  add(-1, 1, 0, canUnroll, priceOf(INFINITY), 1);
  return candidates;
}

class Reduction {
public:
  explicit Reduction(Task &task)
      : task(task), emitter(task.emitter), op(task.kernel.anchorAs<ReduceOp>()),
        schedule(task.kernel.scheduleAs<ReduceAttr>()), input(shapeOf(op.getInput())),
        result(shapeOf(op)), terms(termsOf(op)), width(schedule.getLanes()),
        sumType(accumulatorOf(op.getCombiner(), dtypeOf(op), terms)) {}

  void emit() {
    int64_t dim = schedule.getDim();
    if (schedule.getStrip() > 0)
      return emitStrips(*lastWideDim(op, dim, /*isReduced=*/false), dim);
    if (dim >= 0 && !llvm::is_contained(op.getDims(), dim))
      return width > task.target.lanes(DType::F32) ? emitWide(dim) : emitAcross(dim);
    task.forEach(result, terms, [&](const Index &index) {
      finish(index, dim >= 0 ? sumAlong(dim, index) : sumAll(index, {}), {});
    });
  }

private:
  /// Each lane makes its own result.
  void emitAcross(int64_t dim) {
    Size chunk = max(floorDiv(kTaskWork, max(terms, 1)), 1) * width;
    Shape grid = result;
    grid[dim] = ceilDiv(result[dim], chunk);
    task.forEach(grid, ceilDiv(min(chunk, result[dim]), 4) * terms, [&](Index index) {
      Size start = index[dim] * chunk;
      Emitter::Span span(result[dim], start, min(result[dim] - start, chunk));
      emitter.vectorLoop(span, width, [&](const Size &position, const Lanes &lanes) {
        index[dim] = position;
        finish(index, sumAll(index, lanes), lanes);
      });
    });
  }

  /// As `emitAcross`, with several vectors at a time. The last step overlaps the one before, as so
  /// wide a mask is slow.
  void emitWide(int64_t dim) {
    const Size &extent = result[dim];
    Shape lines = result;
    lines[dim] = 1;
    task.forEach(lines, ceilDiv(extent, 4) * terms, [&](Index index) {
      auto emitStep = [&](const Size &position, const Lanes &lanes) {
        index[dim] = position;
        finish(index, sumAll(index, lanes), lanes);
      };
      emitter.when(less(extent, width),
                   [&] { emitter.vectorLoop(extent, width / kVectorsPerLookup, emitStep); });
      emitter.when(lessOrEqual(width, extent), [&] {
        emitter.loop(ceilDiv(extent, width), [&](const Size &step) {
          Size first = emitter.name(min(step * width, extent - width), extent - width + 1);
          emitter.vectorLoop(Emitter::Span(extent, first, width), width, emitStep);
        });
      });
    });
  }

  /// As `emitAcross`, for strips of results along `sliding`, which load each input only once.
  void emitStrips(int64_t sliding, int64_t dim) {
    const Size &extent = result[sliding];
    int64_t length = schedule.getStrip();
    auto emitStrip = [&](Index index, const Size &first, int64_t count) {
      emitter.vectorLoop(result[dim], width, [&](auto &&i, auto &&lanes) {
        index[dim] = i;
        index[sliding] = first;
        for (Value sum : sumStrip(index, sliding, count, lanes)) {
          finish(index, sum, lanes);
          index[sliding] += 1;
        }
      });
    };
    Shape lines = result;
    lines[sliding] = lines[dim] = 1;
    task.forEach(lines, ceilDiv(result[dim], 8) * extent * terms, [&](const Index &index) {
      emitter.when(less(extent, length),
                   [&] { emitter.loop(extent, [&](const Size &i) { emitStrip(index, i, 1); }); });
      emitter.when(lessOrEqual(length, extent), [&] {
        emitter.loop(ceilDiv(extent, length), [&](const Size &strip) {
          // The last strip overlaps the one before.
          Size first = min(strip * length, extent - length);
          emitStrip(index, emitter.name(first, extent - length + 1), length);
        });
      });
    });
  }

  Emitter::Values sumStrip(const Index &first, int64_t sliding, int64_t count, const Lanes &lanes) {
    ArrayRef<int64_t> dims = op.getDims();
    auto outer = llvm::map_to_vector(dims.drop_back(), [&](int64_t dim) { return input[dim]; });
    Emitter::Values initial(count, start(lanes.width));
    return emitter.loop(product(outer), initial, [&](const Size &line, Emitter::Values sums) {
      Index index = first;
      for (auto [dim, position] : llvm::zip(dims, delinearize(line, outer)))
        index[dim] = position;
      ElementEmitter elements(task, lanes);
      for (int64_t tap = 0; tap < input[dims.back()].constantTerm(); ++tap)
        for (auto [i, sum] : llvm::enumerate(sums)) {
          index[dims.back()] = tap;
          index[sliding] = first[sliding] + i;
          sum = add(elements, index, sum);
        }
      return sums;
    });
  }

  Value sumAll(const Index &index, const Lanes &lanes) {
    return nest(op.getDims(), index, start(lanes.width),
                [&](const Index &at, Value sum) { return add(at, sum, lanes); });
  }

  /// The lanes share one result.
  Value sumAlong(int64_t dim, const Index &index) {
    auto outer = llvm::filter_to_vector(op.getDims(), [&](int64_t other) { return other != dim; });
    Value sums = nest(outer, index, start(width), [&](Index at, Value sum) {
      return emitter.vectorLoop(input[dim], width, sum, [&](auto &&i, auto &&lanes, Value carried) {
        at[dim] = i;
        return add(at, carried, lanes);
      });
    });
    return task.arithmetic.fold(op.getCombiner(), sumType, sums);
  }

  Value nest(ArrayRef<int64_t> dims, Index index, Value sum,
             function_ref<Value(const Index &, Value)> body) {
    if (dims.empty())
      return body(index, sum);
    auto step = [&](const Size &i, Value carried) {
      index[dims.front()] = i;
      return nest(dims.drop_front(), index, carried, body);
    };
    const Size &extent = input[dims.front()];
    if (schedule.getUnrolled()) {
      for (int64_t i = 0; i < extent.constantTerm(); ++i)
        sum = step(i, sum);
      return sum;
    }
    return emitter.loop(extent, sum, [&](const Size &i, ValueRange carried) {
      return Emitter::Values{step(i, carried[0])};
    })[0];
  }

  Value start(int64_t lanes) {
    return emitter.splat(task.arithmetic.identity(op.getCombiner(), sumType), lanes);
  }

  Value add(const Index &index, Value sum, const Lanes &lanes) {
    ElementEmitter elements(task, lanes);
    return add(elements, index, sum);
  }

  Value add(ElementEmitter &elements, const Index &index, Value sum) {
    Arithmetic &arithmetic = task.arithmetic;
    MapOp times = mapOf(op.getInput(), Function::Mul);
    if (times && op.getCombiner() == Combiner::Sum && sumType == dtypeOf(op) && isFloat(sumType)) {
      auto factor = [&](int side) {
        return arithmetic.number(elements.at(times.getInputs()[side], index));
      };
      return factor(0).mulAdd(factor(1), arithmetic.number(sum));
    }
    Value term = arithmetic.convert(elements.at(op.getInput(), index), dtypeOf(op), sumType);
    return arithmetic.apply(functionOf(op.getCombiner()), sumType, {sum, term});
  }

  void finish(const Index &index, Value sum, const Lanes &lanes) {
    ElementEmitter(task, lanes)
        .storeResults(index, task.arithmetic.convert(sum, sumType, dtypeOf(op)));
  }

  Task &task;
  Emitter &emitter;
  ReduceOp op;
  ReduceAttr schedule;
  Shape input, result;
  Size terms;
  int64_t width;
  DType sumType;
};

} // namespace

const KernelKind kReduce{listSchedules, [](Task &task) { Reduction(task).emit(); }};

} // namespace kiln::cpu
