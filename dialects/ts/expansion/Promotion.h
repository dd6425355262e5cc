// PyTorch's type promotion.
#pragma once

#include "dialects/kiln/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace kiln::ts {

/// How an operator converts its `Operand` arguments. All but the last two start from their common
/// dtype, which is what `torch.result_type` gives.
enum class Promotion : uint8_t {
  None,
  /// Works in the common dtype: comparing, selecting, joining, bitwise functions.
  Exact,
  /// Computes in the common dtype, or in `f32` if that is half.
  Arithmetic,
  /// As `Arithmetic`, but a second operand that is a scalar or 0-dim is not rounded to half first.
  Scaling,
  /// As `Arithmetic`, but bools and integers become the default dtype.
  Float,
  /// Both `Float` and `Scaling`.
  Division,
  /// Works in `bool`.
  Logical,
  /// Works in the first operand's dtype.
  Filling,
};

struct Participant {
  /// An operand of a lower rank changes the common dtype only from a higher category.
  enum class Rank : uint8_t { Scalar, ZeroDim, Dimensioned };

  DType dtype;
  Rank rank;
};

struct PromotionPlan {
  /// What each operand is converted to first. From there it goes on to `computation`.
  llvm::SmallVector<DType> operands;
  DType computation;
  /// What a result in `computation` is converted to.
  DType result;
};

/// As `torch.promote_types`.
DType promoteTypes(DType a, DType b);
/// As `torch.can_cast`: whether an in-place operator may store `from` in `to`.
bool canCast(DType from, DType to);
/// There must be at least one operand.
PromotionPlan planPromotion(Promotion promotion, llvm::ArrayRef<Participant> operands,
                            DType defaultDType);

} // namespace kiln::ts
