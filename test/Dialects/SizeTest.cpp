// Whatever the size algebra simplifies or proves must hold for every value of the symbols.

#include "dialects/kiln/Size.h"
#include "test/Runtime/Expect.h"

#include <array>
#include <functional>
#include <random>

using kiln::Size;

namespace {

/// The values of `a` and `b`, of `$c`, which may be negative, and of `i`, which is below `a + 1`.
using Point = std::array<int64_t, 4>;

struct Expression {
  Size size;
  std::function<int64_t(const Point &)> value;
};

int64_t floored(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

class Generator {
public:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }

  Expression make(int depth) {
    if (depth == 0)
      return leaf();
    Expression x = make(depth - 1);
    Expression y = make(static_cast<int>(between(0, depth - 1)));
    auto combine = [&](const Size &size, int64_t (*function)(int64_t, int64_t)) {
      return Expression{size, [=](const Point &at) { return function(x.value(at), y.value(at)); }};
    };
    // A zero divisor gives an unspecified value.
    Size divisor = max(y.size, 1);
    switch (between(0, 8)) {
    case 0:
      return combine(x.size + y.size, [](int64_t a, int64_t b) { return a + b; });
    case 1:
      return combine(x.size - y.size, [](int64_t a, int64_t b) { return a - b; });
    case 2:
      return combine(x.size * y.size, [](int64_t a, int64_t b) { return a * b; });
    case 3:
      return combine(floorDiv(x.size, divisor),
                     [](int64_t a, int64_t b) { return floored(a, b < 1 ? 1 : b); });
    case 4:
      return combine(mod(x.size, divisor),
                     [](int64_t a, int64_t b) { return b < 1 ? 0 : a - b * floored(a, b); });
    case 5:
      return combine(min(x.size, y.size), [](int64_t a, int64_t b) { return std::min(a, b); });
    case 6:
      return combine(max(x.size, y.size), [](int64_t a, int64_t b) { return std::max(a, b); });
    case 7:
      return combine(less(x.size, y.size), [](int64_t a, int64_t b) -> int64_t { return a < b; });
    default:
      return combine(equal(x.size, y.size), [](int64_t a, int64_t b) -> int64_t { return a == b; });
    }
  }

private:
  Expression leaf() {
    const Size symbols[] = {Size::symbol("a"), Size::symbol("b"), Size::symbol("$c"),
                            Size::index("i", Size::symbol("a") + 1)};
    int64_t which = between(0, 6);
    int64_t number = between(-3, 8);
    if (which > 3)
      return {number, [=](const Point &) { return number; }};
    int64_t factor = between(0, 1) ? 1 : number;
    return {symbols[which] * factor, [=](const Point &at) { return at[which] * factor; }};
  }

  std::mt19937_64 random{1};
};

int64_t evaluate(const Size &size, const Point &at) {
  Size value = size.substitute([&](llvm::StringRef name) -> std::optional<Size> {
    return at[name == "a" ? 0 : name == "b" ? 1 : name == "$c" ? 2 : 3];
  });
  EXPECT(value.isConstant());
  return value.constantTerm();
}

/// Each step mentions the one before several times, so a tree would double with each.
void testLongChains() {
  Size a = Size::symbol("a");
  Size b = Size::symbol("b");
  const std::function<Size(const Size &, const Size &, const Size &)> steps[] = {
      [](auto &x, auto &, auto &y) { return mod(x, 6) * 35 + floorDiv(x, 6) + y; },
      [](auto &x, auto &y, auto &z) { return select(less(x, y), x + z, x - y); },
      [](auto &x, auto &y, auto &z) { return (x + 1) * (x + y) + z; },
      [](auto &x, auto &, auto &) { return floorDiv(x + 1, 2); },
      [](auto &x, auto &y, auto &) { return ceilDiv(x, y + 1); }};
  for (const auto &step : steps) {
    Size chain = a;
    Size value = 7;
    for (int depth = 0; depth < 100; ++depth) {
      chain = step(chain, b, a);
      value = step(value, 3, 7);
    }
    EXPECT(chain.str().size() < 500'000);
    EXPECT(chain.uses("a") && !chain.uses("i"));
    EXPECT(evaluate(chain, {7, 3, 0, 0}) == value.constantTerm());
    EXPECT(Size::parse(chain.str()) == chain);
  }

  Size cropped = a;
  for (int depth = 0; depth < 100; ++depth)
    cropped = max(cropped - 2, 0);
  EXPECT(cropped == max(a - 200, 0));

  EXPECT(Size::parse("@1 = max(a, b); @2 = div(@1, 3); @1 + @2") ==
         max(a, b) + floorDiv(max(a, b), 3));
  for (const char *text : {"@1", "@0", "@1 = @1; a", "@1 = a", "@2 = a; @2", "@1 = a; @2"})
    EXPECT(!Size::parse(text));
}

} // namespace

int main() {
  testLongChains();
  Generator generator;
  for (int round = 0; round < 4000; ++round) {
    Expression expression = generator.make(1 + round % 4);
    std::optional<Size> reread = Size::parse(expression.size.str());
    EXPECT(reread.has_value());
    for (int sample = 0; sample < 6; ++sample) {
      int64_t a = generator.between(0, 9);
      Point at{a, generator.between(0, 9), generator.between(-9, 9), generator.between(0, a)};
      int64_t value = expression.value(at);
      EXPECT(evaluate(expression.size, at) == value);
      EXPECT(evaluate(*reread, at) == value);
      EXPECT(expression.size.lowerBound().value_or(value) <= value);
      EXPECT(expression.size.upperBound().value_or(value) >= value);
      EXPECT(value >= 0 || !provablyNonNegative(expression.size));
    }
  }

  // A huge extent must not wrap round into a proof.
  Size tile = Size::index("tile", INT64_MAX);
  EXPECT(evaluate(floorDiv(tile * 666, 84), {0, 0, 0, 5}) == 39);
}
