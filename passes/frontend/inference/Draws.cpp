#include "passes/frontend/inference/Draws.h"

#include "lib/Runtime/Base/RandomKeys.h"

using namespace mlir;

namespace kiln::ts {

constexpr StringRef kKey = runtime::kRandomKeyState;
constexpr int64_t kKeyWords = 2;
/// A draw expands to about as much as so many calls, which counts against unrolling its loop.
constexpr size_t kCallsPerDraw = 100;

// The count is a cell, so branches and loops carry it as they do any attribute.
Datum Evaluator::draw(StringRef callee, Datums arguments) {
  if (!randomKey) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(openBlocks.front());
    randomKey = LoadOp::create(
        builder, TensorType::get(builder.getContext(), {kKeyWords}, DType::I32), kKey);
  }
  callCount += kCallsPerDraw;
  Datum number = drawCount->contents;
  arguments.insert(arguments.end(), {Datum::itself(randomKey), number});
  write(drawCount, call("aten::add.int", {number, Scalar::integer(1)}));
  return call(callee, arguments);
}

void declareRandomKey(ModuleOp module) {
  auto stopAtKey = [](LoadOp load) {
    return load.getSymbol() == kKey ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (!module.walk(stopAtKey).wasInterrupted() || module.lookupSymbol(kKey))
    return;
  ImplicitLocOpBuilder builder(module.getLoc(), module.getBodyRegion());
  auto zeros = DenseElementsAttr::get(RankedTensorType::get(kKeyWords, builder.getI32Type()), 0);
  auto initial =
      ParamOp::create(builder, (kKey + ".initial").str(), builder.getArrayAttr({}), zeros,
                      /*buffer=*/true);
  kiln::StateOp::create(builder, kKey, initial.getSymName());
}

} // namespace kiln::ts
