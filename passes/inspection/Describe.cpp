#include "dialects/exec/Ops.h"
#include "dialects/kiln/Diagnostics.h"
#include "dialects/ts/Ops.h"
#include "passes/inspection/Passes.h"
#include "passes/inspection/Values.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/JSON.h"

#include <cmath>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_DESCRIBEGRAPHPASS
#include "passes/inspection/Passes.h.inc"

namespace {

StringRef stageOf(ModuleOp module) {
  if (exec::targetOf(module))
    return "exec";
  bool isCore = llvm::all_of(valuesOf(module), [](Value value) {
    return !isa<ts::TsDialect>(value.getType().getDialect());
  });
  return isCore ? "kiln" : "ts";
}

/// Null unless `type` is a tensor's, with a dtype and a shape.
Type coreTypeOf(Type type) {
  if (auto tensor = dyn_cast<ts::TensorType>(type))
    return tensor.getCore();
  return isCoreTensor(type) ? type : nullptr;
}

class Description {
public:
  Description(ModuleOp module, raw_ostream &out) : module(module), json(out) {}

  void write() {
    SmallVector<Value> values = valuesOf(module);
    DenseSet<Value> foldable = foldableValuesOf(module);
    for (auto [number, value] : llvm::enumerate(values))
      numbers[value] = number;
    json.object([&] {
      json.attribute("stage", stageOf(module));
      list("values", values, [&](Value value) { describe(value, foldable.contains(value)); });
      field("module", [&] { describe(module); });
    });
  }

private:
  void field(StringRef key, function_ref<void()> contents) {
    json.attributeBegin(llvm::json::fixUTF8(key));
    contents();
    json.attributeEnd();
  }

  void each(auto &&items, auto visit) {
    json.array([&] { llvm::for_each(items, visit); });
  }

  void list(StringRef key, auto &&items, auto visit) {
    field(key, [&] { each(items, visit); });
  }

  void text(StringRef value) { json.value(llvm::json::fixUTF8(value)); }

  /// Python's reader knows these three, though JSON does not.
  void real(double value) {
    if (std::isfinite(value))
      json.rawValue(llvm::formatv("{0:e16}", value).str());
    else
      json.rawValue(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
  }

  void sizes(ArrayRef<Size> shape) {
    each(shape, [&](const Size &each) { size(each); });
  }

  void size(const Size &value) {
    value.isConstant() ? json.value(value.constantTerm()) : text(value.str());
  }

  void refer(StringRef key, ValueRange values) {
    list(key, values, [&](Value value) { json.value(numbers.at(value)); });
  }

  void describe(Value value, bool isFoldable) {
    json.object([&] {
      field("type", [&] { text(debugString(value.getType())); });
      if (Type type = coreTypeOf(value.getType())) {
        field("shape", [&] { sizes(shapeOf(type)); });
        json.attribute("dtype", nameOf(dtypeOf(type)));
      }
      json.attribute("foldable", isFoldable);
    });
  }

  void describe(NamedAttribute named) {
    // The enums are stored as integers.
    auto function = dyn_cast<FunctionAttr>(named.getValue());
    auto combiner = dyn_cast<CombinerAttr>(named.getValue());
    if (function && named.getName() == "function")
      field(named.getName(), [&] { text(stringifyEnum(function.getValue())); });
    else if (combiner && named.getName() == "combiner")
      field(named.getName(), [&] { text(stringifyEnum(combiner.getValue())); });
    else if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(named.getValue()))
      field(named.getName(), [&] { describe(named.getValue()); });
  }

  void describe(Attribute attribute) {
    llvm::TypeSwitch<Attribute>(attribute)
        .Case([&](UnitAttr) { json.value(true); })
        .Case([&](BoolAttr flag) { json.value(flag.getValue()); })
        .Case([&](IntegerAttr integer) {
          json.rawValue(toString(integer.getValue(), 10, !integer.getType().isUnsignedInteger()));
        })
        .Case([&](FloatAttr number) { real(number.getValueAsDouble()); })
        .Case<StringAttr, FlatSymbolRefAttr>([&](auto name) { text(name.getValue()); })
        .Case([&](SizeAttr value) { size(value.getValue()); })
        .Case([&](ShapeAttr shape) { sizes(shape.getValue()); })
        .Case<DenseI64ArrayAttr, DenseBoolArrayAttr>(
            [&](auto array) { json.value(llvm::json::Array(array.asArrayRef())); })
        .Case([&](ArrayAttr array) { each(array, [&](Attribute item) { describe(item); }); })
        .Case([&](DictionaryAttr entries) {
          json.object([&] { llvm::for_each(entries, [&](auto entry) { describe(entry); }); });
        })
        .Default([&](Attribute other) { text(debugString(other)); });
  }

  void describe(Operation *op) {
    json.object([&] {
      field("name", [&] { text(op->getName().getStringRef()); });
      field("module_path", [&] { text(modulePathOf(op->getLoc())); });
      if (auto line = op->getLoc()->findInstanceOf<FileLineColLoc>())
        field("source",
              [&] { text(line.getFilename().str() + ":" + llvm::utostr(line.getLine())); });
      field("attributes", [&] { describe(op->getAttrDictionary()); });
      refer("operands", op->getOperands());
      refer("results", op->getResults());
      list("regions", op->getRegions(), [&](Region &region) {
        json.object([&] {
          refer("arguments", region.getArguments());
          list("ops", region.getOps(), [&](Operation &nested) { describe(&nested); });
        });
      });
    });
  }

  ModuleOp module;
  llvm::json::OStream json;
  DenseMap<Value, size_t> numbers;
};

struct DescribeGraphPass : impl::DescribeGraphPassBase<DescribeGraphPass> {
  void runOnOperation() override {
    Description(getOperation(), llvm::outs()).write();
    llvm::outs() << "\n";
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace kiln
