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

/// The parameters that reach a low op.
DenseSet<Attribute> narrowedParameters(const Plan &plan) {
  SetVector<Value> weights;
  for (Operation *op : plan.low)
    for (OpOperand &operand : op->getOpOperands())
      if (isNarrowable(operand) && plan.hazards.of(operand.get()).isFixed)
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

Share shareOfWeights(const Plan &plan, ModuleOp module) {
  DenseSet<Attribute> narrowed = narrowedParameters(plan);
  DenseSet<Attribute> seen;
  Share share;
  module.walk([&](ReadOp read) {
    if (isFloat(dtypeOf(read)) && seen.insert(read.getSymbolAttr()).second)
      share.add(read.getType().getNumElements(),
                dtypeOf(read) == plan.settings.half || narrowed.contains(read.getSymbolAttr()));
  });
  return share;
}

Share shareOfFlops(const Plan &plan, ModuleOp module) {
  auto isFixed = [&](Value value) { return plan.hazards.of(value).isFixed; };
  Share share;
  module.walk([&](Operation *op) {
    if (accumulates(op) && !isFixed(op->getResult(0)) &&
        llvm::any_of(op->getOperands().take_front(2), isFixed))
      share.add(contractionFlops(op).estimate(),
                plan.low.contains(op) || dtypeOf(op->getOperand(0)) == plan.settings.half);
  });
  return share;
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
  StringRef half = nameOf(plan.settings.half);
  InFlightDiagnostic remark = emitRemark(UnknownLoc::get(module.getContext()));
  remark << shareOfWeights(plan, module).str() << " of the weights are stored in " << half;
  if (Share flops = shareOfFlops(plan, module); flops.whole > 0)
    remark << "; " << flops.str() << " of matmul and convolution FLOPs read " << half << " weights";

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
