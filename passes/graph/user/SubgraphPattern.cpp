#include "passes/graph/user/SubgraphPattern.h"

#include "passes/graph/Views.h"
#include "passes/graph/user/Neighbours.h"

using namespace mlir;

namespace kiln {
namespace {

/// Each choice of operands with new types runs the front end.
constexpr int kMostChoicesPerOutline = 256, kMostChoicesPerRoot = 1024;

Value skipReshapes(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

/// Whether `inGraph` is the kind of value at which a pattern with this result ends.
bool mayEndAt(Value result, Value inGraph) {
  return !inGraph.use_empty() && isView(inGraph) == isView(skipReshapes(result));
}

bool haveSameOps(Block &a, Block &b) {
  return llvm::equal(a, b, [](Operation &one, Operation &other) {
    return one.getName() == other.getName() && one.getResultTypes() == other.getResultTypes();
  });
}

/// Empty if an argument may have `type`.
std::string whyNot(Type type, Type example, const Latitude &latitude) {
  Shape shape = shapeOf(type), own = shapeOf(example);
  bool areFloats = isFloat(dtypeOf(type)) && isFloat(dtypeOf(example));
  if (dtypeOf(type) != dtypeOf(example) && !(areFloats && latitude.anyFloat))
    return llvm::formatv("is {0}, and the rewrite holds only for {1}", nameOf(dtypeOf(type)),
                         nameOf(dtypeOf(example)));
  if (shape.size() != own.size() && !latitude.anyRank)
    return llvm::formatv("has {0} dimensions, and the rewrite holds only for {1}", shape.size(),
                         own.size());
  for (int64_t dim : latitude.fixedDims)
    if (-dim > std::ssize(shape) || shape.end()[dim] != own.end()[dim])
      return llvm::formatv("is a {0}, and the rewrite holds only where dimension {1} is {2}",
                           toString(shape), dim, own.end()[dim].str());
  return "";
}

} // namespace

/// The search for one sketch at one root.
class SubgraphPattern::Search {
public:
  Search(SubgraphPattern &pattern, const Sketch &sketch, Value root, NearMiss &miss, Accept accept)
      : pattern(pattern), sketch(sketch), root(root), miss(miss), accept(accept),
        outline(pattern.latitudes.size()), results(sketch.order.size()) {}

  bool run() { return findResults(sketch.order) && isAccepted; }

private:
  /// This and the steps that follow it give true to end the search.
  bool findResults(ArrayRef<unsigned> numbers) {
    if (numbers.empty())
      return convolutionsMayAgree() && chooseOperands();
    Value wanted = sketch.instance->results[numbers.front()];
    auto tryAt = [&](Value found) {
      if (!mayEndAt(wanted, found) || llvm::is_contained(results, found))
        return false;
      results[numbers.front()] = found;
      bool isDone = outline.match(wanted, found, [&] { return findResults(numbers.drop_front()); });
      results[numbers.front()] = nullptr;
      return isDone;
    };
    if (numbers.size() == results.size())
      return tryAt(root);

    SmallVector<Value> origins;
    for (Value value : coneOf(wanted))
      if (auto argument = dyn_cast<BlockArgument>(value))
        if (Value origin = outline.originOf(argument.getArgNumber()))
          origins.push_back(origin);
    if (llvm::any_of(opsDownstreamOf(origins, root.getParentBlock()),
                     [&](Operation *op) { return llvm::any_of(op->getResults(), tryAt); }))
      return true;
    miss.note(kOtherTypes, "nothing near it is the pattern's result " + Twine(numbers.front()));
    return false;
  }

  /// Other settings give other shapes, which is all that a comparison would then say.
  bool convolutionsMayAgree() {
    for (ConvOp wanted : sketch.instance->body->getOps<ConvOp>())
      for (StringRef name : {"strides", "dilations", "padding"}) {
        Value match = outline.counterpartOf(wanted);
        Operation *found = match ? match.getDefiningOp() : wanted;
        if (found->getAttr(name) == wanted->getAttr(name))
          continue;
        miss.note(kOtherSetting,
                  describeDifference(found, name, found->getAttr(name), wanted->getAttr(name)));
        // `padding="same"` goes by the filter.
        if (name != "padding")
          return false;
      }
    return true;
  }

  bool chooseOperands() {
    ArrayRef<Type> examples = pattern.examples();
    size_t highestRank = 0;
    for (Type example : examples)
      highestRank = std::max(highestRank, shapeOf(example).size());
    candidates.clear();
    size_t farthest = 0;
    for (auto [number, example] : llvm::enumerate(examples)) {
      SmallVector<Operand> all = candidatesFor(outline.sightingsOf(number), example,
                                               shapeOf(example).size() < highestRank, root);
      auto objection = [&, number = number, example = example](const Operand &operand) {
        return whyNot(operand.type(), example, pattern.latitudes[number]);
      };
      candidates.push_back(llvm::filter_to_vector(
          all, [&](const Operand &operand) { return objection(operand).empty(); }));
      if (candidates.back().empty()) {
        if (!all.empty())
          miss.note(kOtherTypes, "its argument " + Twine(number) + " " + objection(all.front()));
        return false;
      }
      farthest += candidates.back().size() - 1;
    }
    choicesLeft = kMostChoicesPerOutline;
    for (size_t distance = 0; distance <= farthest && choicesLeft > 0; ++distance)
      if (chooseAt(distance))
        return true;
    return false;
  }

  /// The choices whose places in the lists of candidates add up to `distance`.
  bool chooseAt(size_t distance) {
    if (operands.size() == candidates.size())
      return distance == 0 && tryOperands();
    ArrayRef<Operand> own = candidates[operands.size()];
    for (size_t place = 0; place <= distance && place < own.size() && choicesLeft > 0; ++place) {
      operands.push_back(own[place]);
      bool isDone = chooseAt(distance - place);
      operands.pop_back();
      if (isDone)
        return true;
    }
    return false;
  }

  /// Arguments whose examples have one dtype have one dtype.
  bool promotesNothing(ArrayRef<Type> types) const {
    llvm::SmallDenseMap<DType, DType> dtypes;
    return llvm::equal(pattern.examples(), types, [&](Type example, Type type) {
      return dtypes.insert({dtypeOf(example), dtypeOf(type)}).first->second == dtypeOf(type);
    });
  }

  bool tryOperands() {
    --choicesLeft;
    auto types = llvm::map_to_vector(operands, [](const Operand &each) { return each.type(); });
    if (!promotesNothing(types))
      return false;
    if (++choicesMade > kMostChoicesPerRoot)
      return true;
    const GenericFunction::Instance &instance = pattern.function.at(types, sketch.form);
    if (!instance.body || instance.results.size() != results.size()) {
      miss.note(kOtherTypes, "the pattern does not take its operands: " + instance.problem);
      return false;
    }
    if (std::optional<Size> assumed = instance.unmetAssumptionAt(root.getDefiningOp())) {
      miss.note(kOtherTypes, "the pattern needs " + assumed->str() + ", which may not hold");
      return false;
    }
    NearMiss difference;
    if (computeTheSame(*instance.body, operands, instance.results, results, difference))
      return isAccepted = accept({operands, results, ValueRange(instance.results).getTypes()});
    miss.note(difference.closeness, difference.reason);
    if (difference.closeness == kOtherSetting)
      choicesLeft = 0;
    return false;
  }

  SubgraphPattern &pattern;
  const Sketch &sketch;
  Value root;
  NearMiss &miss;
  Accept accept;
  Outline outline;
  SmallVector<Value> results;
  SmallVector<SmallVector<Operand>> candidates;
  SmallVector<Operand> operands;
  int choicesLeft = 0;
  int choicesMade = 0;
  bool isAccepted = false;
};

SubgraphPattern::SubgraphPattern(func::FuncOp source, ArrayRef<Latitude> latitudes)
    : function(source), latitudes(latitudes) {
  using enum GenericFunction::Form;
  reason = addSketch(Plain);
  // A form that Kiln's rewrites have reduced to nothing is in no graph either.
  if (reason.empty())
    for (auto form : {Simplified, SimplifiedWithWeights, NormsSpeltOut, NormsFormed})
      addSketch(form);
}

TypeRange SubgraphPattern::exampleResults() const {
  return ValueRange(sketches.front().instance->results).getTypes();
}

std::string SubgraphPattern::addSketch(GenericFunction::Form form) {
  const GenericFunction::Instance &instance = function.at(examples(), form);
  if (!instance.body)
    return instance.problem;
  ArrayRef<Value> results = instance.results;
  if (results.empty())
    return "it returns no tensor";
  auto cones = llvm::map_to_vector<2>(results, [](Value result) { return coneOf(result); });
  for (auto [number, result] : llvm::enumerate(results))
    if (isa<BlockArgument>(skipReshapes(result)) || llvm::count(results, result) > 1)
      return llvm::formatv("its result {0} is only an argument, or another result", number);

  // The result that takes the most ops is the rarest to start from.
  auto waiting = llvm::to_vector(llvm::seq<unsigned>(results.size()));
  std::swap(waiting.front(), *llvm::max_element(waiting, [&](unsigned a, unsigned b) {
              return cones[a].size() < cones[b].size();
            }));
  Sketch sketch{form, &instance};
  DenseSet<Value> seen;
  while (!waiting.empty()) {
    auto *next = llvm::find_if(waiting, [&](unsigned number) {
      return sketch.order.empty() || llvm::any_of(cones[number], [&](Value value) {
               return isa<BlockArgument>(value) && seen.contains(value);
             });
    });
    if (next == waiting.end())
      return llvm::formatv("its result {0} shares no argument with the others", waiting.front());
    seen.insert_range(cones[*next]);
    sketch.order.push_back(*next);
    waiting.erase(next);
  }
  for (BlockArgument argument : instance.body->getArguments())
    if (!seen.contains(argument))
      return llvm::formatv("no result depends on its argument {0}", argument.getArgNumber());

  if (llvm::none_of(sketches, [&](const Sketch &other) {
        return haveSameOps(*other.instance->body, *instance.body);
      }))
    sketches.push_back(sketch);
  return "";
}

bool SubgraphPattern::match(Value root, NearMiss &miss, Accept accept) {
  return llvm::any_of(sketches, [&](const Sketch &sketch) {
    return Search(*this, sketch, root, miss, accept).run();
  });
}

} // namespace kiln
