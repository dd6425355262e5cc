#include "dialects/ts/gradients/Autograd.h"

#include "dialects/ts/expansion/Operator.h"
#include "dialects/ts/gradients/Derivatives.h"
#include "dialects/ts/gradients/Subgradients.h"

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Seeds = std::vector<OptionalTensor>;

/// Only the types of its results mean anything.
Tensors grad(const Tensors &outputs, const Tensors &inputs, const std::optional<Seeds> &seeds,
             Ignored /*retainGraph*/, bool /*createGraph*/, bool /*allowUnused*/) {
  if (seeds && !seeds->empty() && seeds->size() != outputs.size())
    reject("there are {0} outputs, but {1} grad_outputs", {outputs.size(), seeds->size()});
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (seeds && !seeds->empty() && (*seeds)[index])
      withShape(*(*seeds)[index], output.shape(), "a tensor of grad_outputs");
    else
      require(equal(output.numel(), 1), "an output of {0} elements needs grad_outputs",
              {output.numel()});
  }
  Tensors gradients;
  for (const Tensor &input : inputs)
    gradients.push_back(full(input.shape(), 0, input.dtype()));
  return gradients;
}

/// `datum`, with each of the tensors in it that is among `from` replaced, and entered in `found`.
Datum substitute(const Datum &datum, const Tensors &from, const Tensors &to,
                 llvm::DenseSet<mlir::Value> &found) {
  if (datum.is(Kind::Tensor))
    for (auto [old, replacement] : llvm::zip_equal(from, to))
      if (old.identity() == datum.tensor().identity()) {
        found.insert(old.identity());
        return replacement;
      }
  if (!datum.is(Kind::List) && !datum.is(Kind::Tuple))
    return datum;
  std::vector<Datum> items;
  for (const Datum &item : datum.is(Kind::List) ? datum.items() : datum.parts().vec())
    items.push_back(substitute(item, from, to, found));
  return datum.is(Kind::List) ? Datum::list(std::move(items))
                              : Datum::tuple(std::move(items), datum.fields().vec());
}

void collectTensors(const Datum &datum, Tensors &tensors) {
  if (datum.is(Kind::Tensor))
    tensors.push_back(datum.tensor());
  else if (datum.is(Kind::List) || datum.is(Kind::Tuple))
    for (const Datum &item : datum.is(Kind::List) ? datum.items() : datum.parts().vec())
      collectTensors(item, tensors);
}

/// The call that is repeated has already defined the symbols that it binds.
void eraseBindsAfter(mlir::Operation *last) {
  for (mlir::Operation &op : llvm::make_early_inc_range(
           llvm::make_range(last->getIterator(), graph().builder.getInsertionPoint())))
    if (mlir::isa<BindOp>(op))
      op.erase();
}

Tensors pullBackCall(const std::string &callee, const Seeds &seeds, const Tensors &inputs,
                     const Rest &arguments) {
  if (callee == kDetachIfCopied)
    unsupported("a gradient through `contiguous` under no_grad; detach its argument");
  auto repeat = [&](const Tensors &own) {
    Tensors results;
    llvm::DenseSet<mlir::Value> found;
    Datum all = substitute(Datum::tuple(arguments), inputs, own, found);
    if (found.size() != inputs.size())
      unsupported("a gradient for a tensor in a dict");
    collectTensors(callForGradient(callee, all.parts()), results);
    eraseBindsAfter(own.back().value().getDefiningOp());
    return results;
  };
  return pullBack(repeat, inputs, seeds);
}

} // namespace

void defineAutograd(OperatorTable &table) {
  table.define(kGrad, grad);
  for (llvm::StringRef view : {kTrack, kDetachIfCopied})
    table.defineView(view, [](Tensor self) { return self; });
  table.define(kPullBack, pullBackCall);
  table.define(kGradientLike, [](Tensor gradient, Tensor like) {
    return gradient.reshape(like.shape()).to(like.dtype());
  });
}

} // namespace kiln::ts
