#pragma once

#include "passes/frontend/inference/Evaluator.h"

namespace kiln::ts {

/// The sizes and tensors that a branch, a loop or a state passes on at run time.
struct Slots {
  Shape sizes;
  llvm::SmallVector<mlir::Value> tensors;
};

/// What several values have in common, such as the results of the two sides of a branch. The parts
/// in which they differ are its slots.
class Form {
public:
  /// What a size slot holds. A tag numbers the alternatives of a choice.
  enum class Use : uint8_t { Dimension, Tag, Int, Bool };

  /// Describes values as they look from outside a boundary.
  class Survey {
  public:
    Survey(const Evaluator &evaluator, const Boundary &boundary)
        : evaluator(evaluator), boundary(boundary) {}

    /// `roots` must hold all that will be described, so that shared containers are found.
    Survey &noteSharing(const Datum &roots);
    Form of(const Datum &datum);

  private:
    const Evaluator &evaluator;
    const Boundary &boundary;
    llvm::DenseMap<const Cell *, int> references;
  };

  /// Widens this to cover `other` too. Lists that have had more than `mostLengths` lengths become
  /// rows if they can.
  void join(const Form &other, size_t mostLengths);
  bool operator==(const Form &other) const;

  /// Appends the contents of the slots for a value that this covers.
  void flatten(const Datum &datum, Evaluator &evaluator, Slots &slots) const;
  /// Asks `fill` for each size slot in order, and gives the types of the tensor slots.
  void describe(llvm::function_ref<Size(Use)> fill, mlir::MLIRContext *context,
                llvm::SmallVectorImpl<mlir::Type> &types) const;
  /// The value whose slots have these contents.
  Datum build(const Slots &slots, CallBuilder &builder) const;

private:
  struct Reader;

  /// The form of `datum` without that of its parts, and with nothing fixed.
  static Form outline(const Datum &datum);
  bool isLike(const Form &other) const;
  void joinAlike(const Form &other, size_t mostLengths);
  void mayBeAbsent();
  void becomeRows();
  bool hasTensor() const;
  Use sizeUse() const;
  void flattenChoice(const Datum &datum, Evaluator &evaluator, Slots &slots) const;
  void flattenTensor(mlir::Value tensor, Evaluator &evaluator, Slots &slots) const;
  Datum build(Reader &reader) const;

  Datum::Kind kind = Datum::Kind::Undefined;
  /// The value, where it is always the same. It then has no slots.
  std::optional<Datum> fixed;
  /// That of a scalar, or of the items of rows that are scalars.
  std::optional<Scalar::Kind> scalarKind;
  DType dtype = DType::F64;
  /// A tensor's sizes, or the one that an int, a bool or a tag has. An absent size is a slot.
  std::vector<std::optional<Size>> sizes;
  /// A tuple's items, a choice's alternatives, a container's contents, or the extents of rows.
  std::vector<Form> parts;
  std::vector<std::string> fields;
  /// The containers outside the boundary that this one may be.
  std::set<std::shared_ptr<Cell>> twins;
  /// Whether it may be the same container as another inside the boundary.
  bool isShared = false;
};

} // namespace kiln::ts
