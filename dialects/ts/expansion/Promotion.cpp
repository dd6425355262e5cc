#include "dialects/ts/expansion/Promotion.h"

namespace kiln::ts {
namespace {

using Rank = Participant::Rank;

int categoryOf(DType dtype) { return isFloat(dtype) ? 2 : isInteger(dtype) ? 1 : 0; }

DType commonDType(llvm::ArrayRef<Participant> operands, DType defaultDType) {
  std::optional<DType> common;
  for (Rank rank : {Rank::Dimensioned, Rank::ZeroDim, Rank::Scalar}) {
    std::optional<DType> ofRank;
    for (const Participant &operand : operands) {
      DType dtype = rank == Rank::Scalar && isFloat(operand.dtype) ? defaultDType : operand.dtype;
      if (operand.rank == rank)
        ofRank = promoteTypes(ofRank.value_or(dtype), dtype);
    }
    if (ofRank && (!common || categoryOf(*ofRank) > categoryOf(*common)))
      common = ofRank;
  }
  return *common;
}

} // namespace

DType promoteTypes(DType a, DType b) {
  auto [low, high] = std::minmax(a, b);
  if (low == DType::U8 && high == DType::I8)
    return DType::I16;
  return low == DType::F16 && high == DType::BF16 ? DType::F32 : high;
}

bool canCast(DType from, DType to) { return categoryOf(from) <= categoryOf(to); }

PromotionPlan planPromotion(Promotion promotion, llvm::ArrayRef<Participant> operands,
                            DType defaultDType) {
  DType common = promotion == Promotion::Logical   ? DType::Bool
                 : promotion == Promotion::Filling ? operands.front().dtype
                                                   : commonDType(operands, defaultDType);
  bool needsFloat = promotion == Promotion::Float || promotion == Promotion::Division;
  bool scales = promotion == Promotion::Scaling || promotion == Promotion::Division;
  if (needsFloat && !isFloat(common))
    common = defaultDType;
  bool widens = needsFloat || scales || promotion == Promotion::Arithmetic;

  PromotionPlan plan{llvm::SmallVector<DType>(operands.size(), common),
                     widens ? widened(common) : common, common};
  if (scales && operands.size() > 1 && operands[1].rank != Rank::Dimensioned)
    plan.operands[1] = plan.computation;
  return plan;
}

} // namespace kiln::ts
