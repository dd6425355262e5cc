// A plugin whose operators write to their arguments, or return views of them.

#include "kiln/plugin.h"

KILN_PLUGIN() {
  using namespace kiln::ts;
  using kiln::addOperator;
  auto scale = [](Operand x, Coefficient s) { return x * s; };
  addOperator("edit::scale_(Tensor(a!) x, float s) -> Tensor(a!)", Promotion::Arithmetic, scale);
  addOperator("edit::scale_quietly(Tensor(a0!) x, float s=2.) -> ()", Promotion::Arithmetic, scale);
  addOperator("edit::swap(Tensor(a!) x, Tensor(b!) y) -> ()", Promotion::None,
              [](Datum x, Datum y) { return Datum::tuple({y, x}); });
  addOperator("edit::add_into(Tensor x, Tensor(a!)? total, str why=\"a, (b!)\") -> Tensor",
              Promotion::None, [](Tensor x, std::optional<Tensor> total, Ignored) {
                return std::pair(x * 2, total ? std::optional(*total + x) : std::nullopt);
              });
  addOperator("edit::both.out(Tensor x, *, Tensor(a!) less, Tensor(b!) more) -> "
              "(Tensor(b!), Tensor(a!))",
              Promotion::None, [](Tensor x, Ignored, Ignored) { return std::pair(x + 1, x - 1); });
  addOperator("edit::negate_all(Tensor(a!)[] xs) -> ()", Promotion::None,
              [](std::vector<Tensor> xs) {
                for (Tensor &x : xs)
                  x = x * -1;
                return xs;
              });
  auto head = [](Tensor x) { return x.slice(0, 0, 1); };
  addOperator("edit::head(Tensor(a) x) -> Tensor(a)", Promotion::None, head).view();
  addOperator("edit::maybe_head(Tensor(a) x) -> Tensor(a)", Promotion::None, head);

  addOperator("edit::forgetful(Tensor(a!) x) -> Tensor", Promotion::None,
              [](Tensor x) { return x; });
  addOperator("edit::idle(Tensor(a!) x) -> ()", Promotion::None, [](Tensor) {});
  addOperator("edit::grow(int[](a!) sizes) -> ()", Promotion::None, [](Ignored) {});
}
