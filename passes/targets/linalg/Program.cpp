// Functions, parameters and control flow.

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Weights.h"
#include "passes/graph/Editing.h"
#include "passes/graph/Functions.h"
#include "passes/targets/linalg/Lowering.h"
#include "passes/targets/linalg/Passes.h"
#include "passes/targets/linalg/States.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_TOLINALGPASS
#include "passes/targets/linalg/Passes.h.inc"

using namespace linalg;

namespace {

#define GEN_PASS_REGISTRATION
#include "passes/targets/linalg/Passes.h.inc"

/// Up to this size, a constant is written in place. MLIR cannot lower a 0-dim resource.
constexpr int64_t kMostInlineElements = 16;

class Program : Lowering {
public:
  Program(func::FuncOp source, SymbolTable &symbols, ArrayRef<State> states)
      : Lowering(source.getLoc()), source(source), symbols(symbols), states(states) {}

  /// Gives the function a new body, and drops the old one.
  LogicalResult lower() {
    Block *old = &source.front();
    Block *body = &source.getBody().emplaceBlock();
    emitter.setInsertionPointToStart(body);
    for (BlockArgument argument : old->getArguments())
      takeInput(argument, body->addArgument(plainType(argument.getType()), argument.getLoc()));
    for (BlockArgument argument : old->getArguments())
      checkComputedSizes(argument);
    for (const State &state : states)
      givenStates[state.name] = nextStates[state.name] =
          body->addArgument(state.type, state.location);
    if (failed(lowerBlock(*old)))
      return failure();
    auto results = llvm::map_to_vector(old->getTerminator()->getOperands(),
                                       [&](Value result) { return tensors.lookup(result); });
    emitter.setLoc(old->getTerminator()->getLoc());
    for (const State &state : states)
      results.push_back(emitter.createOrFold<tensor::CastOp>(state.type, nextStates[state.name]));
    func::ReturnOp::create(emitter, results);
    setSignature(emitter.getFunctionType(body->getArgumentTypes(), ValueRange(results)));
    old->erase();
    return success();
  }

private:
  void setSignature(FunctionType type) {
    std::vector<std::string> arguments, results;
    for (unsigned index : llvm::seq(source.getNumArguments()))
      arguments.push_back(signature::inputName(source, index));
    for (unsigned index : llvm::seq(source.getNumResults())) {
      auto input = source.getResultAttrOfType<IntegerAttr>(index, signature::kWrites);
      results.push_back(input ? arguments[input.getInt()] : "output" + std::to_string(index));
    }
    for (const State &state : states) {
      arguments.push_back(state.name.str());
      results.push_back(state.name.str());
    }
    source.setType(type);
    source.setAllArgAttrs(identifiers(arguments, source.getContext()));
    source.setAllResultAttrs(identifiers(results, source.getContext()));
  }

  Value extentOf(Value tensor, size_t dim) {
    return arith::IndexCastOp::create(
        emitter, emitter.getI64Type(),
        tensor::DimOp::create(emitter, tensor, static_cast<int64_t>(dim)));
  }

  void checkComputedSizes(BlockArgument argument) {
    for (auto [dim, size] : llvm::enumerate(shapeOf(argument)))
      if (!size.isConstant() && !size.symbolName())
        require(arithmetic.number(extentOf(tensors.lookup(argument), dim))
                    .equals(arithmetic.number(emitter.evaluate(size))),
                "an input's size is not " + size.str());
  }

  /// Binds the input's named sizes, and checks them as Kiln's runtime would.
  void takeInput(BlockArgument argument, Value tensor) {
    tensors.map(argument, tensor);
    for (auto [dim, size] : llvm::enumerate(shapeOf(argument))) {
      std::optional<StringRef> name = size.symbolName();
      if (!name)
        continue;
      Value given = extentOf(tensor, dim);
      if (!namedSizes.insert(*name).second) {
        require(arithmetic.number(given).equals(arithmetic.number(emitter.evaluate(size))),
                ("the inputs disagree on the size '" + *name + "'").str());
        continue;
      }
      emitter.bind(*name, given);
      signature::Range range = signature::rangeOf(source, *name);
      Size inRange = both(lessOrEqual(range.min, size), lessOrEqual(size, range.max));
      if (inRange != 1)
        require(emitter.holds(inRange), ("the size '" + *name + "' is out of its bounds").str());
    }
  }

  LogicalResult lowerBlock(Block &block) {
    for (Operation &op : block.without_terminator()) {
      emitter.setLoc(op.getLoc());
      if (Value result = lowerTensorOp(&op)) {
        tensors.map(op.getResult(0), result);
        continue;
      }
      LogicalResult lowered =
          llvm::TypeSwitch<Operation *, LogicalResult>(&op)
              .Case<ReadOp, CheckOp, BindOp, IfOp, WhileOp, ReadStateOp, WriteStateOp>(
                  [&](auto op) { return lower(op); })
              .Case<ExternOp>(refuseExtern)
              .Default(refuseLowered);
      if (failed(lowered))
        return failure();
    }
    return success();
  }

  static LogicalResult refuseExtern(ExternOp op) {
    return op.emitError() << "linalg has no way to call the external kernel '" << op.getSymbol()
                          << "'";
  }

  static LogicalResult refuseLowered(Operation *op) {
    return op->emitError("--kiln-to-linalg takes a graph that no back end has laid out");
  }

  LogicalResult lower(ReadOp op) {
    auto parameter = symbols.lookup<ParamOp>(op.getSymbol());
    if (!parameter)
      return refuseLowered(op);
    RankedTensorType type = plainType(op.getType());
    auto resource = dyn_cast<DenseResourceElementsAttr>(parameter.getData());
    FailureOr<ArrayRef<char>> bytes = bytesOf(parameter);
    if (failed(bytes))
      return failure();
    TypedAttr data;
    if (dtypeOf(op) == DType::Bool)
      data =
          DenseElementsAttr::get(type, ArrayRef(SmallVector<bool>(bytes->begin(), bytes->end())));
    else if (resource && type.getNumElements() > kMostInlineElements)
      data = DenseResourceElementsAttr::get(type, resource.getRawHandle());
    else
      data = DenseElementsAttr::getFromRawBuffer(type, *bytes);
    Location named = NameLoc::get(parameter.getSymNameAttr(), op.getLoc());
    tensors.map(op.getResult(), arith::ConstantOp::create(emitter, named, data).getResult());
    return success();
  }

  LogicalResult lower(ReadStateOp op) {
    Value given = givenStates[op.getStateAttr().getAttr()];
    for (auto [dim, size] : llvm::enumerate(shapeOf(op)))
      if (std::optional<StringRef> name = size.symbolName())
        emitter.bind(*name, extentOf(given, dim));
    tensors.map(op.getResult(),
                emitter.createOrFold<tensor::CastOp>(plainType(op.getType()), given));
    return success();
  }

  LogicalResult lower(WriteStateOp op) {
    if (op->getParentOp() != source)
      return op.emitError("--kiln-to-linalg needs a state to be written outside branches and "
                          "loops: yield the value, and write that");
    nextStates[op.getStateAttr().getAttr()] = tensors.lookup(op.getValue());
    return success();
  }

  LogicalResult lower(CheckOp op) {
    std::string message = op.getMessage().str();
    for (auto [i, value] : llvm::enumerate(op.getValues())) {
      std::string slot = "{" + std::to_string(i) + "}";
      if (size_t at = message.find(slot); at != std::string::npos)
        message.replace(at, slot.size(), value.str());
    }
    require(emitter.holds(op.getCondition()), message);
    return success();
  }

  LogicalResult lower(BindOp op) {
    emitter.bind(op.getSymbol(),
                 tensor::ExtractOp::create(emitter, tensors.lookup(op.getInput()), ValueRange()));
    return success();
  }

  /// What control flow carries: the sizes, then the tensors, with the types of `op`'s results.
  Emitter::Values carry(Operation *op, ArrayRef<Size> sizes, ValueRange values) {
    auto all = llvm::map_to_vector(sizes, [&](const Size &size) { return emitter.evaluate(size); });
    for (auto [value, type] : llvm::zip_equal(values, op->getResultTypes()))
      all.push_back(emitter.createOrFold<tensor::CastOp>(plainType(type), tensors.lookup(value)));
    return all;
  }

  void receive(ArrayAttr defines, ValueRange originals, ValueRange carried) {
    for (auto [name, value] : llvm::zip(defines.getAsValueRange<StringAttr>(), carried))
      emitter.bind(name, value);
    tensors.map(originals, carried.drop_front(defines.size()));
  }

  LogicalResult lowerRegion(Region &from, Block *to) {
    OpBuilder::InsertionGuard guard(emitter);
    to->clear();
    emitter.setInsertionPointToStart(to);
    if (failed(lowerBlock(from.front())))
      return failure();
    auto yield = cast<YieldOp>(from.front().getTerminator());
    scf::YieldOp::create(emitter, carry(from.getParentOp(), yield.getSizes(), yield.getValues()));
    return success();
  }

  LogicalResult lower(IfOp op) {
    SmallVector<Type> types(op.getDefines().size(), emitter.getI64Type());
    llvm::append_range(types, llvm::map_range(op.getResultTypes(), plainType));
    auto branch = scf::IfOp::create(emitter, types, emitter.holds(op.getCondition()),
                                    /*withElseRegion=*/true);
    if (failed(lowerRegion(op.getThenRegion(), branch.thenBlock())) ||
        failed(lowerRegion(op.getElseRegion(), branch.elseBlock())))
      return failure();
    receive(op.getDefines(), op.getResults(), branch.getResults());
    return success();
  }

  LogicalResult lower(WhileOp op) {
    Emitter::Values initial = carry(op, op.getInitial(), op.getInputs());
    auto nothing = [](OpBuilder &, Location, ValueRange) {};
    auto loop =
        scf::WhileOp::create(emitter, ValueRange(initial).getTypes(), initial, nothing, nothing);
    emitter.setInsertionPointToStart(loop.getBeforeBody());
    receive(op.getDefines(), op.getResults(), loop.getBeforeArguments());
    scf::ConditionOp::create(emitter, emitter.holds(op.getCondition()), loop.getBeforeArguments());
    emitter.setInsertionPointAfter(loop);
    receive(op.getDefines(), op.getBody().getArguments(), loop.getAfterArguments());
    if (failed(lowerRegion(op.getBody(), loop.getAfterBody())))
      return failure();
    receive(op.getDefines(), op.getResults(), loop.getResults());
    return success();
  }

  func::FuncOp source;
  SymbolTable &symbols;
  ArrayRef<State> states;
  DenseMap<StringAttr, Value> givenStates, nextStates;
  llvm::StringSet<> namedSizes;
};

void dropKilnAttributes(Operation *op) {
  for (NamedAttribute attribute : llvm::to_vector(op->getDiscardableAttrs()))
    if (attribute.getName().strref().starts_with("kiln."))
      op->removeDiscardableAttr(attribute.getName());
}

struct ToLinalgPass : impl::ToLinalgPassBase<ToLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(flattenGraph(module, getArgument())) || failed(embedWeights(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    SmallVector<State> states = statesOf(module, symbols);
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      advanceRandomKey(function);
      expandComposites(function, expandSoftmax);
      if (failed(Program(function, symbols, states).lower()))
        return signalPassFailure();
      expandSignOps(function);
      eraseUnusedOps(function);
      dropKilnAttributes(function);
    }
    if (!states.empty()) {
      func::FuncOp initial = addInitialState(states, symbols);
      if (failed(Program(initial, symbols, {}).lower()))
        return signalPassFailure();
      matchStates(initial, states);
    }
    for (Operation &op : llvm::make_early_inc_range(module.getOps()))
      if (isa<ParamOp, StateOp>(op))
        op.erase();
    dropKilnAttributes(module);
  }
};

} // namespace

void registerLinalgPasses() { registerPasses(); }

} // namespace kiln
