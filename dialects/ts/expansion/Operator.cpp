#include "dialects/ts/expansion/Operator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Rank = Participant::Rank;

std::string qualified(StringRef name) {
  return name.contains("::") ? name.str() : ("aten::" + name).str();
}

void expandBraces(StringRef pattern, std::vector<std::string> &names) {
  if (!pattern.contains('{')) {
    names.push_back(qualified(pattern));
    return;
  }
  auto [head, rest] = pattern.split('{');
  auto [list, tail] = rest.split('}');
  llvm::SmallVector<StringRef> alternatives;
  list.split(alternatives, ',');
  for (StringRef alternative : alternatives)
    expandBraces((head + alternative + tail).str(), names);
}

/// `aten::add.Tensor` for `aten::add_.Tensor`, and `aten::__or__` for `aten::__ior__`.
std::optional<std::string> functionalNameOf(StringRef name) {
  StringRef overload = name.substr(name.find('.'));
  StringRef base = name.drop_back(overload.size());
  if (base.consume_front("aten::__i"))
    return ("aten::__" + base + overload).str();
  if (base.ends_with("__") || !base.consume_back("_"))
    return std::nullopt;
  return (base + overload).str();
}

void checkArity(ArrayRef<Role> roles, size_t count) {
  bool variadic = !roles.empty() && roles.back() == Role::Rest;
  if (variadic ? count + 1 < roles.size() : count != roles.size())
    unsupported(llvm::Twine(count) + " arguments in place of " + llvm::Twine(roles.size()));
}

/// Converts the results that are still in the computation dtype.
Datum rounded(const Datum &result, const PromotionPlan &plan) {
  if (result.is(Kind::Tensor) && result.tensor().dtype() == plan.computation)
    return result.tensor().to(plan.result);
  if (!result.is(Kind::Tuple))
    return result;
  std::vector<Datum> items;
  for (const Datum &item : result.parts())
    items.push_back(rounded(item, plan));
  return Datum::tuple(std::move(items));
}

} // namespace

Operator::Operator(std::string name, Promotion promotion, Definition definition)
    : firstName(std::move(name)), promotion(promotion), definition(std::move(definition)),
      isDense(promotion != Promotion::None) {}

Operator &Operator::aliases(Aliasing kind) {
  resultAliasing = kind;
  return *this;
}

Operator &Operator::dense() {
  isDense = true;
  return *this;
}

Operator &Operator::onNumbers(Definition numbers) {
  numberDefinition = std::move(numbers);
  return *this;
}

Operator &Operator::promotesBy(Promotion (*choose)(ArrayRef<Datum>)) {
  choosePromotion = choose;
  return *this;
}

bool Operator::isOperand(size_t argument) const {
  return argument < definition.roles.size() && definition.roles[argument] == Role::Operand;
}

std::vector<Datum> Operator::operandsOf(ArrayRef<Datum> arguments) const {
  std::vector<Datum> operands;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    if (!isOperand(index))
      continue;
    auto given = as<Datum>(argument);
    for (const Datum &item : given.is(Kind::List) ? given.items() : std::vector{given})
      if (auto operand = as<Datum>(item); operand.isNumber() || operand.is(Kind::Tensor))
        operands.push_back(operand);
  }
  return operands;
}

std::optional<PromotionPlan> Operator::plan(ArrayRef<Datum> arguments) const {
  checkArity(definition.roles, arguments.size());
  std::vector<Datum> operands = operandsOf(arguments);
  if (operands.empty())
    return std::nullopt;
  // With no other tensor, PyTorch can only have been given the boxed scalars as tensors.
  bool hasTensor = llvm::any_of(operands, [](const Datum &x) { return x.is(Kind::Tensor); });
  llvm::SmallVector<Participant> participants;
  for (const Datum &operand : operands) {
    if (operand.isNumber()) {
      bool isTensor = operand.is(Kind::Boxed) && !hasTensor;
      participants.push_back({operand.scalar().dtype(), isTensor ? Rank::ZeroDim : Rank::Scalar});
    } else {
      Tensor tensor = operand.tensor();
      participants.push_back({tensor.dtype(), tensor.rank() ? Rank::Dimensioned : Rank::ZeroDim});
    }
  }
  return planPromotion(choosePromotion ? choosePromotion(arguments) : promotion, participants,
                       defaultDType());
}

Datum Operator::expand(ArrayRef<Datum> arguments) const {
  Expansion &expansion = Expansion::current();
  expansion.aliasing = resultAliasing;
  expansion.dense = isDense;
  std::optional<PromotionPlan> promoted = plan(arguments);
  if (numberDefinition && promoted &&
      llvm::all_of(operandsOf(arguments), [](const Datum &x) { return x.isNumber(); })) {
    checkArity(numberDefinition->roles, arguments.size());
    ArgumentReader reader(arguments, std::nullopt);
    return Datum::boxed(numberDefinition->run(reader).scalar());
  }
  ArgumentReader reader(arguments, promoted);
  Datum result = definition.run(reader);
  return promoted ? rounded(result, *promoted) : result;
}

Datum Callee::expand(ArrayRef<Datum> arguments) const {
  Datum result = functional->expand(arguments);
  if (!inPlace || functional->aliasing() == Aliasing::View || arguments.empty())
    return result;
  auto target = as<Datum>(arguments.front());
  if (target.is(Kind::Boxed) || result.isSameAs(target))
    return result;
  Tensor self = target.tensor();
  Tensor value = result.tensor();
  if (!canCast(value.dtype(), self.dtype()))
    reject("a result of dtype " + nameOf(value.dtype()) + " cannot be stored in a tensor of " +
           nameOf(self.dtype()));
  return withShape(value, self.shape(), "the result").to(self.dtype());
}

Operator &OperatorTable::define(StringRef names, Promotion promotion, Definition definition) {
  std::vector<std::string> expanded;
  for (StringRef pattern : llvm::split(names, ' '))
    expandBraces(pattern, expanded);
  Operator &defined = operators.emplace_back(expanded.front(), promotion, std::move(definition));
  for (const std::string &name : expanded)
    byName[name] = &defined;
  return defined;
}

std::optional<Callee> OperatorTable::lookup(StringRef name) const {
  auto entry = byName.find(name);
  bool inPlace = entry == byName.end();
  if (inPlace)
    entry = byName.find(functionalNameOf(name).value_or(""));
  if (entry == byName.end())
    return std::nullopt;
  return Callee{entry->second, entry->first(), inPlace};
}

std::vector<StringRef> OperatorTable::names() const {
  std::vector<StringRef> sorted(byName.keys().begin(), byName.keys().end());
  llvm::sort(sorted);
  return sorted;
}

Datum callOperator(StringRef name, ArrayRef<Datum> arguments) {
  std::optional<Callee> callee = OperatorTable::get().lookup(qualified(name));
  if (!callee)
    unsupported("a definition that calls " + name);
  llvm::SaveAndRestore aliasing(Expansion::current().aliasing);
  llvm::SaveAndRestore dense(Expansion::current().dense);
  return callee->expand(arguments);
}

} // namespace kiln::ts
