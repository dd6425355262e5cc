#include "passes/graph/user/PdllComposites.h"

#include "dialects/ts/Ops.h"
#include "passes/graph/Views.h"
#include "passes/graph/user/Norms.h"
#include "passes/graph/user/Numbers.h"
#include "passes/graph/user/SubgraphPattern.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

/// A function of the `ts` dialect that calls the operator, in a module of its own.
class Call {
public:
  Call(const Activation &activation, MLIRContext *context)
      : module(ModuleOp::create(UnknownLoc::get(context))) {
    auto builder = ImplicitLocOpBuilder::atBlockEnd(module->getLoc(), module->getBody());
    Type example = ts::TensorType::get(context, {2, 3}, DType::F32);
    Type unknown = ts::TensorType::get(context);
    function = func::FuncOp::create(builder, "forward", builder.getFunctionType(example, unknown));
    builder.setInsertionPointToStart(function.addEntryBlock());
    SmallVector<Value> arguments = {function.getArgument(0)};
    if (!activation.option.empty())
      arguments.push_back(
          ts::ConstantOp::create(builder, builder.getStringAttr(activation.option)));
    auto call = ts::OperatorOp::create(builder, unknown, activation.callee, arguments);
    func::ReturnOp::create(builder, call.getResults());
  }

  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
};

class ActivationComposite : public Composite {
public:
  ActivationComposite(const Activation &activation, MLIRContext *context)
      : call(activation, context), pattern(call.function, Latitude()) {}

  bool match(Value result, Attribute, NearMiss &miss, Accept accept) override {
    return pattern.match(result, miss, [&](const SubgraphPattern::Match &match) {
      const Operand &input = match.operands.front();
      return input.isPlain() && input.type() == result.getType() && accept(input.value, {});
    });
  }

private:
  Call call;
  SubgraphPattern pattern;
};

/// A vector, in any shape, that is laid along one dimension and repeated along the others.
struct Along : Composite {
  StringRef objectionTo(Attribute setting) const override {
    return isa_and_present<IntegerAttr>(setting) ? "" : "Along needs an integer as its dimension";
  }

  bool match(Value result, Attribute setting, NearMiss &, Accept accept) override {
    int64_t rank = rankOf(result);
    int64_t dim = cast<IntegerAttr>(setting).getValue().trySExtValue().value_or(rank);
    if (dim < -rank || dim >= rank)
      return false;
    dim += dim < 0 ? rank : 0;
    Value vector = result;
    if (auto broadcast = vector.getDefiningOp<BroadcastOp>())
      vector = broadcast.getInput();
    Shape wanted(rank, 1);
    wanted[dim] = shapeOf(result)[dim];
    if (shapeOf(vector) != wanted)
      return false;
    auto reshape = vector.getDefiningOp<ReshapeOp>();
    return accept(reshape && rankOf(reshape.getInput()) == 1 ? reshape.getInput() : vector, {});
  }
};

/// Without its weights. The setting is its epsilon.
class Norm : public Composite {
public:
  explicit Norm(bool centered) : centered(centered) {}

  StringRef objectionTo(Attribute setting) const override {
    return !setting || isa<FloatAttr>(setting) ? ""
                                               : "a norm needs a float as its eps, as 1.0e-5 is";
  }

  bool match(Value result, Attribute setting, NearMiss &miss, Accept accept) override {
    if (auto norm = result.getDefiningOp<NormalizeOp>(); norm && norm.getCentered() != centered)
      miss.note(kOtherSetting,
                centered ? "it does not subtract the mean" : "it subtracts the mean");
    return matchNorm(result, centered, [&](Value input, double epsilon) {
      Attribute found = mlir::Builder(result.getContext()).getF64FloatAttr(epsilon);
      if (!setting || areEqualWhenRounded(cast<FloatAttr>(setting).getValueAsDouble(), epsilon,
                                          widened(dtypeOf(result))))
        return accept(input, setting ? setting : found);
      miss.note(kOtherSetting,
                describeDifference(result.getDefiningOp(), "epsilon", found, setting));
      return false;
    });
  }

private:
  bool centered;
};

struct Transpose : Composite {
  bool match(Value result, Attribute, NearMiss &, Accept accept) override {
    if (!isa_and_present<PermuteOp, ReshapeOp>(result.getDefiningOp()) || rankOf(result) < 2)
      return false;
    Value input = result.getDefiningOp()->getOperand(0);
    auto order = llvm::to_vector(llvm::seq(rankOf(result)));
    std::swap(order.end()[-1], order.end()[-2]);
    if (auto permute = result.getDefiningOp<PermuteOp>())
      return llvm::equal(permute.getOrder(), order) && accept(input, {});
    // That of a row or a column has become a reshape.
    Shape swapped = shapeOf(result);
    std::swap(swapped.end()[-1], swapped.end()[-2]);
    return shapeOf(input) == swapped && llvm::is_contained(ArrayRef(swapped).take_back(2), 1) &&
           accept(input, {});
  }
};

} // namespace

ArrayRef<Activation> activations() {
  static const Activation all[] = {
      {"Relu", "aten::relu"},           {"Relu6", "aten::relu6"},
      {"Gelu", "aten::gelu", "none"},   {"GeluTanh", "aten::gelu", "tanh"},
      {"Silu", "aten::silu"},           {"Mish", "aten::mish"},
      {"HardSwish", "aten::hardswish"}, {"HardSigmoid", "aten::hardsigmoid"},
  };
  return all;
}

Value buildActivation(const Activation &activation, Value input, Graph &graph) {
  Call call(activation, input.getContext());
  GenericFunction function(call.function);
  const GenericFunction::Instance &instance = function.at(input.getType());
  if (!instance.body)
    throw Misuse("cannot be built: " + instance.problem);
  return instance.inlineAt(graph, input).front();
}

std::unique_ptr<Composite> Composite::create(StringRef name, MLIRContext *context) {
  if (name == "along")
    return std::make_unique<Along>();
  if (name == "LayerNorm" || name == "RmsNorm")
    return std::make_unique<Norm>(name == "LayerNorm");
  if (name == "transpose")
    return std::make_unique<Transpose>();
  for (const Activation &activation : activations())
    if (activation.name == name)
      return std::make_unique<ActivationComposite>(activation, context);
  return nullptr;
}

Attribute settingOf(pdl::OperationOp composite) {
  ValueRange values = composite.getAttributeValues();
  auto attribute = values.empty() ? nullptr : values.front().getDefiningOp<pdl::AttributeOp>();
  return attribute ? attribute.getValueAttr() : nullptr;
}

} // namespace kiln::pdll
