// How the evaluator calls a normalisation in training mode, which writes to its running statistics.

#include "dialects/ts/gradients/Autograd.h"
#include "dialects/ts/operators/Composites.h"
#include "passes/frontend/inference/Evaluator.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// The arguments with which all of these operators start.
constexpr size_t kInput = 0, kMean = 3, kVariance = 4, kTraining = 5, kMomentum = 6;
constexpr StringRef kUpdating = "aten::batch_norm aten::instance_norm aten::native_batch_norm "
                                "aten::_native_batch_norm_legit aten::_batch_norm_impl_index";
constexpr StringRef kFunctional = "aten::_native_batch_norm_legit_functional";
/// It always trains, so it has no flag.
constexpr StringRef kWithUpdate = "aten::_batch_norm_with_update";

bool computesGradients(Operation *method) {
  bool does = false;
  method->walk([&](OperatorOp op) {
    does |= op.getCallee() == kGrad || op.getCallee().contains("_backward");
  });
  return does;
}

} // namespace

std::optional<Datum> Evaluator::callInTraining(StringRef name, ArrayRef<Datum> arguments) {
  bool alwaysTrains = name.starts_with(kWithUpdate);
  bool writes = name == kWithUpdate || llvm::is_contained(llvm::split(kUpdating, ' '), name);
  if ((!writes && !alwaysTrains && name != kFunctional) || arguments.size() <= kMomentum)
    return std::nullopt;
  Datum training = alwaysTrains ? toDatum(true) : narrow(arguments[kTraining]);
  Datum statistics[] = {narrow(arguments[kMean]), narrow(arguments[kVariance])};
  if (!training.isNumber() || training.scalar().constant() != 1 ||
      (statistics[0].is(Kind::None) && statistics[1].is(Kind::None)))
    return std::nullopt;

  // A model that trains its own buffers, and has no gradients, was saved without `eval()`.
  auto isBufferOfModel = [&](const Datum &datum) {
    auto read =
        datum.is(Kind::Tensor) ? datum.tensor().identity().getDefiningOp<ReadOp>() : nullptr;
    return read && !SymbolTable::lookupNearestSymbolFrom<ParamOp>(current, read.getSymbolAttr())
                        .getNames()
                        .empty();
  };
  bool isInstance = name == "aten::instance_norm";
  if (llvm::any_of(statistics, isBufferOfModel) &&
      !computesGradients(current->getParentOfType<func::FuncOp>()))
    refuseTraining(isInstance ? "instance norm" : "batch norm");
  if (!writes)
    return std::nullopt;

  Datums stateless = arguments.vec();
  stateless[kMean] = stateless[kVariance] = Datum();
  Datum result = call(name, stateless);
  Datums updated =
      unpack(call("kiln::running_statistics",
                  {arguments[kInput], statistics[0], statistics[1],
                   arguments[alwaysTrains ? kTraining : kMomentum], toDatum(isInstance)}),
             2);
  for (auto [target, value] : llvm::zip_equal(statistics, updated))
    if (!target.is(Kind::None))
      call("kiln::update_", {target, value});
  return result;
}

} // namespace kiln::ts
