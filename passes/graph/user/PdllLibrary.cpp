#include "passes/graph/user/PdllLibrary.h"

#include "dialects/kiln/Functions.h"
#include "lib/Plugin/Constraints.h"
#include "lib/Support/CommandLine.h"
#include "passes/graph/user/PdllComposites.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

/// What is written in PDLL itself. A check on an expression takes a function of its own, because
/// PDLL makes a second variable of a local one that is returned.
constexpr StringLiteral kWrittenOut = R"(
Constraint kilnConstant(x: Value, a: Attr) -> Value { IsConstant(x, a); return x; }
Constraint Constant(a: Attr) -> Value => kilnConstant(_: Value, a);

Constraint Cast(x: Value) -> Op<kiln.cast> => op<kiln.cast>(x);
Constraint Reshape(x: Value) -> Op<kiln.reshape> => op<kiln.reshape>(x);
Constraint Broadcast(x: Value) -> Op<kiln.broadcast> => op<kiln.broadcast>(x);
Constraint Softmax(x: Value) -> Op<kiln.softmax> => op<kiln.softmax>(x);
Constraint Matmul(x: Value, y: Value) -> Op<kiln.matmul> => op<kiln.matmul>(x, y);
Constraint Conv(x: Value, filter: Value) -> Op<kiln.conv> => op<kiln.conv>(x, filter);

Constraint kilnAlong(x: Value, dim: Attr) -> Op => op<kiln.composite.along>(x) {dim = dim};
Constraint Along(x: Value, dim: Attr) -> Op => kilnAlong(x, dim);
Constraint Transpose(x: Value) -> Op => op<kiln.composite.transpose>(x);
Constraint kilnScaled(x: Value, v: Value) -> Op<kiln.map> => Mul(x, kilnAlong(v, attr<"-1">));
Constraint kilnShifted(x: Value, v: Value) -> Op<kiln.map> => Add(x, kilnAlong(v, attr<"-1">));
Constraint kilnMatrix(x: Value) -> Value { kilnIsMatrix(x); return x; }
Constraint Linear(x: Value, weight: Value, bias: Value) -> Op<kiln.map>
  => kilnShifted(kilnMatrix(op<kiln.matmul>(x, op<kiln.composite.transpose>(weight))), bias);
Constraint LayerNorm(x: Value, weight: Value, bias: Value, eps: Attr) -> Op<kiln.map>
  => kilnShifted(kilnScaled(op<kiln.composite.LayerNorm>(x) {epsilon = eps}, weight), bias);
Constraint RmsNorm(x: Value, weight: Value, eps: Attr) -> Op<kiln.map>
  => kilnScaled(op<kiln.composite.RmsNorm>(x) {epsilon = eps}, weight);
Constraint ConvBias(conv: Op<kiln.conv>, bias: Value) -> Op<kiln.map>
  => Add(conv, kilnAlong(bias, attr<"1">));
Constraint kilnFolded(conv: Value) -> Value { kilnHasScaledFilter(conv); return conv; }
Constraint ConvBatchNorm(conv: Op<kiln.conv>, bias: Value) -> Op<kiln.map>
  => Add(kilnFolded(conv), kilnAlong(bias, attr<"1">));
)";

/// `x0, x1`, with their types if `isDeclaration`.
std::string variables(StringRef parameters, bool isDeclaration) {
  SmallVector<std::string> all;
  for (auto [number, kind] : llvm::enumerate(parameters)) {
    StringRef type = kind == 'v' ? ": Value" : kind == 'r' ? ": ValueRange" : ": Attr";
    all.push_back(("x" + Twine(number) + (isDeclaration ? type : "")).str());
  }
  return llvm::join(all, ", ");
}

template <typename Native>
const Native *find(const std::vector<Native> &natives, StringRef name) {
  auto found = llvm::find_if(natives, [&](const Native &each) { return each.name == name; });
  return found == natives.end() ? nullptr : &*found;
}

/// PDLL passes one value for a range as it is.
bool fit(TypeRange types, StringRef parameters) {
  return llvm::equal(types, parameters, [](Type type, char kind) {
    return kind == 'a'
               ? isa<pdl::AttributeType>(type)
               : isa<pdl::ValueType>(kind == 'r' ? pdl::getRangeElementTypeOrSelf(type) : type);
  });
}

template <typename Result>
FailureOr<Result> reportingMisuse(Operation *call, StringRef name, function_ref<Result()> work) {
  try {
    return work();
  } catch (const Misuse &misuse) {
    return call->emitError() << name << " " << misuse.what();
  } catch (const std::exception &error) {
    return call->emitError() << name << " threw: " << error.what();
  }
}

} // namespace

ValueRange Arguments::tensors(size_t position) const {
  if (!llvm::all_of(ValueRange(all[position].values).getTypes(), isCoreTensor))
    throw Misuse("needs tensors of Kiln's dtypes");
  return all[position].values;
}

Value Arguments::tensor(size_t position) const {
  if (tensors(position).empty())
    throw Misuse("needs a tensor");
  return all[position].values.front();
}

double Arguments::number(size_t position) const {
  if (auto real = dyn_cast<FloatAttr>(attribute(position)))
    return real.getValueAsDouble();
  auto integer = dyn_cast<IntegerAttr>(attribute(position));
  if (!integer)
    throw Misuse("needs a number");
  Type type = integer.getType();
  return integer.getValue().roundToDouble(!type.isUnsignedInteger() && !type.isInteger(1));
}

int64_t Arguments::integer(size_t position) const {
  auto integer = dyn_cast<IntegerAttr>(attribute(position));
  // No sum or product of two may overflow.
  if (!integer || !integer.getValue().isSignedIntN(32))
    throw Misuse("needs an integer of at most 32 bits as its argument " + Twine(position + 1));
  return static_cast<int64_t>(number(position));
}

SmallVector<int64_t> Arguments::integers(size_t position) const {
  if (auto dense = dyn_cast<DenseI64ArrayAttr>(attribute(position)))
    return llvm::to_vector(dense.asArrayRef());
  auto list = dyn_cast<ArrayAttr>(attribute(position));
  if (!list)
    return {integer(position)};
  return llvm::map_to_vector(list, [&](Attribute item) {
    SmallVector<Entity> alone(position + 1, Entity{.attribute = item});
    return Arguments(alone).integer(position);
  });
}

StringRef Arguments::text(size_t position) const {
  auto string = dyn_cast<StringAttr>(attribute(position));
  if (!string)
    throw Misuse("needs a string as its argument " + Twine(position + 1));
  return string.getValue();
}

DType Arguments::dtype(size_t position) const {
  auto name = dyn_cast<StringAttr>(attribute(position));
  std::optional<DType> named = name ? parseDType(name) : std::nullopt;
  if (!named)
    throw Misuse("needs the name of a dtype");
  return *named;
}

SmallVector<int64_t> Arguments::dims(size_t position) const {
  return llvm::map_to_vector(integers(position), [&](int64_t dim) { return wrap(dim); });
}

int64_t Arguments::wrap(int64_t dim) const {
  int64_t rank = rankOf(tensor(0));
  if (dim < -rank || dim >= rank)
    throw Misuse("has no dimension " + Twine(dim) + " in a " + toString(shapeOf(tensor(0))));
  return dim < 0 ? dim + rank : dim;
}

std::vector<Function> allFunctions() {
  std::vector<Function> functions;
  for (unsigned number : llvm::seq_inclusive(0U, getMaxEnumValForFunction()))
    functions.push_back(static_cast<Function>(number));
  return functions;
}

std::string nameOf(Function function) {
  StringRef name = stringifyEnum(function);
  return name.take_front().upper() + name.drop_front().str();
}

std::vector<Definition> library() {
  std::vector<Definition> all;
  for (const Constraint &each : constraints())
    all.push_back({each.name, llvm::formatv("Constraint {0}({1});", each.name,
                                            variables(each.parameters, true))});
  for (const Builder &each : builders())
    all.push_back({each.name,
                   llvm::formatv("Rewrite {0}({1}) -> {2};", each.name,
                                 variables(each.parameters, true), each.givesOp ? "Op" : "Value")});
  for (Function function : allFunctions()) {
    std::string parameters(rulesOf(function).arity, 'v');
    all.push_back({nameOf(function),
                   llvm::formatv("Constraint {0}({1}) -> Op<kiln.map> => op<kiln.map>({2}) "
                                 "{{function = attr<\"{3} : i32\">};",
                                 nameOf(function), variables(parameters, true),
                                 variables(parameters, false), static_cast<int>(function))});
  }
  for (const Activation &each : activations())
    all.push_back(
        {each.name.str(), llvm::formatv("Constraint {0}(x: Value) -> Op => op<{1}{0}>(x);",
                                        each.name, kCompositePrefix)});
  for (StringRef text : llvm::drop_begin(llvm::split(kWrittenOut, "\nConstraint ")))
    all.push_back({text.split('(').first.str(), "Constraint " + text.str()});
  return all;
}

LogicalResult checkCall(Operation *call, StringRef name) {
  bool isConstraint = isa<pdl::ApplyNativeConstraintOp>(call);
  TypeRange operands = call->getOperandTypes(), results = call->getResultTypes();
  bool isAsDeclared = false;
  if (isConstraint && addedConstraints().contains(name)) {
    isAsDeclared = results.empty() && llvm::none_of(operands, [](Type type) {
                     return isa<pdl::TypeType>(pdl::getRangeElementTypeOrSelf(type));
                   });
    if (!isAsDeclared)
      return call->emitError() << "'" << name
                               << "' takes values, ops and attributes, and gives nothing";
  } else if (const Constraint *constraint = find(constraints(), name)) {
    isAsDeclared = isConstraint && fit(operands, constraint->parameters) && results.empty();
  } else if (const Builder *builder = find(builders(), name)) {
    isAsDeclared =
        !isConstraint && fit(operands, builder->parameters) && results.size() == 1 &&
        (builder->givesOp ? isa<pdl::OperationType>(results[0]) : isa<pdl::ValueType>(results[0]));
  } else {
    std::vector<std::string> added(addedConstraints().keys().begin(),
                                   addedConstraints().keys().end());
    return call->emitError() << "'" << name
                             << "' is not in kiln.pdll, and C++ code cannot be loaded "
                             << "from PDLL; a --plugin can add constraints"
                             << didYouMean(name, added);
  }
  if (!isAsDeclared)
    return call->emitError() << "'" << name << "' is not declared as in kiln.pdll; include that";
  return success();
}

FailureOr<bool> callConstraint(Operation *call, StringRef name, const Arguments &arguments) {
  return reportingMisuse<bool>(call, name, [&] {
    auto added = addedConstraints().find(name);
    if (added == addedConstraints().end())
      return find(constraints(), name)->holds(arguments);
    SmallVector<Value> tensors;
    SmallVector<Attribute> attributes;
    for (const Entity &entity : arguments.all) {
      tensors.append(entity.values);
      if (entity.attribute)
        attributes.push_back(entity.attribute);
    }
    return added->second(tensors, attributes);
  });
}

FailureOr<Entity> callBuilder(Operation *call, StringRef name, const Arguments &arguments,
                              Graph &graph) {
  return reportingMisuse<Entity>(call, name, [&] {
    const Builder *builder = find(builders(), name);
    Value value = builder->build(arguments, graph);
    return builder->givesOp ? Entity::of(value.getDefiningOp()) : Entity{.values = {value}};
  });
}

} // namespace kiln::pdll
