#include "passes/graph/PdllLibrary.h"

#include "dialects/kiln/Functions.h"
#include "passes/graph/Views.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

using namespace mlir;

namespace kiln {
namespace {

/// A native function's parameters are some tensors, and then perhaps an attribute.
struct Arguments {
  explicit Arguments(ArrayRef<PDLValue> values) {
    for (const PDLValue &value : values)
      if (value.isa<Attribute>())
        attribute = value.cast<Attribute>();
      else
        tensors.push_back(value.cast<Value>());
  }

  SmallVector<Value> tensors;
  Attribute attribute;
};

struct Native {
  std::string name;
  int tensors;
  bool takesAttribute;
  /// A constraint has `holds`. A builder has `build`, which gives null after reporting an error.
  std::function<bool(const Arguments &)> holds;
  std::function<Value(const Arguments &, Graph &)> build;
};

std::optional<double> numberOf(Attribute attribute) {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute)) {
    Type type = integer.getType();
    return integer.getValue().roundToDouble(!type.isUnsignedInteger() && !type.isInteger(1));
  }
  return std::nullopt;
}

std::optional<DType> dtypeNamedBy(Attribute attribute) {
  auto name = dyn_cast_if_present<StringAttr>(attribute);
  return name ? parseDType(name) : std::nullopt;
}

Value refuse(const Graph &graph, const Twine &reason) {
  emitError(graph.location, reason);
  return nullptr;
}

bool isConstant(const Arguments &arguments) {
  auto constant = skipViews(arguments.tensors[0]).getDefiningOp<ConstantOp>();
  std::optional<double> wanted = numberOf(arguments.attribute);
  if (!constant || !wanted)
    return false;
  if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
    wanted = FloatAttr::get(real.getType(), *wanted).getValueAsDouble();
  return numberOf(constant.getValue()) == wanted;
}

bool hasDType(const Arguments &arguments) {
  return dtypeOf(arguments.tensors[0]) == dtypeNamedBy(arguments.attribute);
}

bool hasOneUse(const Arguments &arguments) { return arguments.tensors[0].hasOneUse(); }

Value makeConstant(const Arguments &arguments, Graph &graph) {
  Value like = arguments.tensors[0];
  // A double would lose the low bits of a large integer.
  if (auto integer = dyn_cast<IntegerAttr>(arguments.attribute);
      integer && integer.getType().isSignlessInteger(64))
    return graph.integerConstant(integer.getInt(), shapeOf(like), dtypeOf(like));
  std::optional<double> number = numberOf(arguments.attribute);
  return number ? graph.constant(*number, shapeOf(like), dtypeOf(like))
                : refuse(graph, "makeConstant needs a number");
}

Value makeCast(const Arguments &arguments, Graph &graph) {
  std::optional<DType> dtype = dtypeNamedBy(arguments.attribute);
  return dtype ? graph.cast(arguments.tensors[0], *dtype)
               : refuse(graph, "makeCast needs the name of a dtype");
}

Value makeTranspose(const Arguments &arguments, Graph &graph) {
  return rankOf(arguments.tensors[0]) >= 2 ? graph.transpose(arguments.tensors[0])
                                           : refuse(graph, "makeTranspose needs a matrix");
}

Value makeMatmul(const Arguments &arguments, Graph &graph) {
  return llvm::all_of(arguments.tensors, [](Value operand) { return rankOf(operand) >= 2; })
             ? graph.matmul(arguments.tensors[0], arguments.tensors[1])
             : refuse(graph, "makeMatmul needs matrices");
}

auto allFunctions() {
  return llvm::map_range(llvm::seq_inclusive(0U, getMaxEnumValForFunction()),
                         [](unsigned number) { return static_cast<Function>(number); });
}

std::string capitalizedName(Function function) {
  StringRef name = stringifyEnum(function);
  return name.take_front().upper() + name.drop_front().str();
}

std::vector<Native> allNatives() {
  std::vector<Native> natives = {
      {"IsConstant", 1, true, isConstant},
      {"HasDType", 1, true, hasDType},
      {"HasOneUse", 1, false, hasOneUse},
      {"makeConstant", 1, true, nullptr, makeConstant},
      {"makeCast", 1, true, nullptr, makeCast},
      {"makeTranspose", 1, false, nullptr, makeTranspose},
      {"makeMatmul", 2, false, nullptr, makeMatmul},
  };
  for (Function function : allFunctions())
    natives.push_back({"make" + capitalizedName(function), rulesOf(function).arity, false, nullptr,
                       [function](const Arguments &arguments, Graph &graph) {
                         return graph.map(function, arguments.tensors);
                       }});
  return natives;
}

/// `x0, x1`, each followed by `suffix`.
std::string variables(int count, StringRef suffix) {
  auto name = [&](int index) { return ("x" + Twine(index) + suffix).str(); };
  return llvm::join(llvm::map_to_vector(llvm::seq(count), name), ", ");
}

bool isWellFormed(const Arguments &arguments, const Native &native) {
  return (arguments.attribute || !native.takesAttribute) &&
         llvm::all_of(arguments.tensors,
                      [](Value tensor) { return tensor && isCoreTensor(tensor.getType()); });
}

} // namespace

std::string pdllLibraryText() {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (const Native &native : allNatives())
    out << (native.build ? "Rewrite " : "Constraint ") << native.name << "("
        << variables(native.tensors, ": Value") << (native.takesAttribute ? ", a: Attr)" : ")")
        << (native.build ? " -> Value;\n" : ";\n");
  for (Function function : allFunctions())
    out << "Constraint " << capitalizedName(function) << "("
        << variables(rulesOf(function).arity, ": Value") << ") -> Op<kiln.map> => op<kiln.map>("
        << variables(rulesOf(function).arity, "") << ") {function = attr<\""
        << static_cast<int>(function) << " : i32\">};\n";
  // In two steps, because PDLL makes a second variable of a local one that is returned.
  out << "Constraint kilnConstant(x: Value, a: Attr) -> Value { IsConstant(x, a); return x; }\n"
         "Constraint Constant(a: Attr) -> Value => kilnConstant(_: Value, a);\n";
  return text;
}

std::vector<std::string> pdllLibraryNames() {
  std::vector<std::string> names = {"Constant"};
  for (const Native &native : allNatives())
    names.push_back(native.name);
  for (Function function : allFunctions())
    names.push_back(capitalizedName(function));
  return names;
}

LogicalResult checkLibraryCall(Operation *call, StringRef name) {
  std::vector<Native> natives = allNatives();
  auto native = llvm::find_if(natives, [&](const Native &each) { return each.name == name; });
  if (native == natives.end())
    return call->emitError() << "'" << name << "' is not in kiln.pdll, and C++ code cannot be "
                             << "loaded from PDLL; write a plugin instead";
  Type tensor = pdl::ValueType::get(call->getContext());
  SmallVector<Type> parameters(native->tensors, tensor), results(native->build ? 1 : 0, tensor);
  if (native->takesAttribute)
    parameters.push_back(pdl::AttributeType::get(call->getContext()));
  if (isa<pdl::ApplyNativeRewriteOp>(call) != static_cast<bool>(native->build) ||
      !llvm::equal(call->getOperandTypes(), parameters) ||
      !llvm::equal(call->getResultTypes(), results))
    return call->emitError() << "'" << name << "' is not declared as in kiln.pdll; include that";
  return success();
}

void registerLibrary(PDLPatternModule &patterns) {
  for (const Native &native : allNatives()) {
    PDLRewriteFunction call = [native](PatternRewriter &rewriter, PDLResultList &results,
                                       ArrayRef<PDLValue> values) {
      Arguments arguments(values);
      bool isUsable = isWellFormed(arguments, native);
      if (native.holds)
        return success(isUsable && native.holds(arguments));
      Graph graph(rewriter, rewriter.getUnknownLoc());
      Value built = isUsable ? native.build(arguments, graph)
                             : refuse(graph, native.name + " needs tensors of Kiln's dtypes");
      if (built)
        results.push_back(built);
      return success(built != nullptr);
    };
    if (native.build)
      patterns.registerRewriteFunction(native.name, std::move(call));
    else
      patterns.registerConstraintFunction(native.name, std::move(call));
  }
}

} // namespace kiln
