#pragma once

#include "dialects/kiln/Types.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringMap.h"

namespace kiln {

/// The elements that one vector holds.
struct Lanes {
  int64_t width = 1;
  /// The symbol that moves across the lanes, and its value in the first. Unused for width 1.
  std::string symbol;
  Size start;
  /// The lanes in use. Null for all.
  mlir::Value mask;
};

/// Neighbouring elements along a dimension, as one vector.
struct Run {
  Size position;
  Lanes lanes;
};

/// `width` elements, of which the first is at `start`.
inline Run runFrom(const Size &start, int64_t width) {
  return width == 1 ? Run{start, {}} : Run{Size::symbol("#from"), {width, "#from", start}};
}

/// Writes loops and memory accesses whose bounds and offsets are sizes. A value that is the same
/// in every lane is a scalar; only the others are vectors.
class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<Value>;

  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  //===-- Sizes

  /// Gives a symbol its `i64` value, or its vector of them.
  void bind(llvm::StringRef symbol, Value value) { symbols[symbol] = value; }
  /// A new symbol for `value`, which is in `0..extent`.
  Size define(Value value, const Size &extent);
  /// Evaluates `size`, which is in `0..extent`, once, so that later expressions stay short.
  Size name(const Size &size, const Size &extent = INT64_MAX);
  Shape nameEach(Shape index, llvm::ArrayRef<Size> shape);
  /// `0, 1, ...` across a vector.
  static Size laneNumber(int64_t width) { return Size::index("#lane", width); }
  /// Whether `size`, once spread, differs between lanes.
  bool varies(const Size &size) const;
  /// Replaces the symbol that moves across `lanes` by its start plus the lane's number.
  Size spread(const Size &size, const Lanes &lanes) const;
  Value evaluate(const Size &size);
  Value evaluate(const Size &size, const Lanes &lanes) { return evaluate(spread(size, lanes)); }
  /// For an amount of memory: -1, which the runtime refuses, where 64 bits would wrap.
  Value evaluateAmount(const Size &size);
  /// Whether `size` is non-zero, as an `i1`.
  Value holds(const Size &size);

  //===-- Values

  Value integer(int64_t value, mlir::Type type = {});
  Value real(double value, mlir::Type type);
  Value zero(mlir::Type type);
  /// `type`, with as many lanes as `like`.
  static mlir::Type shapedLike(mlir::Type type, Value like);
  static mlir::Type withLanes(mlir::Type type, int64_t width);
  static int64_t widthOf(Value value);
  Value splat(Value value, int64_t width);
  /// The same bits, as elements of type `element`.
  Value reinterpret(Value value, mlir::Type element);
  /// Lanes of `a`, and from its width on, of `b`.
  Value shuffle(Value a, Value b, int64_t width, llvm::function_ref<int64_t(int64_t)> source);
  /// Makes all of `values` vectors if one is.
  Values unify(mlir::ValueRange values);
  Value choose(Value condition, Value ifTrue, Value ifFalse);
  /// The lanes that are in use and meet `condition`.
  Value masked(Value condition, const Lanes &lanes);
  Value any(Value mask);

  //===-- Control flow

  void loop(const Size &count, llvm::function_ref<void(Size)> body);
  Values loop(const Size &count, mlir::ValueRange initial,
              llvm::function_ref<Values(Size, mlir::ValueRange)> body);
  void when(const Size &condition, llvm::function_ref<void()> body);
  void when(Value condition, llvm::function_ref<void()> body);
  /// The value of `body`, which runs only if the scalar `condition` holds; else `otherwise`.
  Value guard(Value condition, llvm::function_ref<Value()> body, Value otherwise);

  /// Part of a dimension. It starts at a multiple of the vector width, and ends at one or at the
  /// dimension's end.
  struct Span {
    Span(const Size &extent) : extent(extent), count(extent) {}
    Span(Size extent, Size start, Size count)
        : extent(std::move(extent)), start(std::move(start)), count(std::move(count)) {}
    Size extent;
    Size start;
    Size count;
  };

  /// Covers `span` with whole vectors and a masked last one. `body` gets the position.
  void vectorLoop(const Span &span, int64_t width,
                  llvm::function_ref<void(Size, const Lanes &)> body);
  /// Also carries a value of `width` lanes, of which the masked ones keep their old contents.
  Value vectorLoop(const Span &span, int64_t width, Value initial,
                   llvm::function_ref<Value(Size, const Lanes &, Value)> body);

  //===-- Memory

  /// The alignment of every base that vectors are accessed through, where it is known.
  int64_t baseAlignment = 1;

  mlir::Type pointerType();
  Value advance(Value pointer, Value bytes);
  Value advance(Value pointer, const Size &bytes) { return advance(pointer, evaluate(bytes)); }
  /// `offset` counts elements of `type`.
  Value load(mlir::Type type, Value base, const Size &offset, const Lanes &lanes = {});
  void store(Value value, Value base, const Size &offset, const Lanes &lanes = {});

  /// Calls a function that the module gets a declaration of.
  Value callExternal(llvm::StringRef name, mlir::Type result, mlir::ValueRange arguments);

private:
  Value addressOf(mlir::Type type, Value base, const Size &offset);
  unsigned alignmentAt(mlir::Type type, const Size &offset) const;
  Value maskOf(const Lanes &lanes);
  std::string newSymbol() { return "#" + std::to_string(symbolCount++); }

  llvm::StringMap<Value> symbols;
  int symbolCount = 0;
};

} // namespace kiln
