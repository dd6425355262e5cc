// Registration, syntax, and what ops answer in a line or two.

#include "dialects/exec/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

/// `RESULT -> OPERAND, ...`
static ParseResult parseTies(OpAsmParser &parser, DenseI64ArrayAttr &ties) {
  SmallVector<int64_t> operands;
  ParseResult parsed = parser.parseCommaSeparatedList([&]() -> ParseResult {
    uint16_t result = 0, operand = 0;
    if (parser.parseInteger(result) || parser.parseArrow() || parser.parseInteger(operand))
      return failure();
    operands.resize(std::max<size_t>(operands.size(), result + 1), -1);
    operands[result] = operand;
    return success();
  });
  ties = parser.getBuilder().getDenseI64ArrayAttr(operands);
  return parsed;
}

static void printTies(OpAsmPrinter &printer, Operation *, DenseI64ArrayAttr ties) {
  llvm::ListSeparator comma;
  for (auto [result, operand] : llvm::enumerate(ties.asArrayRef()))
    if (operand >= 0)
      printer << StringRef(comma) << result << " -> " << operand;
}

#include "dialects/exec/Dialect.cpp.inc"
#include "dialects/exec/Launch.cpp.inc"
#include "dialects/exec/Target.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/exec/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/exec/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/exec/Ops.cpp.inc"

namespace kiln::exec {

void ExecDialect::initialize() {
  addAttributes<PackingAttr>();
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/exec/Ops.cpp.inc"
      >();
}

LogicalResult ExecDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kTarget && isa<ModuleOp>(op) && isa<Target>(attribute.getValue()))
    return success();
  if (attribute.getName() == kPrepares && isa<FunctionOpInterface>(op) &&
      isa<UnitAttr>(attribute.getValue()))
    return success();
  return op->emitOpError() << "cannot have this " << attribute.getName() << ": a module has a "
                           << "target as '" << kTarget << "', and a function may have '"
                           << kPrepares << "'";
}

Target targetOf(Operation *op) {
  auto target = (isa<ModuleOp>(op) ? op : op->getParentOp())->getAttrOfType<Target>(kTarget);
  return target && preparesWeights(op) ? target.host() : target;
}

template <typename Op>
static ParseResult parseFunction(OpAsmParser &parser, OperationState &state) {
  auto buildType = [](Builder &builder, ArrayRef<Type> inputs, ArrayRef<Type> results, auto,
                      std::string &) { return builder.getFunctionType(inputs, results); };
  return function_interface_impl::parseFunctionOp(
      parser, state, /*allowVariadic=*/false, Op::getFunctionTypeAttrName(state.name), buildType,
      Op::getArgAttrsAttrName(state.name), Op::getResAttrsAttrName(state.name));
}

template <typename Op>
static void printFunction(OpAsmPrinter &printer, Op op) {
  function_interface_impl::printFunctionOp(printer, op, /*isVariadic=*/false,
                                           op.getFunctionTypeAttrName(), op.getArgAttrsAttrName(),
                                           op.getResAttrsAttrName());
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<KernelOp>(parser, state);
}

ParseResult ProgramOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseFunction<ProgramOp>(parser, state);
}

void KernelOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }
void ProgramOp::print(OpAsmPrinter &printer) { printFunction(printer, *this); }

Type WeightOp::storedType() { return getType(); }

void DispatchOp::build(OpBuilder &builder, OperationState &state, KernelOp kernel,
                       ValueRange inputs, ArrayAttr faults) {
  build(builder, state, kernel.getResultTypes(), FlatSymbolRefAttr::get(kernel), inputs,
        /*buffers=*/{}, kernel.getSizesAttr(), kernel.getTiesAttr(), faults, /*joined=*/nullptr);
}

Value DispatchOp::tiedOperand(OpResult result) {
  ArrayRef<int64_t> ties = getTies().value_or(ArrayRef<int64_t>());
  unsigned number = result.getResultNumber();
  return number < ties.size() && ties[number] >= 0 ? getInputs()[ties[number]] : Value();
}

Value DispatchOp::memoryOf(OpResult result) {
  if (Value operand = tiedOperand(result); operand || getBuffers().empty())
    return operand;
  return getBuffers()[llvm::count_if(getResults().take_front(result.getResultNumber()),
                                     [&](OpResult before) { return !tiedOperand(before); })];
}

/// Until its results have memory a dispatch is pure, so equal ones can be merged.
void DispatchOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getTies() || !getBuffers().empty())
    effects.emplace_back(MemoryEffects::Write::get());
}

Value CallOp::tiedOperand(OpResult) { return nullptr; }

Value CallOp::memoryOf(OpResult result) {
  return getBuffers().empty() ? Value() : getBuffers()[result.getResultNumber()];
}

void CallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (!getBuffers().empty())
    effects.emplace_back(MemoryEffects::Write::get());
}

} // namespace kiln::exec
