#pragma once

#include "passes/targets/common/Emitter.h"

namespace kiln {

/// A scalar or a vector of floats or signed integers, with operators that emit arithmetic. A C++
/// number beside it takes its type.
class Number {
public:
  Number(Emitter &emitter, mlir::Value value) : emitter(&emitter), value(value) {}
  operator mlir::Value() const { return value; }

  mlir::Type type() const { return value.getType(); }
  bool isFloat() const;
  Number like(double constant) const;

  /// The same bits, as an integer or as an `f32`.
  Number bits() const;
  Number asFloat32() const;
  Number isNan() const;
  Number abs() const;
  /// `*this * factor + addend`, rounded once where the target can.
  Number mulAdd(const Number &factor, const Number &addend) const;
  /// A product of floats that an addition may take as `mulAdd` would.
  Number timesLoosely(const Number &factor) const;
  /// For a condition.
  Number select(const Number &ifTrue, const Number &ifFalse) const;
  /// A float NaN stays NaN.
  Number clamp(double lowest, double highest) const;

  Number operator-() const;
  Number operator+(const Number &other) const;
  Number operator-(const Number &other) const;
  Number operator*(const Number &other) const;
  Number operator/(const Number &other) const;
  Number operator&(const Number &other) const;
  Number operator|(const Number &other) const;
  Number operator^(const Number &other) const;
  Number operator<<(const Number &other) const;
  /// Keeps the sign.
  Number operator>>(const Number &other) const;
  Number operator<(const Number &other) const;
  Number operator<=(const Number &other) const;
  Number equals(const Number &other) const;
  Number operator!() const;

  Number operator+(double other) const { return *this + like(other); }
  Number operator-(double other) const { return *this - like(other); }
  Number operator*(double other) const { return *this * like(other); }
  Number operator&(int64_t other) const { return *this & like(static_cast<double>(other)); }
  Number operator|(int64_t other) const { return *this | like(static_cast<double>(other)); }
  Number operator<<(int other) const { return *this << like(other); }
  Number operator>>(int other) const { return *this >> like(other); }
  Number operator<(double other) const { return *this < like(other); }
  Number operator>(double other) const { return like(other) < *this; }
  Number equals(double other) const { return equals(like(other)); }

  /// Applies a one-result op to this and `others`.
  template <typename Op, typename... Others>
  Number apply(const Others &...others) const {
    Emitter::Values operands = emitter->unify({value, mlir::Value(others)...});
    return {*emitter, Op::create(*emitter, operands.front().getType(), operands)};
  }

  /// Converts by `Op` to elements of type `element`.
  template <typename Op>
  Number convert(mlir::Type element) const {
    return {*emitter, Op::create(*emitter, Emitter::shapedLike(element, value), value)};
  }

private:
  Emitter *emitter;
  mlir::Value value;
};

} // namespace kiln
