// The first step of matching: which values of a graph might be a pattern's arguments.
//
// How a computation is spelt in views, casts and constants depends on its shapes and on its author.
// An outline is what remains without them, with sums and products as unordered lists.
#pragma once

#include "dialects/kiln/Ops.h"

#include <vector>

namespace kiln {

/// The kinds of arithmetic whose operands may come in any order and grouping.
enum class Family : uint8_t { None, Sum, Product };
Family familyOf(mlir::Value value);

/// Whether the two operands of `op` may change places.
bool commutes(mlir::Operation *op);

/// What `value` is a view or a cast of, or differs from by arithmetic with a constant; else null.
mlir::Value sourceOf(mlir::Value value);

/// Where a pattern uses an argument, and what the graph has in that place. Both may be the end of a
/// chain of `sourceOf`.
struct Sighting {
  mlir::Value inPattern;
  mlir::Value inGraph;
};

/// A search for the ways in which a graph has a pattern's outline.
class Outline {
public:
  /// Gives true to end the search.
  using Next = llvm::function_ref<bool()>;

  explicit Outline(size_t arguments) : sightings(arguments) {}

  /// Calls `next` for each way that fits what is bound so far, and gives true once that does.
  bool match(mlir::Value inPattern, mlir::Value inGraph, Next next);

  /// While `next` runs, those of each argument.
  llvm::ArrayRef<Sighting> sightingsOf(unsigned argument) const { return sightings[argument]; }
  /// What all of an argument's sightings come from. Null if there are none yet.
  mlir::Value originOf(unsigned argument) const;
  /// What has been matched with the op that defines `inPattern`, or null.
  mlir::Value counterpartOf(mlir::Value inPattern) const { return counterparts.lookup(inPattern); }

private:
  using Values = llvm::ArrayRef<mlir::Value>;

  bool matchArgument(unsigned argument, Sighting sighting, Next next);
  bool matchOperands(mlir::Operation *inPattern, mlir::Operation *inGraph, Next next);
  bool matchInOrder(mlir::ValueRange inPattern, mlir::ValueRange inGraph, Next next);
  bool matchInAnyOrder(Values terms, Values leaves, Next next);
  /// Each way to take `pending` apart into further `leaves`, until there is one for each term.
  bool split(Family family, Values terms, Values leaves, Values pending, bool mustSplit, Next next);

  std::vector<llvm::SmallVector<Sighting, 2>> sightings;
  /// The graph's value for each of the pattern's that has been matched.
  llvm::SmallDenseMap<mlir::Value, mlir::Value> counterparts;
  /// The orders of a long sum are too many to try them all.
  int stepsLeft = 1 << 16;
};

} // namespace kiln
