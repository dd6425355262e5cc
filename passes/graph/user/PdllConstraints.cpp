// The constraints of `kiln.pdll`.

#include "dialects/kiln/Diagnostics.h"
#include "passes/graph/ModulePaths.h"
#include "passes/graph/Views.h"
#include "passes/graph/user/PdllLibrary.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

bool isConstant(const Arguments &given) {
  double wanted = given.number(1);
  auto constant = skipViews(given.tensor(0)).getDefiningOp<ConstantOp>();
  if (!constant)
    return false;
  if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
    wanted = FloatAttr::get(real.getType(), wanted).getValueAsDouble();
  return Arguments(Entity{.attribute = constant.getValue()}).number(0) == wanted;
}

int64_t countAt(const Arguments &given, size_t position) {
  if (given.integer(position) < 0)
    throw Misuse("needs a number that is not negative as its argument " + Twine(position + 1));
  return given.integer(position);
}

/// None for a dimension that the tensor lacks.
std::optional<Size> chosenSize(const Arguments &given) {
  int64_t dim = given.integer(1), rank = rankOf(given.tensor(0));
  if (dim < -rank || dim >= rank)
    return std::nullopt;
  return shapeOf(given.tensor(0))[given.dim(1)];
}

bool sizeIsMultipleOf(const Arguments &given) {
  if (given.integer(2) < 1)
    throw Misuse("needs a positive number");
  std::optional<Size> size = chosenSize(given);
  return size && mod(*size, given.integer(2)) == 0;
}

bool sizeIsAtMost(const Arguments &given) {
  int64_t limit = countAt(given, 2);
  std::optional<Size> size = chosenSize(given);
  return size && lessOrEqual(*size, limit) == 1;
}

bool hasFixedShape(const Arguments &given) {
  return cast<ShapedType>(given.tensor(0).getType()).hasStaticShape();
}

bool isInModule(const Arguments &given) {
  return matchedParts(given.text(1), modulePathOf(given.tensor(0).getLoc())) > 0;
}

/// As `scale-filter` leaves it.
bool hasScaledFilter(const Arguments &given) {
  auto conv = given.tensor(0).getDefiningOp<ConvOp>();
  return conv && mapOf(conv.getFilter(), Function::Mul) && comesFromWeights(conv.getFilter());
}

} // namespace

const std::vector<Constraint> &constraints() {
  using Given = const Arguments &;
  static const std::vector<Constraint> all = {
      {"IsConstant", "va", isConstant},
      {"IsWeight", "v", [](Given given) { return comesFromWeights(given.tensor(0)); }},
      {"HasDType", "va", [](Given given) { return dtypeOf(given.tensor(0)) == given.dtype(1); }},
      {"HasOneUse", "v", [](Given given) { return given.tensor(0).hasOneUse(); }},
      {"HasRank", "va", [](Given given) { return rankOf(given.tensor(0)) == countAt(given, 1); }},
      {"HasSize", "vaa", [](Given given) { return chosenSize(given) == Size(countAt(given, 2)); }},
      {"HasFixedShape", "v", hasFixedShape},
      {"SizeIsMultipleOf", "vaa", sizeIsMultipleOf},
      {"SizeIsAtMost", "vaa", sizeIsAtMost},
      {"InModule", "va", isInModule},
      {"kilnIsMatrix", "v", [](Given given) { return rankOf(given.tensor(0)) == 2; },
       "its matmul has a batch, and that of a Linear has none"},
      {"kilnHasScaledFilter", "v", hasScaledFilter, "no batch norm is folded into its filter"},
  };
  return all;
}

} // namespace kiln::pdll
