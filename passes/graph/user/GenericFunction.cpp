#include "passes/graph/user/GenericFunction.h"

#include "dialects/kiln/Signature.h"
#include "dialects/ts/Ops.h"
#include "kiln/rewrites.h"
#include "passes/frontend/Passes.h"
#include "passes/graph/Driver.h"
#include "passes/graph/user/Norms.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;

namespace kiln {
namespace {

/// The front end wants an input's sizes to be names, and those inside a model are any expression.
class SizeNames {
public:
  Type disguise(Type type) {
    Shape shape = shapeOf(type);
    for (Size &size : shape) {
      if (size.isConstant())
        continue;
      size_t number = llvm::find(sizes, size) - sizes.begin();
      if (number == sizes.size())
        sizes.push_back(size);
      size = Size::symbol("size" + std::to_string(number));
    }
    return ts::TensorType::get(type.getContext(), shape, dtypeOf(type));
  }

  void restoreIn(func::FuncOp function) const {
    MLIRContext *context = function.getContext();
    AttrTypeReplacer replacer;
    replacer.addReplacement(
        [&](SizeAttr size) { return SizeAttr::get(context, restore(size.getValue())); });
    replacer.addReplacement(
        [&](ShapeAttr shape) { return ShapeAttr::get(context, restoreAll(shape.getValue())); });
    replacer.addReplacement([&](RankedTensorType type) {
      return std::pair<Type, WalkResult>(
          tensorType(restoreAll(shapeOf(type)), dtypeOf(type), context), WalkResult::skip());
    });
    replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
  }

private:
  Size restore(const Size &size) const {
    return size.substitute([&](StringRef name) -> std::optional<Size> {
      size_t number = 0;
      if (!name.consume_front("size") || name.getAsInteger(10, number) || number >= sizes.size())
        return std::nullopt;
      return sizes[number];
    });
  }

  Shape restoreAll(Shape shape) const {
    for (Size &size : shape)
      size = restore(size);
    return shape;
  }

  Shape sizes;
};

/// Leaves tensor ops, and the checks that only the sizes of a call can settle.
LogicalResult requireStraightLine(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    auto check = dyn_cast<CheckOp>(op);
    if (!check && !isPure(&op))
      return op.emitError() << "it has control flow, state, random numbers or sizes that depend on "
                            << "data (" << op.getName().getStringRef() << ")";
    if (check && check.getCondition() == 0)
      return op.emitError(check.getMessage());
    if (check && check.getCondition().isConstant())
      check.erase();
  }
  return success();
}

/// What a function writes to its arguments is not seen outside a rewrite.
void dropWrites(func::FuncOp function) {
  llvm::BitVector writes(function.getNumResults());
  for (unsigned index : llvm::seq(function.getNumResults()))
    writes[index] = function.getResultAttr(index, signature::kWrites) != nullptr;
  function.front().getTerminator()->eraseOperands(writes);
  (void)function.eraseResults(writes);
}

void tidy(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateViewPatterns(patterns);
  populateElementwisePatterns(patterns);
  applyRewrites(function, std::move(patterns));
}

void simplify(func::FuncOp function, bool withWeights) {
  RewritePatternSet patterns(function.getContext());
  populateSimplifyPatterns(patterns);
  // Rewrites know a weight by its `kiln.read`, so one stands in for each argument meanwhile.
  DenseMap<Attribute, Value> arguments;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  if (withWeights)
    for (BlockArgument argument : function.getArguments()) {
      auto read = ReadOp::create(builder, function.getLoc(), argument.getType(),
                                 "argument " + std::to_string(argument.getArgNumber()));
      argument.replaceAllUsesWith(read);
      arguments[read.getSymbolAttr()] = argument;
    }
  applyRewrites(function, std::move(patterns));
  for (ReadOp read : llvm::make_early_inc_range(function.getOps<ReadOp>()))
    if (Value argument = arguments.lookup(read.getSymbolAttr())) {
      read.replaceAllUsesWith(argument);
      read.erase();
    }
}

void bringInto(GenericFunction::Form form, func::FuncOp function) {
  using enum GenericFunction::Form;
  if (form == Simplified || form == SimplifiedWithWeights)
    return simplify(function, form == SimplifiedWithWeights);
  tidy(function);
  if (form == Plain)
    return;
  (form == NormsFormed ? formNorms : spellOutNorms)(function.front());
  tidy(function);
}

bool hasEquation(const Size &size) {
  return llvm::any_of(size.variableTerms(), [](const Size::Term &term) {
    return llvm::any_of(term.factors, [](const auto &atom) {
      return atom->kind == Atom::Kind::Equal || llvm::any_of(atom->operands, hasEquation);
    });
  });
}

bool isCheckedBefore(Operation *place, SizeAttr condition) {
  for (; !isa<func::FuncOp>(place); place = place->getParentOp())
    for (Operation *op = place; op; op = op->getPrevNode())
      if (auto check = dyn_cast<CheckOp>(op); check && check.getConditionAttr() == condition)
        return true;
  return false;
}

} // namespace

std::optional<Size> GenericFunction::Instance::unmetAssumptionAt(Operation *place) const {
  for (CheckOp check : body->getOps<CheckOp>())
    if (hasEquation(check.getCondition()) && !isCheckedBefore(place, check.getConditionAttr()))
      return check.getCondition();
  return std::nullopt;
}

SmallVector<Value> GenericFunction::Instance::inlineAt(Graph &graph, ValueRange arguments) const {
  IRMapping copies;
  copies.map(body->getArguments(), arguments);
  for (Operation &op : body->without_terminator())
    graph.builder.clone(op, copies);
  return llvm::map_to_vector(results, [&](Value result) { return copies.lookup(result); });
}

GenericFunction::GenericFunction(func::FuncOp source) : source(source) {
  for (Type type : source.getArgumentTypes())
    exampleTypes.push_back(ts::coreTypeOf(type));
}

const GenericFunction::Instance &GenericFunction::at(TypeRange types, Form form) {
  auto [entry, isNew] = instances.try_emplace(
      {TupleType::get(source.getContext(), types).getAsOpaquePointer(), form});
  if (isNew)
    entry->second = specialize(types, form);
  return entry->second;
}

GenericFunction::Instance GenericFunction::specialize(TypeRange types, Form form) {
  auto original = source->getParentOfType<ModuleOp>();
  Instance instance{.module = ModuleOp::create(source.getLoc())};
  instance.module.get()->setAttrs(original->getAttrDictionary());
  for (ParamOp param : original.getOps<ParamOp>())
    instance.module->push_back(param.clone());
  func::FuncOp function = source.clone();
  instance.module->push_back(function);

  SizeNames names;
  for (auto [argument, type] : llvm::zip_equal(function.getArguments(), types))
    argument.setType(names.disguise(type));
  function.setType(FunctionType::get(source.getContext(), function.front().getArgumentTypes(),
                                     function.getResultTypes()));

  ScopedDiagnosticHandler capture(source.getContext(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && instance.problem.empty())
      instance.problem = diagnostic.str();
  });
  PassManager passes(instance.module.get()->getName());
  buildFrontendPipeline(passes);
  if (failed(passes.run(*instance.module)))
    return instance;
  function = *instance.module->getOps<func::FuncOp>().begin();
  names.restoreIn(function);
  if (failed(requireStraightLine(function.front())))
    return instance;
  dropWrites(function);
  bringInto(form, function);
  instance.body = &function.front();
  instance.results = instance.body->getTerminator()->getOperands();
  return instance;
}

} // namespace kiln
