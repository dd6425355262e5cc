#include "dialects/ts/gradients/Derivatives.h"

#include "dialects/ts/expansion/Operator.h"

#include "llvm/ADT/TypeSwitch.h"

using mlir::Operation;
using mlir::Value;

namespace kiln::ts {
namespace {

constexpr llvm::StringLiteral kDetached = "detached";

Tensor zerosLike(const Tensor &x) { return full(x.shape(), 0, x.dtype()); }

Tensor sumOf(const Tensor &x, llvm::ArrayRef<int64_t> dims) {
  return x.widen().sum(dims).to(x.dtype());
}

Tensor ofPermute(PermuteOp op, const Tensor &g) {
  Ints inverse(g.rank());
  for (auto [to, from] : llvm::enumerate(op.getOrder()))
    inverse[from] = static_cast<int64_t>(to);
  return g.permute(inverse);
}

Tensor ofBroadcast(const Tensor &x, Tensor g) {
  Ints repeated;
  for (int64_t dim : llvm::seq(x.rank())) {
    Size from = x.size(dim), to = g.size(dim);
    if (from == 1) {
      repeated.push_back(dim);
    } else if (from != to) {
      // Only the running program knows whether this dimension was repeated.
      Tensor kept = padAlong(g, dim, 0, max(from - to, 0), full({}, 0, g.dtype()));
      g = where(eq(tensorOf(from), tensorOf(to)), kept.slice(dim, 0, from), sumOf(g, {dim}));
    }
  }
  return sumOf(g, repeated);
}

Tensor ofSlice(SliceOp op, const Tensor &x, const Tensor &g) {
  auto dim = static_cast<int64_t>(op.getDim());
  Size start = op.getStart(), step = op.getStep();
  if (step.constant().value_or(1) > 0)
    return insertAlong(zerosLike(x), dim, g, start, step);
  return insertAlong(zerosLike(x), dim, flip(g, dim), start + (g.size(dim) - 1) * step, -step);
}

Tensor ofWindow(WindowOp op, const Tensor &x, const Tensor &g) {
  auto dim = static_cast<int64_t>(op.getDim());
  Tensor positions = iota(g.shape(), dim) * tensorOf(static_cast<int64_t>(op.getStride())) +
                     iota(g.shape(), -1) * tensorOf(static_cast<int64_t>(op.getDilation()));
  Ints dims = dimRange(0, x.rank());
  dims[dim] = -1;
  return graph().scatter(zerosLike(x), g, positions.value(), dims, Combiner::Sum);
}

Tensor ofConcat(ConcatOp op, unsigned index, const Tensor &g) {
  auto dim = static_cast<int64_t>(op.getDim());
  Size start = 0;
  for (Value before : op.getInputs().take_front(index))
    start += shapeOf(before)[dim];
  return g.slice(dim, start, shapeOf(op.getInputs()[index])[dim]);
}

Tensor ofInsert(InsertOp op, unsigned index, Tensor g) {
  Tensor update(op.getUpdate());
  if (index == 0)
    return graph().insert(g, zerosLike(update), op.getStarts(), op.getSteps());
  for (int64_t dim : llvm::seq(g.rank()))
    g = g.slice(dim, op.getStarts()[dim], update.size(dim), op.getSteps()[dim]);
  return g;
}

Tensor ofGather(GatherOp op, const Tensor &x, const Tensor &g) {
  Tensor sums = graph().scatter(full(x.shape(), 0, widened(x.dtype())), g.widen(), op.getIndices(),
                                op.getDims(), Combiner::Sum, op.getWrap());
  return sums.to(x.dtype());
}

/// The product of the others, for a factor `x` of a product that has `zeros` zero factors, and
/// whose other factors multiply to `rest`.
Tensor cofactor(const Tensor &x, const Tensor &zeros, const Tensor &rest) {
  Tensor isZero = eq(x, 0);
  return where(gt(zeros, isZero.to(x.dtype())), 0, rest / where(isZero, 1, x));
}

Tensor ofScatter(ScatterOp op, unsigned index, const Tensor &g) {
  Tensor base(op.getBase()), updates(op.getUpdates()), y(op.getResult());
  auto scatter = [&](const Tensor &into, const Tensor &values, std::optional<Combiner> combiner) {
    return Tensor(
        graph().scatter(into, values, op.getIndices(), op.getDims(), combiner, op.getWrap()));
  };
  auto gather = [&](const Tensor &from) {
    return Tensor(
        graph().gather(from, op.getIndices(), op.getDims(), updates.shape(), op.getWrap()));
  };
  auto atOperand = [&](const Tensor &x) { return index == 0 ? x : gather(x); };
  const Tensor &own = index == 0 ? base : updates;
  std::optional<Combiner> combiner = op.getCombiner();
  if (!combiner && index == 0)
    return scatter(g, zerosLike(updates), std::nullopt);
  if (!combiner || combiner == Combiner::Sum)
    return atOperand(g);
  auto count = [&](const Tensor &inBase, const Tensor &inUpdates) {
    return scatter(inBase.to(g.dtype()), inUpdates.to(g.dtype()), Combiner::Sum);
  };
  if (combiner != Combiner::Product)
    return where(eq(own, atOperand(y)), atOperand(g / count(eq(base, y), eq(updates, gather(y)))),
                 0);
  Tensor rest = scatter(where(eq(base, 0), 1, base), where(eq(updates, 0), 1, updates), combiner);
  return atOperand(g) *
         cofactor(own, atOperand(count(eq(base, 0), eq(updates, 0))), atOperand(rest));
}

/// Equal extremes share the gradient.
Tensor ofReduce(ReduceOp op, const Tensor &x, const Tensor &g) {
  llvm::ArrayRef<int64_t> dims = op.getDims();
  if (op.getCombiner() == Combiner::Sum)
    return g.expand(x.shape());
  if (op.getCombiner() == Combiner::Product)
    return g * cofactor(x, eq(x, 0).to(x.dtype()).sum(dims),
                        where(eq(x, 0), 1, x).reduce(Combiner::Product, dims));
  Tensor wins = eq(x, Tensor(op.getResult())) | isNan(x);
  return where(wins, g / sumOf(wins.to(x.dtype()), dims), 0);
}

Tensor sumsFromTheEnd(const Tensor &x, int64_t dim) {
  return flip(scan(Combiner::Sum, flip(x, dim), dim), dim);
}

Tensor ofScan(ScanOp op, const Tensor &x, const Tensor &g) {
  auto dim = static_cast<int64_t>(op.getDim());
  if (op.getCombiner() == Combiner::Sum)
    return sumsFromTheEnd(g, dim);
  if (op.getCombiner() != Combiner::Product)
    unsupported("the gradient of a running extreme");
  // Only the factors up to the first zero matter, and that one cannot be divided out.
  Tensor zeros = scan(Combiner::Sum, eq(x, 0).to(DType::I64), dim);
  Tensor isFirstZero = eq(x, 0) & eq(zeros, 1);
  Tensor withoutIt = scan(Combiner::Product, where(isFirstZero, 1, x), dim);
  return where(isFirstZero, sumsFromTheEnd(g * withoutIt, dim),
               sumsFromTheEnd(g * Tensor(op.getResult()), dim) / where(eq(x, 0), 1, x));
}

Tensor ofSoftmax(const Tensor &y, const Tensor &g) { return y * (g - sumOf(g * y, {-1})); }

Tensor ofNormalize(NormalizeOp op, const Tensor &x, const Tensor &g) {
  auto centered = [&](const Tensor &rows) {
    return op.getCentered() ? rows - rows.mean({-1}) : rows;
  };
  Tensor y(op.getResult()), offsets = centered(x);
  Tensor inverse = 1 / sqrt((offsets * offsets).mean({-1}) + op.getEpsilon().convertToDouble());
  return (centered(g) - y * (g * y).mean({-1})) * inverse;
}

Tensor ofMatmul(MatmulOp op, unsigned index, const Tensor &g) {
  Tensor lhs(op.getLhs()), rhs(op.getRhs());
  return index == 0 ? graph().matmul(g, rhs.transpose()) : graph().matmul(lhs.transpose(), g);
}

Tensor ofConvolvedInput(ConvOp op, const Tensor &x, const Tensor &g) {
  Ints none(op.getStrides().size(), 0);
  Tensor spread = call("convolution", g, Tensor(op.getFilter()), Datum(), op.getStrides(), none,
                       op.getDilations(), true, none, static_cast<int64_t>(op.getGroups()));
  for (int64_t dim : llvm::seq<int64_t>(2, x.rank())) {
    int64_t padding = op.getPadding()[dim - 2];
    Size unread = max(padding + x.size(dim) - spread.size(dim), 0);
    spread =
        padAlong(spread, dim, 0, unread, full({}, 0, g.dtype())).slice(dim, padding, x.size(dim));
  }
  return spread;
}

/// One product per group, of the gradient and the input's patches.
Tensor ofFilter(ConvOp op, const Tensor &filter, const Tensor &g) {
  int64_t rank = g.rank();
  Shape margins(2);
  llvm::append_range(margins, op.getPadding());
  Tensor patches = graph().padWithZeros(op.getInput(), margins, margins);
  for (int64_t dim : llvm::seq<int64_t>(2, rank))
    patches = graph().window(patches, dim, g.size(dim), filter.size(dim), op.getStrides()[dim - 2],
                             op.getDilations()[dim - 2]);
  Size groups = static_cast<int64_t>(op.getGroups());
  Size places = product(shapeWith(g, 1, {})), taps = product(shapeWith(filter, 0, {}));
  Tensor rows = g.transpose(0, 1).reshape({groups, floorDiv(filter.size(0), groups), places});
  Tensor columns = patches.moveDim(1, rank - 1).reshape({places, groups, taps}).transpose(0, 1);
  return Tensor(graph().matmul(rows, columns)).reshape(filter.shape());
}

/// The gradient of operand `index`, given that of the op's result. Nothing stands for zeros.
OptionalTensor gradientOf(Operation *op, unsigned index, const Tensor &g) {
  Tensor x(op->getOperand(index));
  return llvm::TypeSwitch<Operation *, OptionalTensor>(op)
      .Case([&](MapOp op) { return gradientOfMap(op, index, g); })
      .Case([&](CastOp) { return g.to(x.dtype()); })
      .Case([&](ReshapeOp) { return g.reshape(x.shape()); })
      .Case([&](PermuteOp op) { return ofPermute(op, g); })
      .Case([&](BroadcastOp) { return ofBroadcast(x, g); })
      .Case([&](SliceOp op) { return ofSlice(op, x, g); })
      .Case([&](WindowOp op) { return ofWindow(op, x, g); })
      .Case([&](ConcatOp op) { return ofConcat(op, index, g); })
      .Case([&](InsertOp op) { return ofInsert(op, index, g); })
      .Case([&](GatherOp op) { return ofGather(op, x, g); })
      .Case([&](ScatterOp op) { return ofScatter(op, index, g); })
      .Case([&](ReduceOp op) { return ofReduce(op, x, g); })
      .Case([&](ScanOp op) { return ofScan(op, x, g); })
      .Case([&](SoftmaxOp op) { return ofSoftmax(Value(op), g); })
      .Case([&](NormalizeOp op) { return ofNormalize(op, x, g); })
      .Case([&](MatmulOp op) { return ofMatmul(op, index, g.to(x.dtype())).to(x.dtype()); })
      .Case([&](ConvOp op) {
        return (index == 0 ? ofConvolvedInput : ofFilter)(op, x, g.to(x.dtype())).to(x.dtype());
      })
      .Default([](Operation *op) -> OptionalTensor {
        unsupported("the gradient of " + op->getName().getStringRef());
      });
}

bool chooses(Operation *op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  return map &&
         llvm::is_contained({Function::Select, Function::Min, Function::Max}, map.getFunction());
}

/// Whether the gradient through `op` has a factor that may be infinite.
bool scales(Operation *op) {
  auto map = mlir::dyn_cast<MapOp>(op);
  return map && !chooses(op) &&
         !llvm::is_contained({Function::Add, Function::Sub, Function::Neg}, map.getFunction());
}

/// Takes gradients backwards through a run of ops.
class Sweep {
public:
  Sweep(llvm::ArrayRef<Operation *> ops, const Tensors &inputs) : ops(ops) {
    varying.insert_range(inputs);
    for (Operation *op : ops) {
      if (op->hasAttr(kDetached))
        continue;
      bool varies = false;
      op->walk([&](Operation *nested) {
        varies |= llvm::any_of(nested->getOperands(), [&](Value x) { return varying.count(x); });
      });
      for (Value result : op->getResults())
        if (varies && isFloat(dtypeOf(result)))
          varying.insert(result);
    }
  }

  void add(Value value, const Tensor &gradient) {
    Tensor share = gradient.reshape(shapeOf(value));
    if (auto [entry, isNew] = gradients.try_emplace(value, share); !isNew)
      entry->second = entry->second + share;
  }

  void run() {
    for (Operation *op : llvm::reverse(ops))
      for (Value result : op->getResults())
        if (varying.contains(result) && gradients.contains(result))
          step(op, result);
  }

  Tensor gradientAt(const Tensor &input) const {
    auto found = gradients.find(input);
    return found == gradients.end() ? zerosLike(input) : found->second;
  }

private:
  // A definition computes both sides of a choice, and the side that is not taken may overflow.
  // PyTorch has one formula for the whole operator, so that side must not make NaN of its zeros.
  void step(Operation *op, Value result) {
    if (op->getNumRegions() > 0)
      unsupported("the gradient of an operator that is computed by a loop");
    Tensor g = gradients.lookup(result);
    bool isMasked = masked.contains(result);
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      OptionalTensor share = varying.contains(operand.get())
                                 ? gradientOf(op, operand.getOperandNumber(), g)
                                 : std::nullopt;
      if (!share)
        continue;
      add(operand.get(),
          isMasked && scales(op) ? where(eq(g, 0) & isNan(*share), 0, *share) : *share);
      if (isMasked || chooses(op))
        masked.insert(operand.get());
    }
  }

  llvm::ArrayRef<Operation *> ops;
  llvm::DenseSet<Value> varying;
  llvm::DenseMap<Value, Tensor> gradients;
  /// The values whose gradient a choice may have set to zero.
  llvm::DenseSet<Value> masked;
};

} // namespace

Tensor detached(const Tensor &x) {
  Value value = x.value();
  auto copy = ReshapeOp::create(graph().builder, graph().location, value.getType(), value);
  copy->setAttr(kDetached, graph().builder.getUnitAttr());
  return copy.getResult();
}

Tensors pullBack(llvm::function_ref<Tensors(const Tensors &)> function, const Tensors &inputs,
                 llvm::ArrayRef<OptionalTensor> seeds) {
  if (inputs.empty())
    return {};
  // Two tensors of the model may be one core value, so each input gets one of its own.
  Tensors own;
  for (const Tensor &input : inputs) {
    requireFloat(input);
    Value value = input.value();
    own.emplace_back(
        ReshapeOp::create(graph().builder, graph().location, value.getType(), value).getResult());
  }
  Tensors results = function(own);
  if (results.size() != seeds.size())
    unsupported("the gradient of an operator that also returns numbers or its arguments");

  llvm::SmallVector<Operation *> ops;
  for (auto op = ++own.back().value().getDefiningOp()->getIterator();
       op != graph().builder.getInsertionPoint(); ++op)
    ops.push_back(&*op);
  Sweep sweep(ops, own);
  for (auto [result, seed] : llvm::zip_equal(results, seeds))
    if (seed)
      sweep.add(result, withShape(*seed, result.shape(), "the gradient").to(result.dtype()));
  sweep.run();

  Tensors gradients;
  for (const Tensor &input : own) {
    gradients.push_back(sweep.gradientAt(input));
    Operation *standIn = input.value().getDefiningOp();
    standIn->replaceAllUsesWith(standIn->getOperands());
    standIn->erase();
  }
  return gradients;
}

} // namespace kiln::ts
