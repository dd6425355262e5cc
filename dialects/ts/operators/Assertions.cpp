// What an export assumes, as operators that check it.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Bound = std::optional<Size>;

void requireRange(const Size &value, const Bound &least, const Bound &most) {
  if (least)
    require(lessOrEqual(*least, value), "{0} is below the minimum of {1}", {value, *least});
  if (most)
    require(lessOrEqual(value, *most), "{0} is above the maximum of {1}", {value, *most});
}

} // namespace

void defineAssertions(OperatorTable &table) {
  table.define("_assert_scalar",
               [](Scalar condition, std::string message) { require(condition.toBool(), message); });
  table.define("kiln::assume", [](Scalar condition, std::string message, Shape values) {
    Expansion::current().name = "";
    require(condition.toBool(), message, values);
  });
  table.define("sym_constrain_range", requireRange);
  table.define("sym_constrain_range_for_size", [](Size value, Bound least, Bound most) {
    requireRange(value, least.value_or(0), most);
  });
  table.define("_assert_tensor_metadata",
               [](Tensor x, std::optional<Shape> shape, Ignored /*strides*/, OptionalDType dtype,
                  Ignored /*device*/, Ignored /*layout*/) {
                 if (dtype && dtype != x.dtype())
                   reject("the export recorded a tensor of " + nameOf(*dtype) +
                          " where there is one of " + nameOf(x.dtype()));
                 if (shape)
                   withShape(x, *shape, "a tensor");
               });
}

} // namespace kiln::ts
