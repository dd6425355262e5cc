#include "passes/graph/user/PdllMatcher.h"

#include "passes/graph/user/Comparison.h"
#include "passes/graph/user/Neighbours.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

using Next = function_ref<bool()>;

SetVector<Operation *> partsOf(Operation *start) {
  SetVector<Operation *> parts;
  parts.insert(start);
  for (size_t next = 0; next < parts.size(); ++next)
    for (Value part : parts[next]->getOperands())
      parts.insert(part.getDefiningOp());
  return parts;
}

Attribute fixedAttribute(pdl::OperationOp op, StringRef name) {
  for (auto [each, value] : llvm::zip_equal(op.getAttributeValueNames(), op.getAttributeValues()))
    if (auto attribute = value.getDefiningOp<pdl::AttributeOp>();
        attribute && cast<StringAttr>(each) == name)
      return attribute.getValueAttr();
  return nullptr;
}

/// Such as `kiln.map add`.
std::string kindOf(StringRef name, Attribute function) {
  auto known = dyn_cast_if_present<FunctionAttr>(function);
  return known ? (name + " " + stringifyEnum(known.getValue())).str() : name.str();
}

std::string kindOf(Operation *op) {
  return op ? kindOf(op->getName().getStringRef(), op->getAttr("function")) : "input";
}

/// What a list of variables takes of a list of values or of types. A range takes the surplus.
template <typename Item>
std::optional<SmallVector<Entity>> share(ValueRange variables, ArrayRef<Item> items,
                                         SmallVector<Item, 1> Entity::*member) {
  SmallVector<Entity> shares;
  for (auto [position, variable] : llvm::enumerate(variables)) {
    size_t later = variables.size() - position - 1;
    size_t count = isa<pdl::RangeType>(variable.getType()) ? items.size() - later : 1;
    if (count > items.size())
      return std::nullopt;
    llvm::append_range(shares.emplace_back().*member, items.take_front(count));
    items = items.drop_front(count);
  }
  return items.empty() ? std::optional(shares) : std::nullopt;
}

} // namespace

/// Each step binds what it can and calls `next`. It gives true to end the search.
class Matcher::Search {
public:
  Search(Matcher &matcher, const Site &site, Accept accept)
      : matcher(matcher), site(site), accept(accept) {}

  LogicalResult run() {
    bind(matcher.starts.front(), Entity::of(site.root),
         [&] { return findOthers(ArrayRef(matcher.starts).drop_front()); });
    return failure(hasFailed);
  }

private:
  /// Less than most of a pattern is found all over a graph.
  bool miss(function_ref<std::string()> reason, int progress = 0) {
    if (skippedReshapes == 0 && 2 * matchedOps > matcher.opCount)
      site.miss.note(matchedOps + progress, reason());
    return false;
  }

  bool findOthers(ArrayRef<pdl::OperationOp> starts) {
    if (starts.empty())
      return checkConstraints();
    pdl::OperationOp start = starts.front();
    SmallVector<Value> sources;
    for (Operation *part : partsOf(start))
      sources.append(bindings.lookup(part->getResult(0)).values);
    for (Operation *op : opsDownstreamOf(sources, site.root->getBlock())) {
      bool isTaken = llvm::any_of(matcher.starts,
                                  [&](Value other) { return bindings.lookup(other).op == op; });
      if (!isTaken && bind(start, Entity::of(op), [&] { return findOthers(starts.drop_front()); }))
        return true;
    }
    return false;
  }

  bool checkConstraints() {
    if (skippedReshapes > 0) {
      site.miss.note(matchedOps, "it has a kiln.reshape between two of the pattern's ops, which "
                                 "Reshape(...) would match");
      return false;
    }
    int passed = 0;
    for (auto call : matcher.pattern.getOps<pdl::ApplyNativeConstraintOp>()) {
      SmallVector<Entity> arguments = entitiesOf(call.getArgs(), bindings);
      FailureOr<bool> holds = callConstraint(call, call.getName(), Arguments(arguments));
      if (failed(holds))
        return hasFailed = true;
      ++passed;
      if (*holds == call.getIsNegated())
        return miss([&] { return describe(call, arguments); }, passed);
    }
    return accept(bindings);
  }

  static std::string describe(pdl::ApplyNativeConstraintOp call, ArrayRef<Entity> arguments) {
    for (const Constraint &constraint : constraints())
      if (constraint.name == call.getName() && !constraint.otherwise.empty())
        return constraint.otherwise.str();
    std::string text;
    llvm::raw_string_ostream out(text);
    out << call.getName() << "(";
    llvm::interleaveComma(arguments, out, [&](const Entity &entity) {
      if (entity.attribute)
        entity.attribute.print(out, /*elideType=*/true);
      llvm::interleaveComma(entity.values, out, [&](Value value) {
        out << kindOf(value.getDefiningOp()) << ": " << kiln::nameOf(dtypeOf(value)) << " "
            << toString(shapeOf(value));
      });
    });
    out << (call.getIsNegated() ? ") holds" : ") does not hold");
    return text;
  }

  bool bind(Value variable, const Entity &entity, Next next) {
    if (--stepsLeft < 0)
      return true;
    if (auto known = bindings.find(variable); known != bindings.end()) {
      if (known->second == entity)
        return next();
      return miss([] { return "it has two things where the pattern has one twice"; }, 1);
    }
    bindings[variable] = entity;
    bool isDone = constrain(variable.getDefiningOp(), entity, next);
    bindings.erase(variable);
    return isDone;
  }

  bool bindEach(ValueRange variables, ArrayRef<Entity> entities, Next next) {
    if (variables.empty())
      return next();
    return bind(variables.front(), entities.front(),
                [&] { return bindEach(variables.drop_front(), entities.drop_front(), next); });
  }

  bool constrain(Operation *definition, const Entity &entity, Next next) {
    auto ofTypes = [&](Value variable, TypeRange types) {
      return variable ? bind(variable, {.types = llvm::to_vector<1>(types)}, next) : next();
    };
    auto ifTypesFit = [&](bool fit) {
      return fit ? next() : miss([] { return "a type is not the pattern's"; });
    };
    return TypeSwitch<Operation *, bool>(definition)
        .Case<pdl::OperandOp, pdl::OperandsOp>([&](auto operand) {
          return ofTypes(operand.getValueType(), ValueRange(entity.values).getTypes());
        })
        .Case([&](pdl::AttributeOp attribute) {
          auto typed = dyn_cast<TypedAttr>(entity.attribute);
          return attribute.getValueType()
                     ? typed && ofTypes(attribute.getValueType(), typed.getType())
                     : next();
        })
        .Case([&](pdl::TypeOp type) {
          return ifTypesFit(type.getConstantType().value_or(entity.types[0]) == entity.types[0]);
        })
        .Case([&](pdl::TypesOp types) {
          ArrayAttr fixed = types.getConstantTypesAttr();
          return ifTypesFit(!fixed || llvm::equal(fixed.getAsValueRange<TypeAttr>(), entity.types));
        })
        .Case<pdl::ResultOp, pdl::ResultsOp>([&](auto result) {
          return constrainResult(result.getParent(), result.getIndex(), entity.values, next);
        })
        .Case([&](pdl::OperationOp op) {
          auto composite = matcher.composites.find(op);
          return composite == matcher.composites.end()
                     ? constrainOp(op, entity.op, next)
                     : constrainComposite(op, *composite->second, entity, next);
        })
        .Default(false);
  }

  /// Without a `number`, `values` are all the results. A composite may be no op at all.
  bool constrainResult(Value parent, std::optional<uint32_t> number, ArrayRef<Value> values,
                       Next next) {
    Operation *op = values.empty() ? nullptr : values.front().getDefiningOp();
    if (!op)
      return values.size() == 1 && bind(parent, {.values = {values.front()}}, next);
    bool fits = number
                    ? values.size() == 1 && cast<OpResult>(values[0]).getResultNumber() == *number
                    : llvm::equal(op->getResults(), values);
    return fits && (bind(parent, Entity::of(op), next) || lookPastReshape(parent, op, next));
  }

  /// Only to say what stands in the way: the pattern's builders count on the shapes that it names.
  bool lookPastReshape(Value wanted, Operation *op, Next next) {
    Operation *source = isa<ReshapeOp>(op) ? op->getOperand(0).getDefiningOp() : nullptr;
    if (!source || bindings.contains(wanted))
      return false;
    ++skippedReshapes;
    bool isDone = bind(wanted, Entity::of(source), next);
    --skippedReshapes;
    return isDone;
  }

  bool counted(Next next) {
    ++matchedOps;
    bool isDone = next();
    --matchedOps;
    return isDone;
  }

  bool constrainComposite(pdl::OperationOp wanted, Composite &composite, const Entity &entity,
                          Next next) {
    if (entity.values.size() != 1)
      return false;
    NearMiss inside;
    bool isFound = false;
    bool isDone = composite.match(
        entity.values[0], settingOf(wanted), inside, [&](Value input, Attribute setting) {
          isFound = true;
          auto bindSetting = [&] {
            return setting
                       ? bindEach(wanted.getAttributeValues(), Entity{.attribute = setting}, next)
                       : next();
          };
          return counted(
              [&] { return bind(wanted.getOperandValues()[0], {.values = {input}}, bindSetting); });
        });
    if (isFound)
      return isDone;
    StringRef name = wanted.getOpName()->drop_front(kCompositePrefix.size());
    if (!inside.reason.empty())
      return counted(
          [&] { return miss([&] { return "for a " + name.str() + ", " + inside.reason; }); });
    return miss(
        [&] { return "it has a " + kindOf(entity.op) + " where the pattern has " + name.str(); });
  }

  bool constrainOp(pdl::OperationOp wanted, Operation *op, Next next) {
    StringRef name = wanted.getOpName().value_or("");
    Attribute function = fixedAttribute(wanted, "function");
    if (!op || (!name.empty() && name != op->getName().getStringRef()) ||
        (function && function != op->getAttr("function")))
      return miss([&] {
        return "it has a " + kindOf(op) + " where the pattern has a " +
               (name.empty() ? "computed value" : kindOf(name, function));
      });
    return counted([&] { return constrainParts(wanted, op, next); });
  }

  bool constrainParts(pdl::OperationOp wanted, Operation *op, Next next) {
    SmallVector<Entity> attributes;
    for (StringRef name : wanted.getAttributeValueNames().getAsValueRange<StringAttr>()) {
      Attribute found = op->getAttr(name), fixed = fixedAttribute(wanted, name);
      if (!found || (fixed && fixed != found))
        return miss(
            [&] {
              return describeDifference(op, name, found,
                                        fixed ? fixed : UnitAttr::get(op->getContext()));
            },
            1);
      attributes.push_back({.attribute = found});
    }
    SmallVector<Value> values = op->getOperands();
    auto types =
        share<Type>(wanted.getTypeValues(), llvm::to_vector(op->getResultTypes()), &Entity::types);
    auto inOrder = [&] {
      auto operands = share<Value>(wanted.getOperandValues(), values, &Entity::values);
      if (!operands || !types)
        return miss(
            [&] { return "its " + kindOf(op) + " has another number of operands or results"; });
      return bindEach(wanted.getAttributeValues(), attributes, [&] {
        return bindEach(wanted.getTypeValues(), *types,
                        [&] { return bindEach(wanted.getOperandValues(), *operands, next); });
      });
    };
    if (inOrder())
      return true;
    // A rewrite that only swaps operands would never stop.
    if (site.isOwnWork || !commutes(op) || values[0] == values[1])
      return false;
    std::swap(values[0], values[1]);
    return inOrder();
  }

  Matcher &matcher;
  const Site &site;
  Accept accept;
  Bindings bindings;
  int matchedOps = 0;
  int skippedReshapes = 0;
  /// Each op that commutes may double the search.
  int stepsLeft = 1 << 20;
  bool hasFailed = false;
};

SmallVector<Entity> entitiesOf(ValueRange variables, const Bindings &bindings) {
  return llvm::map_to_vector(variables, [&](Value variable) {
    // A result may be named only after its op has been matched or built.
    auto select = [&](auto result) {
      Entity all{.values = bindings.lookup(result.getParent()).values};
      std::optional<uint32_t> number = result.getIndex();
      if (!number)
        return all;
      return *number < all.values.size() ? Entity{.values = {all.values[*number]}} : Entity();
    };
    return TypeSwitch<Operation *, Entity>(variable.getDefiningOp())
        .template Case<pdl::ResultOp, pdl::ResultsOp>(select)
        .Case([&](pdl::AttributeOp attribute) {
          return bindings.lookup_or(variable, Entity{.attribute = attribute.getValueAttr()});
        })
        .Case([&](pdl::TypeOp type) {
          return bindings.lookup_or(variable,
                                    Entity{.types = {type.getConstantType().value_or(Type())}});
        })
        .Default([&](Operation *) { return bindings.lookup(variable); });
  });
}

SmallVector<pdl::OperationOp> startsOf(pdl::PatternOp pattern, SetVector<Operation *> &covered) {
  auto root = pattern.getRewriter().getRoot().getDefiningOp<pdl::OperationOp>();
  SmallVector<pdl::OperationOp> starts = {root};
  covered = partsOf(root);
  auto ops = llvm::to_vector(pattern.getOps<pdl::OperationOp>());
  auto isShared = [&](Operation *part) {
    return covered.contains(part) && isa<pdl::OperandOp, pdl::OperandsOp, pdl::OperationOp>(part);
  };
  // An op's users come after it, so from the end, each is one that no other uses.
  while (true) {
    auto next = llvm::find_if(llvm::reverse(ops), [&](pdl::OperationOp op) {
      return !covered.contains(op) && llvm::any_of(partsOf(op), isShared);
    });
    if (next == ops.rend())
      return starts;
    starts.push_back(*next);
    covered.insert_range(partsOf(*next));
  }
}

Matcher::Matcher(pdl::PatternOp pattern) : pattern(pattern) {
  SetVector<Operation *> covered;
  starts = startsOf(pattern, covered);
  for (auto op : pattern.getOps<pdl::OperationOp>()) {
    ++opCount;
    if (StringRef name = op.getOpName().value_or(""); name.consume_front(kCompositePrefix))
      composites[op] = Composite::create(name, op.getContext());
  }
}

LogicalResult Matcher::match(const Site &site, Accept accept) {
  return Search(*this, site, accept).run();
}

} // namespace kiln::pdll
