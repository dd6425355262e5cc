#include "passes/targets/common/HostProgram.h"

#include "dialects/exec/Lifetimes.h"
#include "dialects/exec/Ownership.h"
#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"
#include "lib/Runtime/Abi.h"
#include "passes/targets/common/Emitter.h"
#include "passes/targets/common/Site.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln {
namespace {

/// In the program, each tensor is a pointer and each symbol an `i64`.
class HostProgram {
public:
  HostProgram(exec::ProgramOp source, ModuleOp module, KernelWriter &kernels, ProgramTables &tables,
              SymbolTable &symbols)
      : source(source), module(module), kernels(kernels), tables(tables), symbols(symbols),
        ownership(source), emitter(source.getLoc(), source.getContext()),
        pointer(emitter.pointerType()), integer(emitter.getI64Type()) {}

  LogicalResult emit(StringRef symbol) {
    emitter.setInsertionPointToEnd(module.getBody());
    entry = func::FuncOp::create(emitter, symbol,
                                 emitter.getFunctionType(SmallVector<Type>(5, pointer), integer));
    Block *start = entry.addEntryBlock();
    failure = newBlock();
    emitter.setInsertionPointToStart(failure);
    func::ReturnOp::create(emitter, emitter.integer(1));

    emitter.setInsertionPointToStart(start);
    words = LLVM::AllocaOp::create(emitter, pointer, integer, emitter.integer(0));
    for (BlockArgument input : source.getArguments())
      memory.map(input, emitter.load(pointer, entry.getArgument(kInputs), input.getArgNumber()));
    for (auto [index, name] : llvm::enumerate(inputSymbolsOf(source)))
      emitter.bind(name, emitter.load(integer, entry.getArgument(kSizes), index));
    source.walk([&](Operation *op) {
      if (isa<exec::DispatchOp, exec::ExtendOp>(op) && op->getNumResults() > 0)
        edited.insert(ownership.ownerOf(op->getResult(0)));
    });
    layOutArena();
    emitBlock(source.front());
    emitReturn();

    emitter.setInsertionPointToStart(start);
    words.getArraySizeMutable().assign(emitter.integer(mostWords));
    return success(isComplete);
  }

private:
  enum Parameter : uint8_t { kTable, kCall, kInputs, kWeights, kSizes };

  Block *newBlock(TypeRange types = {}) {
    Block *block = entry.addBlock();
    block->addArguments(types, SmallVector<Location>(types.size(), emitter.getLoc()));
    return block;
  }

  void branch(Value condition, Block *ifTrue, Block *ifFalse) {
    LLVM::CondBrOp::create(emitter, condition, ifTrue, ifFalse);
  }

  /// Calls the function at byte `offset` of the `abi::HostTable`, and leaves if it fails.
  Value callHost(size_t offset, Type result, Emitter::Values arguments) {
    tables.editsInPlace |= offset >= offsetof(abi::HostTable, editState);
    arguments.insert(arguments.begin(), entry.getArgument(kCall));
    auto type = LLVM::LLVMFunctionType::get(result ? result : emitter.getType<LLVM::LLVMVoidType>(),
                                            llvm::to_vector(ValueRange(arguments).getTypes()));
    arguments.insert(arguments.begin(),
                     emitter.load(pointer, entry.getArgument(kTable), offset / sizeof(void *)));
    Value value = LLVM::CallOp::create(emitter, type, arguments).getResult();
    if (!result)
      return nullptr;
    Value isZero = LLVM::ICmpOp::create(emitter, LLVM::ICmpPredicate::eq, value,
                                        LLVM::ZeroOp::create(emitter, result));
    Block *next = newBlock();
    branch(isZero, result == pointer ? failure : next, result == pointer ? next : failure);
    emitter.setInsertionPointToStart(next);
    return value;
  }

  /// An array of pointers and integers, which lasts until the next is made.
  Value array(ValueRange values) {
    mostWords = std::max<int64_t>(mostWords, std::ssize(values));
    for (auto [index, value] : llvm::enumerate(values))
      emitter.store(value, words, index);
    return words;
  }

  Emitter::Values evaluate(ArrayRef<Size> sizes) {
    return llvm::map_to_vector(sizes, [&](const Size &size) { return emitter.evaluate(size); });
  }

  /// The shape of a tensor that the runtime is to allocate.
  Value shapeToAllocate(ArrayRef<Size> shape) {
    return array(
        llvm::map_to_vector(shape, [&](const Size &size) { return emitter.evaluateAmount(size); }));
  }

  /// Copies `tensor` to `destination`, which may be where it is already.
  Value copy(Value tensor, Value destination) {
    Value from = memory.lookup(tensor);
    Value bytes = emitter.evaluate(bytesOf(tensor.getType()));
    if (kernels.isForGpu())
      callHost(offsetof(abi::HostTable, copyOnGpu), integer, {destination, from, bytes});
    else
      LLVM::MemmoveOp::create(emitter, destination, from, bytes, /*isVolatile=*/false);
    return destination;
  }

  void layOutArena() {
    Size total;
    SmallVector<std::pair<Value, Size>> offsets;
    for (auto buffer : source.getOps<exec::ArenaBufferOp>()) {
      offsets.emplace_back(buffer, total);
      // A size that a later check will refuse may be negative.
      Size bytes = 0;
      for (const Size &each : buffer.getBytes())
        bytes = max(bytes, each);
      total += ceilDiv(bytes, abi::kAlignment) * abi::kAlignment;
    }
    if (offsets.empty())
      return;
    Value arena =
        callHost(offsetof(abi::HostTable, arena), pointer, {emitter.evaluateAmount(total)});
    for (const auto &[buffer, offset] : offsets)
      memory.map(buffer, emitter.advance(arena, offset));
  }

  Value output(int64_t index) {
    Value shape = shapeToAllocate(shapeOf(source.getResultTypes()[index]));
    filledOutputs.insert(index);
    return callHost(offsetof(abi::HostTable, output), pointer, {emitter.integer(index), shape});
  }

  Value reserve(Value slot, Type type) {
    return callHost(offsetof(abi::HostTable, reserve), pointer,
                    {slot, emitter.evaluateAmount(bytesOf(type))});
  }

  Value numberIn(SetVector<Attribute> &table, Attribute name) {
    table.insert(name);
    return emitter.integer(llvm::find(table, name) - table.begin());
  }

  void emitBlock(Block &block) {
    for (Operation &op : block.without_terminator())
      llvm::TypeSwitch<Operation *>(&op)
          .Case([&](ReshapeOp op) { memory.map(op.getResult(), memory.lookup(op.getInput())); })
          .Case([&](exec::GrowingBufferOp op) { bufferNumbers[op] = bufferCount++; })
          .Case<exec::ArenaBufferOp, exec::OutputBufferOp>([](auto) {})
          .Case<ReadOp, exec::DispatchOp, exec::CallOp, exec::ExtendOp, exec::PreserveOp, CheckOp,
                BindOp, IfOp, WhileOp, ReadStateOp, WriteStateOp>([&](auto op) { emit(op); })
          .Default([&](Operation *op) { refuse(op); });
  }

  /// Its results get null memory, so that the rest can be written.
  void refuse(Operation *op) {
    op->emitOpError("has no host code");
    isComplete = false;
    for (Value result : op->getResults())
      memory.map(result, LLVM::ZeroOp::create(emitter, pointer).getResult());
  }

  void emit(ReadOp op) {
    Size index = emitter.define(numberIn(tables.weights, op.getSymbolAttr()), INT64_MAX);
    memory.map(op.getResult(), emitter.load(pointer, entry.getArgument(kWeights), index));
  }

  Value allocate(Value result, Value place) {
    if (auto buffer = place.getDefiningOp<exec::OutputBufferOp>())
      return output(static_cast<int64_t>(buffer.getIndex()));
    if (place.getDefiningOp<exec::GrowingBufferOp>())
      return reserve(emitter.integer(bufferNumbers.at(place)), result.getType());
    return memory.lookup(place);
  }

  void emit(exec::DispatchOp op) {
    auto arguments = llvm::map_to_vector(op.getInputs(), [&](Value v) { return memory.lookup(v); });
    for (OpResult result : op.getResults())
      memory.map(result, arguments.emplace_back(allocate(result, op.memoryOf(result))));
    arguments.append(evaluate(op.getSizes().value_or(Shape())));
    waiting.push_back(op);
    waitingArguments.append(arguments);
    if (op.getJoined()) {
      exec::DispatchOp next = exec::dispatchAfter(op);
      if (next && exec::targetOf(source).joins(links.emplace_back(op, next, symbols)))
        return;
      op.emitOpError("cannot be joined to a next one on this target");
      isComplete = false;
    } else if (links.empty()) {
      launch(op, kernels.get(kernelOf(op)), arguments, 1);
    } else {
      auto [launches, runs] = kernels.join(links);
      launch(ArrayRef(waiting).drop_back(runs.has_value()), launches, waitingArguments, 1);
      if (runs)
        launch(op, *runs == 0 ? KernelLaunches() : kernels.get(kernelOf(op)), arguments, *runs);
    }
    waiting.clear();
    waitingArguments.clear();
    links.clear();
  }

  void emit(exec::CallOp op) {
    if (kernels.isForGpu()) {
      emitError(op.getLoc()) << "the external kernel '" << op.getSymbol()
                             << "' works in the host's memory, so it needs --target cpu";
      isComplete = false;
    }
    for (OpResult result : op.getResults())
      memory.map(result, allocate(result, op.memoryOf(result)));
    Emitter::Values arguments;
    for (ValueRange tensors : {ValueRange(op.getInputs()), ValueRange(op.getResults())})
      for (Value tensor : tensors) {
        arguments.push_back(memory.lookup(tensor));
        arguments.append(evaluate({static_cast<int64_t>(dtypeOf(tensor)), rankOf(tensor)}));
        arguments.append(evaluate(shapeOf(tensor)));
      }
    Site site(op);
    size_t workAt = appendWork(site, arguments);
    callHost(offsetof(abi::HostTable, callExternal), integer,
             {array(arguments), emitter.integer(std::ssize(op.getInputs())),
              emitter.integer(op.getNumResults()), emitter.integer(std::ssize(tables.sites))});
    tables.sites.push_back(site.describe(emitter, workAt));
  }

  /// Gives the site's `work_at`.
  size_t appendWork(const Site &site, Emitter::Values &arguments) {
    size_t workAt = site.isFixed() ? 0 : arguments.size();
    if (workAt)
      arguments.append(evaluate({site.flops, site.bytes}));
    return workAt;
  }

  exec::Kernel kernelOf(exec::DispatchOp op) {
    return exec::Kernel(symbols.lookup<exec::KernelOp>(op.getKernel()));
  }

  void launch(ArrayRef<exec::DispatchOp> ops, const KernelLaunches &launches,
              Emitter::Values arguments, const Size &runs) {
    Site site(ops, symbols);
    size_t workAt = appendWork(site, arguments);
    size_t launcher = kernels.isForGpu() ? offsetof(abi::HostTable, launchOnGpu)
                                         : offsetof(abi::HostTable, launch);
    for (const KernelLaunch &each : launches)
      callHost(launcher, integer,
               {std::visit([&](auto code) { return referTo(code); }, each.code), array(arguments),
                emitter.evaluate(each.tasks * runs), emitter.evaluateAmount(each.scratchBytes),
                emitter.integer(std::ssize(tables.sites))});
    tables.sites.push_back(site.describe(emitter, workAt));
  }

  Value referTo(int64_t kernel) { return emitter.integer(kernel); }

  /// In the first block, so that merging two later ones never passes a function as an argument.
  Value referTo(func::FuncOp kernel) {
    OpBuilder::InsertionGuard guard(emitter);
    emitter.setInsertionPointToStart(&entry.front());
    Value reference = func::ConstantOp::create(emitter, kernel.getFunctionType(), kernel.getName());
    return UnrealizedConversionCastOp::create(emitter, pointer, reference).getResult(0);
  }

  Value bytesIn(Value tensor) { return emitter.evaluateAmount(bytesOf(tensor.getType())); }

  void emit(exec::ExtendOp op) {
    memory.map(op.getResult(),
               callHost(offsetof(abi::HostTable, extend), pointer,
                        {memory.lookup(op.getInput()), bytesIn(op.getInput()), bytesIn(op)}));
  }

  void emit(exec::PreserveOp op) {
    Emitter::Values arguments{memory.lookup(op.getTensor()), bytesIn(op.getTensor()),
                              memory.lookup(op.getOffsets())};
    arguments.append(evaluate(
        {product(shapeOf(op.getOffsets())), op.getRun(), byteWidth(dtypeOf(op.getTensor()))}));
    callHost(offsetof(abi::HostTable, preserve), integer, arguments);
  }

  void emit(CheckOp op) {
    Block *next = newBlock();
    Block *refusal = newBlock();
    branch(emitter.holds(op.getCondition()), next, refusal);
    emitter.setInsertionPointToStart(refusal);
    std::string message = (op.getMessage() + describePlace(op.getLoc())).str();
    std::string name = (entry.getName() + ".message" + Twine(messageCount++)).str();
    Value text = LLVM::createGlobalString(emitter.getLoc(), emitter, name, message + '\0',
                                          LLVM::Linkage::Private);
    Emitter::Values values = evaluate(op.getValues());
    callHost(offsetof(abi::HostTable, fail), nullptr,
             {text, array(values), emitter.integer(std::ssize(values))});
    LLVM::BrOp::create(emitter, failure);
    emitter.setInsertionPointToStart(next);
  }

  void emit(BindOp op) {
    Value place = memory.lookup(op.getInput());
    if (kernels.isForGpu()) {
      callHost(offsetof(abi::HostTable, readFromGpu), integer,
               {words, place, emitter.integer(sizeof(int64_t))});
      place = words;
    }
    emitter.bind(op.getSymbol(), emitter.load(integer, place, 0));
  }

  /// A block that takes a value for each of `defines` and each of `tensors`.
  Block *newJoin(ArrayAttr defines, ValueRange tensors) {
    SmallVector<Type> types(defines.size(), integer);
    types.append(tensors.size(), pointer);
    return newBlock(types);
  }

  void enterJoin(Block *join, ArrayAttr defines, ValueRange tensors) {
    emitter.setInsertionPointToStart(join);
    for (auto [name, value] :
         llvm::zip(defines.getAsValueRange<StringAttr>(), join->getArguments()))
      emitter.bind(name, value);
    memory.map(tensors, join->getArguments().drop_front(defines.size()));
  }

  void jump(Block *join, ArrayRef<Size> sizes, ValueRange tensors, ValueRange more = {}) {
    Emitter::Values values = evaluate(sizes);
    for (Value tensor : tensors)
      values.push_back(memory.lookup(tensor));
    llvm::append_range(values, more);
    LLVM::BrOp::create(emitter, values, join);
  }

  void emit(IfOp op) {
    Block *blocks[] = {newBlock(), newBlock()};
    Block *join = newJoin(op.getDefines(), op.getResults());
    branch(emitter.holds(op.getCondition()), blocks[0], blocks[1]);
    for (auto [block, region] : llvm::zip_equal(blocks, op->getRegions())) {
      emitter.setInsertionPointToStart(block);
      emitBlock(region.front());
      auto yield = cast<YieldOp>(region.front().getTerminator());
      jump(join, yield.getSizes(), yield.getValues());
    }
    enterJoin(join, op.getDefines(), op.getResults());
  }

  /// Each carried tensor has two buffers, and an iteration fills the one that it does not read.
  /// One that is updated in place has one, which is filled before the loop, or else goes on in the
  /// memory of its first value.
  void emit(WhileOp op) {
    Block &body = op.getBody().front();
    auto yield = cast<YieldOp>(body.getTerminator());
    auto isInPlace = [&](OpOperand &next) {
      return ownership.ownerOf(body.getArgument(next.getOperandNumber()));
    };
    Emitter::Values initial;
    for (auto [input, argument] : llvm::zip_equal(op.getInputs(), body.getArguments()))
      initial.push_back(ownership.ownerOf(argument) == argument
                            ? copy(input, reserve(emitter.integer(bufferCount++), input.getType()))
                            : memory.lookup(input));
    initial.push_back(emitter.integer(0));
    Block *header = newJoin(op.getDefines(), op.getResults());
    Size turn = emitter.define(header->addArgument(integer, emitter.getLoc()), 2);
    jump(header, op.getInitial(), {}, initial);
    enterJoin(header, op.getDefines(), op.getResults());
    for (auto [argument, result] : llvm::zip_equal(body.getArguments(), op.getResults()))
      memory.map(argument, memory.lookup(result));
    Block *iteration = newBlock();
    Block *exit = newBlock();
    branch(emitter.holds(op.getCondition()), iteration, exit);

    emitter.setInsertionPointToStart(iteration);
    emitBlock(body);
    Emitter::Values carried;
    for (OpOperand &next : yield->getOpOperands()) {
      Value tensor = next.get();
      carried.push_back(isInPlace(next) ? memory.lookup(tensor)
                                        : copy(tensor, reserve(emitter.evaluate(turn + bufferCount),
                                                               tensor.getType())));
      bufferCount += 2;
    }
    carried.push_back(emitter.evaluate(1 - turn));
    jump(header, yield.getSizes(), {}, carried);
    emitter.setInsertionPointToStart(exit);
  }

  void emit(ReadStateOp op) {
    Shape shape = shapeOf(op.getType());
    Value sizes = array(evaluate(Shape(shape.size())));
    size_t function = edited.contains(op) ? offsetof(abi::HostTable, editState)
                                          : offsetof(abi::HostTable, readState);
    memory.map(op.getResult(),
               callHost(function, pointer, {numberIn(tables.states, op.getStateAttr()), sizes}));
    for (auto [dim, size] : llvm::enumerate(shape))
      if (std::optional<StringRef> name = size.symbolName())
        emitter.bind(*name, emitter.load(integer, sizes, dim));
  }

  void emit(WriteStateOp op) {
    Value shape = shapeToAllocate(shapeOf(op.getValue()));
    Value state = numberIn(tables.states, op.getStateAttr());
    Value owner = ownership.ownerOf(op.getValue());
    auto read = owner ? owner.getDefiningOp<ReadStateOp>() : nullptr;
    if (read && edited.contains(owner) && read.getState() == op.getState())
      callHost(offsetof(abi::HostTable, keepState), integer, {state, shape});
    else
      copy(op.getValue(), callHost(offsetof(abi::HostTable, writeState), pointer, {state, shape}));
  }

  void emitReturn() {
    SmallVector<std::pair<Value, Value>> writes;
    for (auto [index, tensor] : llvm::enumerate(source.front().getTerminator()->getOperands())) {
      auto number = source.getResultAttrOfType<IntegerAttr>(index, signature::kWrites);
      Value input = number ? source.getArgument(number.getInt()) : nullptr;
      if (input && ownership.ownerOf(tensor) != input)
        writes.emplace_back(tensor, memory.lookup(input));
      else if (!input && !filledOutputs.contains(index))
        copy(tensor, output(static_cast<int64_t>(index)));
    }
    // The new value of one input may lie in the memory of another.
    if (writes.size() > 1)
      for (auto [tensor, input] : writes)
        memory.map(tensor, copy(tensor, reserve(emitter.integer(bufferCount++), tensor.getType())));
    for (auto [tensor, input] : writes)
      copy(tensor, input);
    func::ReturnOp::create(emitter, emitter.integer(0));
  }

  exec::ProgramOp source;
  ModuleOp module;
  KernelWriter &kernels;
  ProgramTables &tables;
  SymbolTable &symbols;
  exec::Ownership ownership;
  Emitter emitter;
  Type pointer;
  Type integer;

  func::FuncOp entry;
  Block *failure = nullptr;
  IRMapping memory;
  /// The owners whose memory is overwritten.
  DenseSet<Value> edited;
  /// The dispatches that will share a launch.
  SmallVector<exec::DispatchOp> waiting;
  Emitter::Values waitingArguments;
  SmallVector<exec::Link, 0> links;
  DenseMap<Value, int64_t> bufferNumbers;
  DenseSet<size_t> filledOutputs;
  LLVM::AllocaOp words;
  int64_t mostWords = 1;
  int64_t bufferCount = 0;
  int64_t messageCount = 0;
  bool isComplete = true;
};

} // namespace

LogicalResult emitHostProgram(exec::ProgramOp program, StringRef symbol, ModuleOp module,
                              KernelWriter &kernels, ProgramTables &tables, SymbolTable &symbols) {
  return HostProgram(program, module, kernels, tables, symbols).emit(symbol);
}

} // namespace kiln
