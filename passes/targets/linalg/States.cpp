#include "passes/targets/linalg/States.h"

#include "dialects/kiln/Graph.h"
#include "lib/Runtime/Base/RandomKeys.h"
#include "passes/targets/linalg/Lowering.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace kiln::linalg {

SmallVector<State> statesOf(ModuleOp module, SymbolTable &symbols) {
  SmallVector<State> states;
  for (StateOp op : module.getOps<StateOp>()) {
    auto initial = symbols.lookup<ParamOp>(op.getInitial());
    states.push_back(
        {op.getSymNameAttr(), op.getLoc(), initial, plainType(initial.getData().getType())});
  }
  module.walk([&](WriteStateOp write) {
    State &state = *std::ranges::find(states, write.getStateAttr().getAttr(), &State::name);
    auto shape = llvm::to_vector(state.type.getShape());
    for (auto [size, written] : llvm::zip_equal(shape, write.getValue().getType().getShape()))
      if (size != written)
        size = ShapedType::kDynamic;
    state.type = state.type.clone(shape);
  });
  return states;
}

void advanceRandomKey(func::FuncOp method) {
  ReadStateOp read;
  method.walk([&](ReadStateOp op) {
    if (op.getState() == StringRef(runtime::kRandomKeyState))
      read = op;
  });
  if (!read)
    return;
  auto builder = OpBuilder::atBlockTerminator(&method.front());
  Graph graph(builder, read.getLoc());
  // The draws of one call count in the first word, so calls count in the second.
  Value step = graph.cast(graph.iota(shapeOf(read), 0), dtypeOf(read));
  Value next = graph.map(Function::Add, {builder.clone(*read)->getResult(0), step});
  WriteStateOp::create(builder, read.getLoc(), read.getState(), next);
}

func::FuncOp addInitialState(ArrayRef<State> states, SymbolTable &symbols) {
  ImplicitLocOpBuilder builder(symbols.getOp()->getLoc(), symbols.getOp()->getContext());
  auto function = func::FuncOp::create(builder, "initial_state", builder.getFunctionType({}, {}));
  symbols.insert(function);
  builder.setInsertionPointToStart(function.addEntryBlock());
  auto values = llvm::map_to_vector(states, [&](State state) -> Value {
    return ReadOp::create(builder, state.initial.getData().getType(), state.initial.getSymName());
  });
  func::ReturnOp::create(builder, values);
  function.setType(builder.getFunctionType({}, ValueRange(values)));
  return function;
}

void matchStates(func::FuncOp initial, ArrayRef<State> states) {
  Operation *end = initial.front().getTerminator();
  ImplicitLocOpBuilder builder(end->getLoc(), end);
  std::vector<std::string> names;
  for (auto [result, state] : llvm::zip_equal(end->getOpOperands(), states)) {
    result.set(builder.createOrFold<tensor::CastOp>(state.type, result.get()));
    names.push_back(state.name.str());
  }
  initial.setType(builder.getFunctionType({}, end->getOperandTypes()));
  initial.setAllResultAttrs(identifiers(names, initial.getContext()));
}

} // namespace kiln::linalg
