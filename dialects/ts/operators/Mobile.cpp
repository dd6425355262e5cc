// What `optimize_for_mobile` writes. A packed layer is the tuple of its `_prepack`'s arguments.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Datums = std::vector<Datum>;

/// `arrange` turns the input and the layer's first `count` items into the arguments of `plain`.
void defineLayer(OperatorTable &table, const std::string &name, llvm::StringRef plain, size_t count,
                 void (*arrange)(Datums &) = nullptr) {
  table.define("prepacked::" + name + "_clamp_prepack",
               [](Rest arguments) { return Datum::tuple(arguments); });
  table.define("prepacked::" + name + "_clamp_run", [=](Datum x, Datum layer) {
    if (layer.parts().size() != count + 2)
      unsupported("this form of a prepacked layer");
    Datums arguments = layer.parts().drop_back(2).vec();
    arguments.insert(arguments.begin(), x);
    if (arrange)
      arrange(arguments);
    Tensor result = callOperator(plain, arguments).tensor();
    if (auto low = as<std::optional<Scalar>>(layer.parts()[count]))
      result = maximum(result, low->to(result.dtype()));
    if (auto high = as<std::optional<Scalar>>(layer.parts()[count + 1]))
      result = minimum(result, high->to(result.dtype()));
    return result;
  });
}

} // namespace

void defineMobile(OperatorTable &table) {
  defineLayer(table, "linear", "linear", 2);
  defineLayer(table, "conv2d", "conv2d", 6);
  // A layer has its dilations before its groups.
  defineLayer(table, "conv2d_transpose", "conv_transpose2d.input", 7,
              [](Datums &arguments) { std::swap(arguments.end()[-2], arguments.back()); });
  table.define("_add_relu.{Tensor,Scalar}", Promotion::Arithmetic,
               [](Operand self, Operand other, Coefficient alpha) {
                 return maximum(self + alpha.scale(other), 0);
               });
}

} // namespace kiln::ts
