#include "passes/graph/user/Comparison.h"

#include "dialects/kiln/Indexing.h"
#include "passes/graph/Views.h"
#include "passes/graph/user/Numbers.h"

#include "llvm/Support/Format.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

using enum Function;

/// Any one element of a tensor. Following its index makes views disappear.
struct Element {
  Value value;
  Index index;

  Size offset() const { return linearize(index, shapeOf(value)); }
};

/// Two elements are these multiples of one thing.
struct Multiples {
  double inPattern = 1;
  double inGraph = 1;
};

/// In a sum, `element` times `weight`. In a product, `element` to the power of `weight`.
struct Part {
  Element element;
  double weight;
};

struct Parts {
  SmallVector<Part> parts;
  double coefficient = 1;
};

/// A float that can be a coefficient: zeros and infinities obey no algebra.
std::optional<double> coefficientOf(Value value) {
  std::optional<double> number = numberOf(value);
  return number && std::isnormal(*number) ? number : std::nullopt;
}

/// Whether a difference in an operand's last digit can make a large one in the result.
bool isAbrupt(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return llvm::is_contained({Floor, Ceil, Round, Trunc, Rem, Copysign, Atan2, Eq, Ne, Lt, Le},
                              map.getFunction());
  return isa<ArgsortOp, QuantizeOp>(op) || (isa<CastOp>(op) && !isFloat(dtypeOf(op->getResult(0))));
}

/// An operand's shape as `op` sees it: the dimensions that it only repeats its work over are
/// merged.
Shape frameOf(Operation *op, Value operand) {
  Shape own = shapeOf(operand);
  ArrayRef<Size> shape = own;
  auto around = [&](size_t first, size_t count) {
    return appended(appended({product(shape.take_front(first))}, shape.slice(first, count)),
                    product(shape.drop_front(first + count)));
  };
  return TypeSwitch<Operation *, Shape>(op)
      .Case<SoftmaxOp, NormalizeOp, ArgsortOp>([&](auto) { return around(shape.size() - 1, 1); })
      .Case<MatmulOp, AttentionOp>([&](auto) { return around(shape.size() - 2, 2); })
      .Case<ScanOp, ConcatOp>([&](auto along) { return around(along.getDim(), 1); })
      .Case([&](ReduceOp reduce) {
        // Runs that are kept and runs that are reduced, in turn.
        Shape runs = {1};
        for (auto [dim, size] : llvm::enumerate(shape)) {
          bool isKept = !llvm::is_contained(reduce.getDims(), static_cast<int64_t>(dim));
          if (size != 1 && isKept != (runs.size() % 2 == 1))
            runs.push_back(1);
          runs.back() *= size;
        }
        return runs;
      })
      .Default(own);
}

/// Whether `frameOf` covers the attribute, or it makes no difference.
bool isSettledOtherwise(Operation *op, StringRef attribute) {
  // Without a bias, no key is hidden.
  if (auto attention = dyn_cast<AttentionOp>(op))
    return attribute == "safe" && !attention.getBias();
  return isa<ScanOp, ConcatOp, ReduceOp>(op) && attribute.starts_with("dim");
}

std::string textOf(double number) {
  std::string text;
  llvm::raw_string_ostream(text) << llvm::format("%.7g", number);
  return text;
}

/// In each pair of arguments, the pattern's comes first. With `exactly`, rounding must be the same.
class Comparison {
public:
  Comparison(Block &body, ArrayRef<Operand> operands, NearMiss &miss)
      : body(body), operands(operands), miss(miss) {
    for (const Operand &operand : operands)
      leaves.insert(skipViews(operand.value));
  }

  bool sameTensors(Value a, Value b, bool exactly) {
    Shape wanted = shapeOf(a), found = shapeOf(b);
    if (product(wanted) != product(found))
      return differ(kOtherOps,
                    "it has a " + toString(found) + " where the pattern has a " + toString(wanted));
    // Indices of one shape share their names, so that what is known of them is used again.
    size_t number = shapes.insert({b.getType(), shapes.size()}).first->second;
    Index index = symbolicIndex("#" + std::to_string(number) + ".", found);
    return sameElements({a, reshapeIndex(index, found, wanted)}, {b, index}, exactly);
  }

private:
  bool differ(Closeness closeness, const Twine &reason) {
    miss.note(closeness, reason);
    return false;
  }

  /// Goes through views, and from the pattern's arguments into the graph.
  Element resolve(Element element) const {
    while (true) {
      auto argument = dyn_cast<BlockArgument>(element.value);
      if (auto view = element.value.getDefiningOp<ViewOpInterface>()) {
        element = {view->getOperand(0), view.sourceIndex(element.index)};
      } else if (argument && argument.getOwner() == &body) {
        const Operand &operand = operands[argument.getArgNumber()];
        element = {operand.value, operand.sourceIndex(element.index)};
      } else {
        return element;
      }
    }
  }

  Element operandOf(const Element &element, unsigned number) const {
    return resolve({element.value.getDefiningOp()->getOperand(number), element.index});
  }

  /// What the pattern takes as an argument is not taken apart.
  Family familyAt(const Element &element) const {
    return leaves.contains(element.value) ? Family::None : familyOf(element.value);
  }

  void collect(Family family, const Element &element, double weight, Parts &all,
               int depth = 0) const {
    constexpr int kDeepest = 8;
    std::optional<double> number = coefficientOf(element.value);
    if (number && family == Family::Product) {
      all.coefficient *= std::pow(*number, weight);
      return;
    }
    if (familyAt(element) != family || depth == kDeepest)
      return all.parts.push_back({element, weight});
    Function function = element.value.getDefiningOp<MapOp>().getFunction();
    collect(family, operandOf(element, 0), weight, all, depth + 1);
    if (function == Neg)
      all.coefficient = -all.coefficient;
    else
      collect(family, operandOf(element, 1), function == Sub || function == Div ? -weight : weight,
              all, depth + 1);
  }

  Parts partsOf(Family family, const Element &element) const {
    Parts all;
    collect(family, element, 1, all);
    return all;
  }

  bool sameNumbers(double a, double b, const Element &where, StringRef what) {
    return areSameCoefficient(a, b, dtypeOf(where.value)) ||
           differ(kOtherNumber,
                  "it has a " + what + " of " + textOf(b) + " where the pattern has " + textOf(a));
  }

  bool sameElements(Element a, Element b, bool exactly) {
    a = resolve(a), b = resolve(b);
    if (dtypeOf(a.value) != dtypeOf(b.value))
      return differ(kOtherElements, "it computes in " + nameOf(dtypeOf(b.value)) +
                                        " where the pattern has " + nameOf(dtypeOf(a.value)));
    if (exactly || (familyAt(a) == Family::None && familyAt(b) == Family::None))
      return compareFactors(a, b, exactly).has_value();
    std::optional<Multiples> multiples = compareProducts(a, b);
    return multiples && sameNumbers(multiples->inPattern, multiples->inGraph, a, "factor");
  }

  /// Whether `fits` holds for each of `wanted` with a partner of its own in `found`.
  static bool pairUp(ArrayRef<Part> wanted, SmallVector<Part> found,
                     function_ref<bool(const Part &, const Part &)> fits) {
    for (const Part &part : wanted) {
      auto *partner = llvm::find_if(found, [&](const Part &other) { return fits(part, other); });
      if (partner == found.end())
        return false;
      found.erase(partner);
    }
    return found.empty();
  }

  std::optional<Multiples> compareProducts(const Element &a, const Element &b) {
    Parts wanted = partsOf(Family::Product, a), found = partsOf(Family::Product, b);
    Multiples total{wanted.coefficient, found.coefficient};
    bool fit = wanted.parts.size() == found.parts.size() &&
               pairUp(wanted.parts, found.parts, [&](const Part &one, const Part &other) {
                 auto each = one.weight == other.weight
                                 ? compareFactors(one.element, other.element, /*exactly=*/false)
                                 : std::nullopt;
                 if (each)
                   total = {total.inPattern * std::pow(each->inPattern, one.weight),
                            total.inGraph * std::pow(each->inGraph, one.weight)};
                 return each.has_value();
               });
    if (fit && std::isnormal(total.inPattern) && std::isnormal(total.inGraph))
      return total;
    differ(kOtherOps, "its arithmetic is not the pattern's");
    return std::nullopt;
  }

  std::optional<Multiples> compareTerms(const Part &a, const Part &b) {
    std::optional<Multiples> each = compareProducts(a.element, b.element);
    if (!each)
      return std::nullopt;
    return Multiples{each->inPattern * a.weight, each->inGraph * b.weight};
  }

  /// `0.5 + 0.5 * x` is half of `1 + x`: the first pair of terms sets the ratio for the rest.
  std::optional<Multiples> compareSums(const Element &a, const Element &b) {
    SmallVector<Part> wanted = partsOf(Family::Sum, a).parts, found = partsOf(Family::Sum, b).parts;
    for (size_t chosen : llvm::seq(wanted.size() == found.size() ? found.size() : 0)) {
      std::optional<Multiples> first = compareTerms(wanted.front(), found[chosen]);
      auto fits = [&](const Part &one, const Part &other) {
        std::optional<Multiples> each = compareTerms(one, other);
        return each && sameNumbers(each->inPattern / first->inPattern,
                                   each->inGraph / first->inGraph, a, "term with a weight");
      };
      if (first && pairUp(wanted, found, fits))
        return first;
    }
    return std::nullopt;
  }

  /// Remembers its answers, since a pattern may use a value many times.
  std::optional<Multiples> compareFactors(const Element &a, const Element &b, bool exactly) {
    auto key = std::tuple(a.value.getAsOpaquePointer(), b.value.getAsOpaquePointer(),
                          toString(a.index) + toString(b.index), exactly);
    if (auto known = answers.find(key); known != answers.end())
      return known->second;
    if (!exactly && familyAt(a) == Family::Sum && familyAt(b) == Family::Sum)
      return answers[key] = compareSums(a, b);
    return answers[key] = sameOps(a, b, exactly) ? std::optional(Multiples()) : std::nullopt;
  }

  bool samePlaces(const Size &a, const Size &b) {
    return a == b || differ(kOtherElements, "it reads other elements, as along another axis");
  }

  bool sameOps(const Element &a, const Element &b, bool exactly) {
    Operation *wanted = a.value.getDefiningOp(), *found = b.value.getDefiningOp();
    if (auto one = numberOf(a.value), other = numberOf(b.value); one && other)
      return std::bit_cast<uint64_t>(*one) == std::bit_cast<uint64_t>(*other) ||
             differ(kOtherNumber,
                    "it has " + textOf(*other) + " where the pattern has " + textOf(*one));
    if (a.value == b.value && !isa_and_present<ConstantOp, SizeOp>(wanted))
      return samePlaces(a.offset(), b.offset());
    if (!wanted || !found || (leaves.contains(a.value) && !isa<ConstantOp>(wanted)) ||
        wanted->getName() != found->getName() ||
        wanted->getNumOperands() != found->getNumOperands() ||
        dtypeOf(a.value) != dtypeOf(b.value) ||
        cast<OpResult>(a.value).getResultNumber() != cast<OpResult>(b.value).getResultNumber())
      return differ(kOtherOps, "its ops are not the pattern's");
    if (auto iota = dyn_cast<IotaOp>(wanted))
      return samePlaces(a.index[iota.getDim()], b.index[cast<IotaOp>(found).getDim()]);
    if (isa<ReadOp>(wanted))
      return constantBytesOf(a.value) && constantBytesOf(a.value) == constantBytesOf(b.value)
                 ? samePlaces(a.offset(), b.offset())
                 : differ(kOtherNumber, "it reads a tensor that is not the pattern's constant");
    if (!sameAttributes(wanted, found, exactly))
      return false;
    exactly |= isAbrupt(wanted);
    if (!wanted->hasTrait<trait::Elementwise>() && !isa<ConstantOp, SizeOp>(wanted))
      return sameWholeOperands(wanted, found, exactly) && samePlaces(a.offset(), b.offset());
    auto inOrder = [&](unsigned swap) {
      return llvm::all_of(llvm::seq(wanted->getNumOperands()), [&](unsigned number) {
        return sameElements(operandOf(a, number), operandOf(b, number ^ swap), exactly);
      });
    };
    return inOrder(0) || (commutes(wanted) && inOrder(1));
  }

  bool sameAttributes(Operation *a, Operation *b, bool exactly) {
    for (StringAttr name : a->getName().getAttributeNames()) {
      Attribute wanted = a->getAttr(name), found = b->getAttr(name);
      if (wanted == found || isSettledOtherwise(a, name))
        continue;
      if (isa<MapOp>(a))
        return differ(kOtherOps, "its arithmetic is not the pattern's");
      auto real = dyn_cast_if_present<FloatAttr>(wanted);
      if (real && !exactly && !isa<ConstantOp>(a) &&
          areEqualWhenRounded(real.getValueAsDouble(), cast<FloatAttr>(found).getValueAsDouble(),
                              widened(dtypeOf(a->getResult(0)))))
        continue;
      return differ(isa<NormalizeOp>(a) ? kOtherSetting : kOtherNumber,
                    describeDifference(b, name, found, wanted));
    }
    return true;
  }

  bool sameWholeOperands(Operation *a, Operation *b, bool exactly) {
    bool isFramed =
        isa<SoftmaxOp, NormalizeOp, ArgsortOp, MatmulOp, AttentionOp, ScanOp, ConcatOp, ReduceOp>(
            a);
    if (!isFramed && a->getResultTypes() != b->getResultTypes())
      return differ(kOtherElements, "its " + b->getName().getStringRef() + " has another shape");
    for (auto [wanted, found] : llvm::zip_equal(a->getOperands(), b->getOperands())) {
      if (frameOf(a, wanted) != frameOf(b, found))
        return differ(kOtherElements,
                      "its " + b->getName().getStringRef() + " works along other dimensions");
      if (!sameTensors(wanted, found, exactly))
        return false;
    }
    return true;
  }

  Block &body;
  ArrayRef<Operand> operands;
  NearMiss &miss;
  llvm::SmallDenseSet<Value> leaves;
  llvm::SmallDenseMap<Type, size_t> shapes;
  std::map<std::tuple<void *, void *, std::string, bool>, std::optional<Multiples>> answers;
};

} // namespace

std::string describeDifference(Operation *op, StringRef name, Attribute found, Attribute wanted) {
  auto text = [](Attribute attribute) -> std::string {
    if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
      return textOf(real.getValueAsDouble());
    if (auto integers = dyn_cast_if_present<DenseI64ArrayAttr>(attribute))
      return toString(Shape(integers.asArrayRef()));
    if (!attribute || isa<UnitAttr>(attribute))
      return attribute ? "set" : "not set";
    std::string printed;
    llvm::raw_string_ostream stream(printed);
    attribute.print(stream, /*elideType=*/true);
    return printed;
  };
  return llvm::formatv("the '{0}' of its {1} is {2}, and the pattern's is {3}", name,
                       op->getName().getStringRef(), text(found), text(wanted));
}

bool computeTheSame(Block &body, ArrayRef<Operand> operands, ValueRange inPattern,
                    ValueRange inGraph, NearMiss &miss) {
  Comparison comparison(body, operands, miss);
  return llvm::equal(inPattern, inGraph,
                     [&](Value a, Value b) { return comparison.sameTensors(a, b, false); });
}

} // namespace kiln
