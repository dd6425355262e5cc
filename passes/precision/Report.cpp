#include "passes/precision/Report.h"

#include "dialects/kiln/Diagnostics.h"

using namespace mlir;

namespace kiln::precision {
namespace {

constexpr size_t kMostReasons = 12;
constexpr size_t kMostModules = 8;

struct Share {
  double part = 0;
  double whole = 0;

  void add(int64_t amount, bool isPart) {
    whole += static_cast<double>(amount);
    part += isPart ? static_cast<double>(amount) : 0;
  }
  /// Rounds down, so that 100% means all.
  std::string str() const {
    return llvm::formatv("{0:f1}%", whole > 0 ? std::floor(1000 * part / whole) / 10 : 0);
  }
};

/// The parameters that reach a low op whose weights have `bits`, which is 0 for halves.
DenseSet<Attribute> narrowedParameters(const Plan &plan, int bits) {
  SetVector<Value> weights;
  for (Operation *op : plan.low)
    for (OpOperand &operand : op->getOpOperands())
      if (plan.bits.lookup(op) == bits && (bits != 0 || isNarrowable(operand)) &&
          plan.hazards.of(operand.get()).isFixed)
        weights.insert(operand.get());
  DenseSet<Attribute> parameters;
  for (size_t next = 0; next < weights.size(); ++next) {
    Operation *op = weights[next].getDefiningOp();
    weights.insert_range(op->getOperands());
    if (auto read = dyn_cast<ReadOp>(op))
      parameters.insert(read.getSymbolAttr());
  }
  return parameters;
}

bool isHalfAlready(Value value, const Format &format) {
  return format.bits == 0 && dtypeOf(value) == format.half;
}

Share shareOfWeights(const Plan &plan, ModuleOp module, const Format &format) {
  DenseSet<Attribute> narrowed = narrowedParameters(plan, format.bits);
  DenseSet<Attribute> seen;
  Share share;
  module.walk([&](ReadOp read) {
    if (isFloat(dtypeOf(read)) && seen.insert(read.getSymbolAttr()).second)
      share.add(read.getType().getNumElements(),
                isHalfAlready(read, format) || narrowed.contains(read.getSymbolAttr()));
  });
  return share;
}

Share shareOfFlops(const Plan &plan, ModuleOp module, const Format &format) {
  auto isFixed = [&](Value value) { return plan.hazards.of(value).isFixed; };
  Share share;
  module.walk([&](Operation *op) {
    if (accumulates(op) && !isFixed(op->getResult(0)) &&
        llvm::any_of(op->getOperands().take_front(2), isFixed))
      share.add(contractionFlops(op).estimate(),
                (plan.low.contains(op) && plan.bits.lookup(op) == format.bits) ||
                    isHalfAlready(op->getOperand(0), format));
  });
  return share;
}

std::string describeShares(const Plan &plan, ModuleOp module, const Format &format) {
  std::string name = format.name().str();
  std::string text =
      shareOfWeights(plan, module, format).str() + " of the weights are stored in " + name;
  if (Share flops = shareOfFlops(plan, module, format); flops.whole > 0)
    text += "; " + flops.str() + " of matmul and convolution FLOPs read " + name + " weights";
  return text;
}

std::string listOf(const SetVector<StringRef> &names) {
  ArrayRef<StringRef> shown = names.getArrayRef().take_front(kMostModules);
  std::string text = llvm::join(shown, ", ");
  if (shown.size() < names.size())
    text += " and " + std::to_string(names.size() - shown.size()) + " more";
  return text;
}

} // namespace

void report(const Plan &plan, ModuleOp module) {
  Format format = plan.settings.format;
  InFlightDiagnostic remark = emitRemark(UnknownLoc::get(module.getContext()));
  remark << describeShares(plan, module, format);
  if (format.bits == 4 && llvm::is_contained(llvm::make_second_range(plan.bits), 8))
    remark.attachNote() << describeShares(plan, module, {format.half, 8});

  llvm::MapVector<StringRef, SetVector<StringRef>> modulesByReason;
  for (const auto &[op, reason] : plan.kept) {
    StringRef path = modulePathOf(op->getLoc());
    modulesByReason[reason].insert(path.empty() ? kindOf(op) : path);
  }
  for (const auto &[reason, modules] : modulesByReason.getArrayRef().take_front(kMostReasons))
    remark.attachNote() << "kept in fp32: " << listOf(modules) << ": " << reason.str();
  if (modulesByReason.size() > kMostReasons)
    remark.attachNote() << "and more, for " << modulesByReason.size() - kMostReasons
                        << " other reasons";
}

} // namespace kiln::precision
