#include "passes/targets/cuda/ThreadBlock.h"

#include "dialects/kiln/Functions.h"
#include "passes/targets/cuda/HopperInstructions.h"

using namespace mlir;

namespace kiln::cuda {

int64_t widthDividing(const Size &extent, DType dtype) {
  int64_t width = std::min<int64_t>(kVectorBytes / byteWidth(dtype), 8);
  while (mod(extent, width) != 0)
    width /= 2;
  return width;
}

bool ThreadBlock::readsOnlyWeights(Value tensor) const {
  if (isa<BlockArgument>(tensor))
    return weights.contains(tensor);
  // An op that can fail writes its fault.
  Operation *op = tensor.getDefiningOp();
  return isPure(op) && op->getNumOperands() == 1 && readsOnlyWeights(op->getOperand(0));
}

void ThreadBlock::awaitInputs() {
  hasAwaitedInputs = true;
  if (!target.hasClusters())
    return;
  awaitEarlierKernel(emitter);
  admitNextKernel(emitter);
}

Index ThreadBlock::spreadOver(const Shape &grid, int64_t threadCount) {
  threads = threadCount;
  count = product(grid);
  thread = emitter.define(threadId(emitter), threads);
  return emitter.nameEach(delinearize(emitter.define(blockId(emitter), count), grid), grid);
}

void ThreadBlock::share(int64_t total, bool unrolls, function_ref<void(const Size &)> body) {
  auto step = [&](const Size &turn) {
    Size number = turn * threads + thread;
    emitter.when(less(number, total), [&] { body(number); });
  };
  int64_t turns = llvm::divideCeil(total, threads);
  if (!unrolls)
    return emitter.loop(turns, step);
  for (int64_t turn : llvm::seq(turns))
    step(turn);
}

Value ThreadBlock::allocateShared(int64_t bytes) {
  Value memory = emitter.advance(sharedMemory, sharedTop);
  // Each allocation starts in the first bank.
  sharedTop += llvm::alignTo(bytes, 4 * kWarpSize);
  sharedBytes = std::max(sharedBytes, sharedTop);
  return memory;
}

void ThreadBlock::recycleShared() {
  barrier(emitter);
  if (clusterSize > 1)
    clusterBarrier(emitter, /*publishes=*/false);
  sharedTop = 0;
}

Value ThreadBlock::inBlock(Value shared, const Size &rank) {
  return clusterSize == 1 ? shared : inBlockOfCluster(emitter, shared, emitter.evaluate(rank));
}

void ThreadBlock::publishShared() {
  if (clusterSize > 1)
    clusterBarrier(emitter, /*publishes=*/true);
  else
    barrier(emitter);
}

Value ThreadBlock::allocateScratch(const Size &bytes) {
  Value memory = emitter.advance(scratch, scratchBytes);
  scratchBytes += ceilDiv(bytes, kVectorBytes) * kVectorBytes;
  return memory;
}

Value ThreadBlock::arrivesLast(const Size &counter, const Size &blocks) {
  counts = true;
  barrier(emitter);
  auto arrive = [&]() -> Value {
    Number last =
        number(emitter.evaluate(blocks - 1)).convert<arith::TruncIOp>(emitter.getI32Type());
    fence(emitter);
    Number earlier = number(countUpTo(emitter, emitter.advance(scratch, 4 * counter), last));
    fence(emitter);
    return earlier.equals(last);
  };
  return barrierWithVote(emitter,
                         emitter.guard(emitter.holds(equal(thread, 0)), arrive, emitter.holds(0)));
}

Size ThreadBlock::clamped(const Size &value, const Size &extent) {
  return emitter.name(min(value, extent - 1), extent);
}

Run ThreadBlock::runAt(const Size &number, const Size &extent, int64_t width) {
  if (width == 1)
    return {number, {}};
  return {Size::index("#run", extent), {width, "#run", number * width}};
}

void ThreadBlock::withRun(const Size &number, const Size &extent, int64_t width,
                          function_ref<void(const Run &)> body) {
  Size whole = floorDiv(extent, width);
  emitter.when(less(number, whole),
               [&] { body(runAt(emitter.name(number, whole), extent, width)); });
  Size rest = mod(extent, width);
  if (rest != 0)
    emitter.when(equal(number, whole), [&] {
      emitter.loop(rest,
                   [&](const Size &i) { body({emitter.name(whole * width + i, extent), {}}); });
    });
}

Value ThreadBlock::combineLanes(Combiner combiner, DType dtype, Value value, int64_t size) {
  for (int64_t distance = 1; distance < size; distance *= 2)
    value = arithmetic.apply(functionOf(combiner), dtype,
                             {value, shuffleXor(emitter, value, distance)});
  return value;
}

Group::Group(ThreadBlock &block, const Shape &shape, int64_t size, int64_t threads)
    : block(block), size(size) {
  Size total = product(shape);
  Size first = block.spreadOver({ceilDiv(total, threads / size)}, threads)[0] * (threads / size);
  Size number = first + floorDiv(block.thread, size);
  member = mod(block.thread, size);
  isActive = less(number, total);
  index = delinearize(block.clamped(number, total), shape);
}

Value Group::combine(Combiner combiner, DType dtype, Value value) const {
  Emitter &emitter = block.emitter;
  if (size == 1)
    return value;
  if (int64_t width = Emitter::widthOf(value); width > 1) {
    auto lanes = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
      return combine(combiner, dtype, vector::ExtractOp::create(emitter, value, lane));
    });
    return vector::FromElementsOp::create(emitter, value.getType(), lanes);
  }
  value = block.combineLanes(combiner, dtype, value, std::min(size, kWarpSize));
  int64_t warps = size / kWarpSize;
  if (warps <= 1)
    return value;

  int64_t stride = llvm::divideCeil(4, byteWidth(dtype));
  Value partials = block.allocateShared(warps * stride * byteWidth(dtype));
  emitter.when(equal(mod(member, kWarpSize), 0), [&] {
    block.arithmetic.store(dtype, value, partials, floorDiv(member, kWarpSize) * stride);
  });
  barrier(emitter);
  value = block.arithmetic.load(dtype, partials, mod(member, warps) * stride);
  return block.combineLanes(combiner, dtype, value, warps);
}

Value Group::share(const Size &total, Value initial,
                   function_ref<Value(const Size &, Value)> body) const {
  return block.emitter.loop(
      ceilDiv(total - member, size), initial, [&](const Size &turn, ValueRange carried) {
        return Emitter::Values{body(block.emitter.name(turn * size + member, total), carried[0])};
      })[0];
}

void Group::share(const Size &total, function_ref<void(const Size &)> body) const {
  block.emitter.loop(ceilDiv(total - member, size), [&](const Size &turn) {
    body(block.emitter.name(turn * size + member, total));
  });
}

} // namespace kiln::cuda
