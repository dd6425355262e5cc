// The C++ types that a definition's parameters and results can have.
#pragma once

#include "dialects/ts/expansion/Datum.h"
#include "dialects/ts/expansion/Promotion.h"

namespace kiln::ts {

/// A tensor or a scalar that takes part in promotion, converted to the computation dtype.
struct Operand : Tensor {
  /// The argument as it was given.
  Datum given;
  /// The dtype of the operator's result, unless that is `bool` whatever the operands are.
  DType promoted;

  DType givenDType() const;
  /// Rejects a scalar that the promoted dtype cannot hold.
  const Operand &checked() const;
};

/// A scalar such as `alpha`: converted to the computation dtype, which it does not affect.
struct Coefficient : Tensor {
  /// `x` times this, which costs nothing if this is 1.
  Tensor scale(const Tensor &x) const { return splat() == 1 ? x : x * *this; }
};

/// A factory's four arguments `dtype`, `layout`, `device` and `pin_memory`.
struct Options {
  std::optional<DType> dtype;
};

/// A `memory_format` argument. Layout never changes a value, but it can decide what is a view.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// An argument that has no effect, such as a device.
struct Ignored {};

/// All the remaining arguments.
struct Rest : std::vector<Datum> {};

/// PyTorch's number for a dtype, which is how TorchScript passes one.
int64_t codeOf(DType dtype);

enum class Role : uint8_t { Plain, Operand, Rest };

/// Hands a call's arguments to a definition, in order.
class ArgumentReader {
public:
  ArgumentReader(llvm::ArrayRef<Datum> arguments, std::optional<PromotionPlan> plan)
      : arguments(arguments), plan(std::move(plan)) {}

  template <typename T>
  T next() {
    if constexpr (std::is_same_v<T, Options>)
      return nextOptions();
    else if constexpr (std::is_same_v<T, Rest>)
      return {std::exchange(arguments, {}).vec()};
    else
      return read<T>(arguments.consume_front());
  }

  template <typename T>
  T read(const Datum &datum) {
    T value{};
    convert(Expansion::current().resolve(datum), value);
    return value;
  }

private:
  Options nextOptions();

  static void convert(const Datum &datum, Datum &to) { to = datum; }
  static void convert(const Datum &, Ignored &) {}
  static void convert(const Datum &datum, Tensor &to) { to = datum.tensor(); }
  static void convert(const Datum &datum, Scalar &to);
  static void convert(const Datum &datum, Size &to);
  static void convert(const Datum &datum, int64_t &to);
  static void convert(const Datum &datum, double &to);
  static void convert(const Datum &datum, bool &to);
  static void convert(const Datum &datum, DType &to);
  static void convert(const Datum &datum, MemoryFormat &to);
  static void convert(const Datum &datum, std::string &to);
  void convert(const Datum &datum, Shape &to);
  void convert(const Datum &datum, Ints &to);
  void convert(const Datum &datum, Operand &to);
  void convert(const Datum &datum, Coefficient &to);

  template <typename T>
  void convert(const Datum &datum, std::optional<T> &to) {
    if (!datum.is(Datum::Kind::None))
      to = read<T>(datum);
  }

  template <typename T>
  void convert(const Datum &datum, std::vector<T> &to) {
    for (const Datum &item : datum.items())
      to.push_back(read<T>(item));
  }

  llvm::ArrayRef<Datum> arguments;
  std::optional<PromotionPlan> plan;
  size_t operandsRead = 0;
};

/// `datum` as a `T`, for a definition that takes a `Datum` and finds out what it is.
template <typename T>
T as(const Datum &datum) {
  return ArgumentReader({}, std::nullopt).read<T>(datum);
}

template <typename T>
void appendRoles(std::vector<Role> &roles) {
  constexpr bool promotes =
      llvm::is_one_of<T, Operand, std::optional<Operand>, std::vector<Operand>>::value;
  Role role = promotes ? Role::Operand : std::is_same_v<T, Rest> ? Role::Rest : Role::Plain;
  roles.insert(roles.end(), std::is_same_v<T, Options> ? 4 : 1, role);
}

/// A definition's result as a datum. A vector is a list, and a pair or a tuple is several results.
template <typename T>
Datum toDatum(const T &value) {
  if constexpr (std::is_same_v<T, bool>) {
    return Scalar::boolean(value);
  } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Size>) {
    return Scalar::integer(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return Scalar::real(value);
  } else if constexpr (std::is_same_v<T, mlir::Value>) {
    return Tensor(value);
  } else if constexpr (std::is_convertible_v<T, Datum>) {
    return value;
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    return Text{value};
  } else if constexpr (requires { value.has_value(); }) {
    return value ? toDatum(*value) : Datum();
  } else if constexpr (requires { value.begin(); }) {
    std::vector<Datum> items;
    for (const auto &item : value)
      items.push_back(toDatum(item));
    return Datum::list(std::move(items));
  } else {
    return std::apply([](const auto &...items) { return Datum::tuple({toDatum(items)...}); },
                      value);
  }
}

} // namespace kiln::ts
