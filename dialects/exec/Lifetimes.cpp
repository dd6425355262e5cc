#include "dialects/exec/Lifetimes.h"

#include "dialects/kiln/Signature.h"
#include "dialects/kiln/Symbols.h"

using namespace mlir;

namespace kiln::exec {

Lifetimes::Lifetimes(ProgramOp program) {
  program.walk([&](Operation *op) { times.try_emplace(op, times.size()); });
  program.walk([&](Operation *op) { visit(op); });
}

void Lifetimes::alias(Value value, Value source) {
  for (Value owner : owners.lookup(source))
    if (!llvm::is_contained(owners[value], owner))
      owners[value].push_back(owner);
}

void Lifetimes::visit(Operation *op) {
  auto dispatch = dyn_cast<DispatchOp>(op);
  // Joined dispatches run at the same time.
  Operation *last = op;
  for (DispatchOp each = dispatch; each; each = each.getJoined() ? dispatchAfter(each) : nullptr)
    last = each;
  for (Value operand : op->getOperands())
    for (Value owner : owners.lookup(operand)) {
      // What a loop reads from outside must last for every iteration.
      Operation *reader = last;
      for (auto loop = op->getParentOfType<WhileOp>();
           loop && !loop->isAncestor(owner.getDefiningOp());
           loop = loop->getParentOfType<WhileOp>())
        reader = loop;
      ends[owner] = std::max(ends[owner], times[reader]);
    }
  for (OpResult result : op->getResults()) {
    if (isa<Launch>(op)) {
      owners[result] = {result};
      ends[result] = times[last];
    }
    // A loop copies what it carries, so its result is no memory of its body's.
    if (isa<ReshapeOp, WhileOp>(op))
      alias(result, op->getOperand(result.getResultNumber()));
    if (isa<IfOp>(op))
      for (Region &branch : op->getRegions())
        alias(result, branch.front().getTerminator()->getOperand(result.getResultNumber()));
  }
}

DispatchOp dispatchAfter(DispatchOp dispatch) {
  Operation *next = dispatch->getNextNode();
  while (isa_and_present<ReshapeOp, ReadOp>(next))
    next = next->getNextNode();
  return dyn_cast_if_present<DispatchOp>(next);
}

Value skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

bool isKnownOnEntry(ProgramOp program, ArrayRef<Size> sizes) {
  SmallVector<std::string> known = inputSymbolsOf(program);
  bool all = true;
  for (const Size &size : sizes)
    size.forEachSymbol([&](StringRef name) { all &= llvm::is_contained(known, name); });
  return all;
}

OpResult resultForOutput(ProgramOp program, unsigned index) {
  Value returned = program.front().getTerminator()->getOperand(index);
  Value value = skipReshapes(returned);
  // The output is allocated at the launch, so its shape may use no symbol defined later.
  auto launch = value.getDefiningOp<Launch>();
  bool fits = launch && !launch.tiedOperand(cast<OpResult>(value)) &&
              !program.getResultAttr(index, signature::kWrites) &&
              (value == returned || isKnownOnEntry(program, shapeOf(returned)));
  return fits ? cast<OpResult>(value) : nullptr;
}

} // namespace kiln::exec
