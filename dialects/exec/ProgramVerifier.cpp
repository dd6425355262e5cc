// What a program must be for its host code to be right: sizes defined, and memory not overlapping.

#include "dialects/exec/Lifetimes.h"
#include "dialects/exec/Ownership.h"
#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"

using namespace mlir;

namespace kiln::exec {
namespace {

LogicalResult verifyTies(DispatchOp op) {
  ArrayRef<int64_t> ties = op.getTies().value_or(ArrayRef<int64_t>());
  auto isOperand = [&](int64_t tie) { return tie >= -1 && tie < std::ssize(op.getInputs()); };
  return Constraints(op).need(ties.size() <= op.getNumResults() && llvm::all_of(ties, isOperand),
                              "to tie only results and operands that it has");
}

LogicalResult verifyUpdates(ProgramOp program) {
  Ownership ownership(program);
  WalkResult walk = program.walk([&](Operation *op) -> WalkResult {
    auto dispatch = dyn_cast<DispatchOp>(op);
    auto isSound = [&](OpResult result) {
      return ownership.ownerOf(result) || (dispatch && !dispatch.tiedOperand(result));
    };
    return LogicalResult(Constraints(op).need(
        !isa<DispatchOp, ExtendOp>(op) || llvm::all_of(op->getResults(), isSound),
        "to overwrite only the last use of memory that a loop, a state or a written input owns"));
  });
  return failure(walk.wasInterrupted());
}

LogicalResult verifyFits(OpResult result, Operation *buffer, ProgramOp program) {
  Constraints constraints(result.getOwner());
  constraints.need(buffer != nullptr && buffer->getParentOp() == program, "buffers of its program");
  if (auto arena = dyn_cast_if_present<ArenaBufferOp>(buffer)) {
    Size bytes = bytesOf(result.getType());
    auto holds = [&](const Size &size) { return size == bytes || lessOrEqual(bytes, size) == 1; };
    constraints.need(llvm::any_of(arena.getBytes(), holds),
                     "a buffer of " + bytes.str() + " bytes");
  }
  if (auto output = dyn_cast_if_present<OutputBufferOp>(buffer))
    constraints.need(output.getIndex() < program.getNumResults() &&
                         resultForOutput(program, output.getIndex()) == result,
                     "to fill an output's buffer with that output");
  return constraints;
}

LogicalResult verifyBuffers(ProgramOp program, ArrayRef<Launch> launches) {
  for (ArenaBufferOp buffer : program.getOps<ArenaBufferOp>())
    if (!isKnownOnEntry(program, buffer.getBytes()))
      return buffer.emitOpError("needs sizes that the program's arguments give");
  Lifetimes lifetimes(program);
  DenseMap<Value, Value> occupants;
  for (Launch launch : launches) {
    auto untied = llvm::filter_to_vector(launch->getResults(),
                                         [&](OpResult each) { return !launch.tiedOperand(each); });
    if (untied.size() != launch.getBuffers().size())
      return launch.emitOpError("needs a buffer for each result that is not tied");
    for (auto [result, buffer] : llvm::zip_equal(untied, launch.getBuffers())) {
      if (failed(verifyFits(result, buffer.getDefiningOp(), program)))
        return failure();
      Value earlier = std::exchange(occupants[buffer], result);
      if (earlier && lifetimes.end(earlier) >= lifetimes.start(result))
        return launch.emitOpError("overwrites a buffer whose contents are still needed")
                   .attachNote(earlier.getLoc())
               << "they were written here";
    }
  }
  return success();
}

} // namespace

LogicalResult ProgramOp::verifyRegions() {
  if (isExternal())
    return success();
  if (!Constraints(*this)
           .need(llvm::all_of(getArgumentTypes(), isCoreTensor), "tensors as its arguments")
           .need(isa<ReturnOp>(front().back()), "to end in exec.return"))
    return failure();
  SmallVector<Launch> launches;
  WalkResult walk = getBody().walk([&](Operation *op) -> WalkResult {
    if (!op->hasTrait<trait::Steers>() && !isa<ReshapeOp>(op))
      return op->emitOpError("belongs in a kernel, not in a program");
    if (auto launch = dyn_cast<Launch>(op))
      launches.push_back(launch);
    auto dispatch = dyn_cast<DispatchOp>(op);
    return dispatch ? verifyTies(dispatch) : success();
  });
  if (walk.wasInterrupted() || failed(verifySymbolsAreDefined(*this)) ||
      failed(signature::verifyWrites(*this)) || failed(verifyUpdates(*this)))
    return failure();
  bool isPlanned = llvm::any_of(launches, [](Launch op) { return !op.getBuffers().empty(); });
  return isPlanned ? verifyBuffers(*this, launches) : success();
}

LogicalResult CallOp::verify() {
  return Constraints(*this)
      .need(ExternOp::isValidSymbol(getSymbol()), "the name of a C function")
      .need((*this)->getParentOfType<ProgramOp>() != nullptr, "to be in a program");
}

LogicalResult ExtendOp::verify() {
  return Constraints(*this).need(dtypeOf(getInput()) == dtypeOf(getType()), "to keep the dtype");
}

LogicalResult PreserveOp::verify() {
  return Constraints(*this).need(dtypeOf(getOffsets()) == DType::I64, "i64 offsets");
}

LogicalResult ReturnOp::verify() {
  auto function = cast<FunctionOpInterface>((*this)->getParentOp());
  return Constraints(*this).need(getValues().getTypes() == function.getResultTypes(),
                                 "a value of each result's type");
}

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  auto program = (*this)->getParentOfType<ProgramOp>();
  Constraints constraints(*this);
  if (!constraints.need(kernel != nullptr, "a kernel")
           .need(program != nullptr, "to be in a program"))
    return failure();
  auto canFault = [](Operation &op) { return !faultMessage(&op).empty(); };
  int64_t faults = llvm::count_if(kernel.front(), canFault);
  return constraints
      .need(kernel.getArgumentTypes() == getInputs().getTypes() &&
                kernel.getResultTypes() == getResultTypes(),
            "a kernel of its types")
      .need(kernel.getSizesAttr() == getSizesAttr(), "its kernel's sizes")
      .need(kernel.getTiesAttr() == getTiesAttr(), "its kernel's ties")
      .need(faults == (getFaults() ? std::ssize(getFaultsAttr()) : 0),
            "a message for each of its kernel's " + Twine(faults) + " faults")
      .need(preparesWeights(kernel) == preparesWeights(program),
            "a kernel that prepares weights if its program does, and only then");
}

LogicalResult WeightOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<Type> inputs;
  for (auto source : getSources().getAsRange<FlatSymbolRefAttr>()) {
    auto param = symbols.lookupNearestSymbolFrom<ParamOp>(*this, source);
    if (!param)
      return emitOpError("needs parameters as its sources");
    inputs.push_back(param.storedType());
  }
  auto prepare = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getPrepareAttr());
  return Constraints(*this).need(prepare && !isa<KernelOp>(prepare) && preparesWeights(prepare) &&
                                     prepare.getFunctionType() ==
                                         FunctionType::get(getContext(), inputs, getType()),
                                 "a function of its types that prepares weights");
}

} // namespace kiln::exec
