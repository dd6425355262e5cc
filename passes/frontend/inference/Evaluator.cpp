#include "passes/frontend/inference/Evaluator.h"

#include "dialects/ts/Support.h"
#include "dialects/ts/operators/RandomStream.h"
#include "passes/frontend/inference/RowLists.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// The importer's stand-in for a constant that Kiln cannot hold. Constants are hoisted out of
/// branches, so only a use is an error.
bool isUnsupportedConstant(OperatorOp op) { return op && op.getCallee().starts_with("constant::"); }

} // namespace

bool Boundary::sees(const Size &size) const {
  bool all = true;
  size.forEachSymbol([&](StringRef name) {
    unsigned number = 0;
    name.split('.').second.getAsInteger(10, number);
    all &= number < firstSymbol;
  });
  return all;
}

Evaluator::Evaluator(Setting &setting, Block &entry, Location location)
    : builder(location, location.getContext()), setting(setting), openBlocks{&entry} {
  knowledge.facts = setting.facts;
  builder.setInsertionPointToEnd(&entry);
}

std::string Evaluator::freshSymbol(bool nonNegative) {
  return (nonNegative ? "n." : "$n.") + std::to_string(++symbolCount);
}

Evaluator::Datums Evaluator::evaluate(Block &block, ArrayRef<Datum> arguments) {
  for (auto [argument, datum] : llvm::zip_equal(block.getArguments(), arguments))
    environment[argument] = datum;
  Location location = builder.getLoc();
  llvm::SaveAndRestore enclosing(current);
  Datums results;
  for (Operation &op : block) {
    current = &op;
    builder.setLoc(op.getLoc());
    results = evaluateOrReport(&op);
    for (auto [result, datum] : llvm::zip(op.getResults(), results))
      environment[result] = datum;
  }
  builder.setLoc(location);
  return results;
}

Evaluator::Datums Evaluator::evaluateOrReport(Operation *op) {
  Datums operands;
  for (Value operand : op->getOperands()) {
    if (auto constant = operand.getDefiningOp<OperatorOp>(); isUnsupportedConstant(constant))
      setting.report.unsupported("a constant of type " + constant.getCallee().split("::").second,
                                 op);
    operands.push_back(environment.lookup(operand));
  }
  try {
    return evaluate(op, operands);
  } catch (const Refusal &refusal) {
    auto call = dyn_cast<OperatorOp>(op);
    std::string what = refusal.str();
    if (call && !StringRef(what).contains(';'))
      what += ", in " + call.getCallee().str();
    setting.report.unsupported(what, op);
  } catch (const Failure &) {
    // What follows an unknown value proves nothing.
    if (!setting.report.hasErrors())
      throw;
  }
  return Datums(op->getNumResults(), Kind::Unknown);
}

Evaluator::Datums Evaluator::evaluate(Operation *op, const Datums &operands) {
  return TypeSwitch<Operation *, Datums>(op)
      .Case([&](OperatorOp op) {
        if (isRandom(op.getCallee()))
          return Datums{draw(op.getCallee(), operands)};
        if (isSupported(op.getCallee())) {
          Datum result = callFromProgram(op.getCallee(), operands);
          return op.getNumResults() > 1 ? unpack(result, op.getNumResults()) : Datums{result};
        }
        if (!isUnsupportedConstant(op))
          setting.report.missingOperator(op.getCallee(), op);
        return Datums(op.getNumResults(), Kind::Unknown);
      })
      .Case([&](ConstantOp op) { return Datums{datumOf(op)}; })
      .Case([&](UninitializedOp) { return Datums{Kind::Undefined}; })
      .Case([&](ReadOp op) { return Datums{read(op)}; })
      .Case<ListOp, TupleOp>([&](Operation *op) { return Datums{assemble(op, operands)}; })
      .Case([&](DictOp op) { return Datums{makeDict(op, operands)}; })
      .Case([&](UnpackOp op) { return unpack(operands[0], op.getNumResults()); })
      .Case([&](ObjectOp) { return Datums{Datum::container(Kind::Object, Datum::tuple({}))}; })
      .Case([&](GetAttrOp op) { return Datums{getAttribute(operands[0], op.getField())}; })
      .Case([&](SetAttrOp op) {
        setAttribute(operands[0], op.getField(), operands[1]);
        return Datums();
      })
      .Case<GetStateOp, SetStateOp>([&](auto op) {
        std::shared_ptr<Cell> cell = states.lookup(op.getSymbolAttr().getAttr());
        if (!cell)
          unsupported("a state whose first value depends on a state");
        if (!operands.empty())
          write(cell, operands[0]);
        return Datums{cell->contents};
      })
      .Case([&](IfOp op) {
        Datum results = branch(integerOf(operands[0], /*asCondition=*/true), [&](bool holds) {
          return Datum::tuple(evaluate(op->getRegion(holds ? 0 : 1).front(), {}));
        });
        return results.parts().vec();
      })
      .Case([&](LoopOp op) { return loop(op, operands); })
      .Case<YieldOp, func::ReturnOp>([&](Operation *) { return operands; })
      .Default([&](Operation *op) -> Datums {
        unsupported(op->getName().getStringRef() + " before type inference");
      });
}

Datum Evaluator::callFromProgram(StringRef name, ArrayRef<Datum> arguments) {
  if (auto writer = writers().find(name); writer != writers().end())
    return callWriter(writer->second, arguments);
  if (std::optional<Datum> result = callAutograd(name, arguments))
    return *result;
  if (std::optional<Datum> result = callInTraining(name, arguments))
    return *result;
  return call(name, arguments);
}

// A key may be given twice. Setting the entries one by one finds that, but takes quadratic time.
Datum Evaluator::makeDict(DictOp op, const Datums &entries) {
  DenseSet<Attribute> fixedKeys;
  for (size_t i = 0; i < entries.size(); i += 2)
    if (auto key = op.getItems()[i].getDefiningOp<ConstantOp>();
        key && isa<StringAttr, IntegerAttr>(key.getValue()))
      fixedKeys.insert(key.getValue());
  if (2 * size_t{fixedKeys.size()} == entries.size())
    return assemble(op, entries);
  Datum dict = assemble(op, {});
  for (size_t i = 0; i < entries.size(); i += 2)
    call("aten::_set_item.str", {dict, entries[i], entries[i + 1]});
  return dict;
}

Evaluator::Datums Evaluator::unpack(const Datum &sequence, size_t count) {
  if (std::optional<Datums> items = unpackRows(*this, sequence, count))
    return *items;
  Datum items = inspect([&] {
    Datums given = as<Datum>(sequence).items();
    if (given.size() != count)
      reject("cannot unpack {0} values into {1}", {given.size(), count});
    return Datum::tuple(given);
  });
  return items.is(Kind::Unknown) ? Datums(count, items) : items.parts().vec();
}

Datum Evaluator::getAttribute(const Datum &object, StringRef name) {
  return inspect([&] {
    auto attributes = as<Datum>(as<Datum>(object).cell()->contents);
    const std::string *field = llvm::find(attributes.fields(), name);
    if (field == attributes.fields().end())
      reject("the object has no attribute '" + name + "'");
    return attributes.parts()[field - attributes.fields().begin()];
  });
}

void Evaluator::setAttribute(const Datum &object, StringRef name, const Datum &value) {
  inspect([&] {
    std::shared_ptr<Cell> cell = as<Datum>(object).cell();
    auto attributes = as<Datum>(cell->contents);
    Datums values = attributes.parts();
    std::vector<std::string> fields = attributes.fields();
    size_t position = llvm::find(fields, name) - fields.begin();
    if (position == fields.size()) {
      fields.push_back(name.str());
      values.emplace_back();
    }
    values[position] = value;
    write(cell, Datum::tuple(values, fields));
    return Datum();
  });
}

// One value stands for a parameter throughout, so that it is plainly the same tensor.
Datum Evaluator::read(ReadOp op) {
  Value &value = reads[op.getSymbolAttr()];
  if (!value) {
    OpBuilder::InsertionGuard guard(builder);
    if (lastRead)
      builder.setInsertionPointAfter(lastRead);
    else
      builder.setInsertionPointToStart(openBlocks.front());
    lastRead = builder.clone(*op);
    value = lastRead->getResult(0);
  }
  return Datum::itself(value);
}

void Evaluator::write(const std::shared_ptr<Cell> &cell, const Datum &contents) {
  if (cell->frozen)
    unsupported("changing a list, a dict or an object that may or may not be another one, "
                "depending on a run-time branch; copy it first");
  store(cell, contents);
}

void Evaluator::store(const std::shared_ptr<Cell> &cell, const Datum &contents) {
  if (openBlocks.size() > 1)
    journal.emplace_back(cell, cell->contents);
  cell->contents = contents;
}

Datum Evaluator::narrow(const Datum &datum) const {
  if (datum.is(Kind::Tensor)) {
    Value tensor = datum.tensor().identity();
    while (Value view = knowledge.reshaped.lookup(tensor))
      tensor = view;
    return tensor == datum.tensor().identity() ? datum : Datum::itself(tensor);
  }
  if (!datum.is(Kind::Choice))
    return datum;
  Datums alternatives = datum.parts();
  auto isLive = [](const Datum &alternative) { return !alternative.is(Kind::Undefined); };
  for (auto [index, alternative] : llvm::enumerate(alternatives)) {
    if (!isLive(alternative))
      continue;
    std::optional<bool> chosen = knowledge.facts.evaluate(equal(datum.tag(), index));
    if (chosen == true || llvm::count_if(alternatives, isLive) == 1)
      return narrow(alternative);
    if (chosen == false)
      alternative = Kind::Undefined;
  }
  if (llvm::count_if(alternatives, isLive) == 1)
    return narrow(*llvm::find_if(alternatives, isLive));
  return Datum::choice(datum.tag(), alternatives);
}

} // namespace kiln::ts
