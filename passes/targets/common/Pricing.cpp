#include "passes/targets/common/Pricing.h"

#include "dialects/kiln/Indexing.h"

#include <cmath>

using namespace mlir;

namespace kiln {
namespace {

/// Notes the offsets that an element reads in the kernel's arguments, and the indices that it uses
/// or branches on. Each op is looked into once.
class OffsetCollector final : public ElementBuilder {
public:
  Value at(Value tensor, Index index) override {
    if (isa<BlockArgument>(tensor))
      offsets.push_back(linearize(index, shapeOf(tensor)));
    else if (auto op = tensor.getDefiningOp<InlinableOpInterface>(); op && seen.insert(op).second)
      op.computeElement(*this, index);
    return nullptr;
  }

  Value atIfInside(Value tensor, Index index, Shape, Value) override {
    for (auto [position, extent] : llvm::zip_equal(index, shapeOf(tensor)))
      if (both(lessOrEqual(0, position), less(position, extent)) != 1)
        offsets.push_back(position);
    return at(tensor, index);
  }

  Value atWhere(Value, Value tensor, const Index &index, Value) override {
    return at(tensor, index);
  }

  Value evaluate(const Size &size) override {
    offsets.push_back(size);
    return nullptr;
  }

  Size name(Value, const Size &extent) override {
    return Size::index("#data" + std::to_string(names++), extent);
  }

  Value constant(TypedAttr, DType) override { return nullptr; }
  Value zero(DType) override { return nullptr; }
  Value apply(Function, DType, ArrayRef<Value>) override { return nullptr; }
  Value convert(Value, DType, DType) override { return nullptr; }
  Value scale(Value, Value) override { return nullptr; }
  Value saturate(Value, Value, DType) override { return nullptr; }
  Value overflows(Value, Value, DType, DType) override { return nullptr; }
  void fault(Operation *, Value, ArrayRef<Value>) override {}

  Shape offsets;

private:
  DenseSet<Operation *> seen;
  int names = 0;
};

} // namespace

Price shared(Price price) {
  return [price = std::move(price), known = std::make_shared<std::optional<double>>()] {
    return *known ? **known : known->emplace(price());
  };
}

double doublingsFrom(int64_t preferred, int64_t value) {
  return std::abs(std::log2(static_cast<double>(value) / static_cast<double>(preferred)));
}

int64_t countGathers(ValueRange values, const Index &index, const Size &position, int64_t width) {
  if (position.isConstant())
    return 0;
  OffsetCollector collector;
  for (Value value : values)
    collector.at(value, index);
  Size lane = Size::index("#lane", width);
  Size spread = Size::symbol("#vector") * width + lane;
  return llvm::count_if(collector.offsets, [&](Size offset) {
    offset = offset.substitute(*position.symbolName(), spread);
    return offset.uses("#lane") && (offset - lane).uses("#lane");
  });
}

} // namespace kiln
