#include "passes/targets/cpu/VisibleKeys.h"

#include "passes/targets/common/RowArithmetic.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// How many whole chunks hide all their keys, counting from one end of the row, up to `most`.
Size countHidden(Task &task, Value bias, const Index &query, int64_t chunk, const Size &most,
                 bool fromEnd) {
  Emitter &emitter = task.emitter;
  Size keys = shapeOf(bias).back();
  auto goesOn = [&](OpBuilder &, Location, ValueRange counts) {
    Size count = emitter.define(counts[0], most + 1);
    auto isHidden = [&]() -> Value {
      Lanes lanes{chunk, "#keys", fromEnd ? keys - (count + 1) * chunk : count * chunk};
      Value row = ElementEmitter(task, lanes).at(bias, appended(query, Size::index("#keys", keys)));
      Number isLow = task.arithmetic.number(row) < rows::kHidingBias;
      return !task.arithmetic.number(emitter.any(!isLow));
    };
    Value condition = emitter.guard(emitter.holds(less(count, most)), isHidden, emitter.holds(0));
    scf::ConditionOp::create(emitter, condition, counts);
  };
  auto step = [&](OpBuilder &, Location, ValueRange counts) {
    scf::YieldOp::create(emitter, Value(task.arithmetic.number(counts[0]) + 1));
  };
  auto loop = scf::WhileOp::create(emitter, emitter.getI64Type(), emitter.integer(0), goesOn, step);
  return emitter.define(loop.getResult(0), most + 1);
}

} // namespace

KeyRange visibleKeys(Task &task, Value bias, const Size &count,
                     function_ref<Index(const Size &)> queryAt) {
  Emitter &emitter = task.emitter;
  int64_t chunk = 2 * task.target.lanes(dtypeOf(bias));
  Size keys = shapeOf(bias).back(), chunks = floorDiv(keys, chunk);
  Emitter::Values all(2, emitter.evaluate(chunks));
  Emitter::Values hidden = emitter.loop(count, all, [&](const Size &i, ValueRange soFar) {
    Index query = queryAt(i);
    // A query that sees no key weighs them all alike, and the search from the front runs out.
    Size front = countHidden(task, bias, query, chunk, chunks, false);
    Size back = countHidden(task, bias, query, chunk, emitter.define(soFar[1], chunks + 1), true);
    Size seesSome = less(front, chunks);
    return Emitter::Values{
        emitter.evaluate(min(front, emitter.define(soFar[0], chunks + 1)) * seesSome),
        emitter.evaluate(back * seesSome)};
  });
  Size begin = emitter.define(hidden[0], chunks + 1) * chunk;
  return {begin, emitter.name(max(keys - emitter.define(hidden[1], chunks + 1) * chunk, begin))};
}

} // namespace kiln::cpu
