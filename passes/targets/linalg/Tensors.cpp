// Each pure core op as linalg or tensor ops.

#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Indexing.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/linalg/Lowering.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
namespace upstream = mlir::linalg;

namespace kiln::linalg {
namespace {

/// A tensor, and the expressions in an op's loops that index it.
struct Indexed {
  Value tensor;
  SmallVector<AffineExpr> at;
};

SmallVector<int64_t> staticSizesOf(ArrayRef<Size> shape) {
  return llvm::map_to_vector(
      shape, [](const Size &size) { return size.constant().value_or(ShapedType::kDynamic); });
}

/// How many leading and trailing sizes two shapes share, leaving at least one of each between.
std::pair<size_t, size_t> countUnchangedEnds(ArrayRef<Size> a, ArrayRef<Size> b) {
  size_t most = std::min(a.size(), b.size()) - 1, before = 0, after = 0;
  while (before < most && a[before] == b[before])
    ++before;
  while (before + after < most && a.rbegin()[after] == b.rbegin()[after])
    ++after;
  return {before, after};
}

/// The dimensions at the two ends each stand alone, and those between form one group.
SmallVector<ReassociationIndices> grouping(size_t rank, size_t before, size_t after) {
  SmallVector<ReassociationIndices> groups;
  for (size_t dim = 0; dim < rank; ++dim) {
    if (dim <= before || dim >= rank - after)
      groups.emplace_back();
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  return groups;
}

class TensorLowering {
public:
  explicit TensorLowering(Lowering &lowering) : lowering(lowering), emitter(lowering.emitter) {}

  Value lower(ConstantOp op) {
    Value element = lowering.arithmetic.constant(op.getValue(), dtypeOf(op));
    return filled(shapeOf(op), lowering.convert(element, widened(dtypeOf(op)), dtypeOf(op)));
  }

  Value lower(SizeOp op) { return filled(shapeOf(op), emitter.evaluate(op.getValue())); }

  Value lower(IotaOp op) {
    return generate(op, [&](const Index &index) { return emitter.evaluate(index[op.getDim()]); });
  }

  Value lower(MapOp op) {
    return elementwise(op, [&](ValueRange elements) {
      return lowering.apply(op.getFunction(), dtypeOf(op.getInputs().back()), elements);
    });
  }

  Value lower(CastOp op) {
    return elementwise(op, [&](ValueRange elements) {
      return lowering.convert(elements[0], dtypeOf(op.getInput()), dtypeOf(op), op.getChecked());
    });
  }

  Value lower(ReshapeOp op) { return reshape(op.getInput(), shapeOf(op)); }

  Value lower(PermuteOp op) {
    return upstream::TransposeOp::create(emitter, lowered(op.getInput()), emptyLike(op),
                                         op.getOrder())
        ->getResult(0);
  }

  Value lower(BroadcastOp op) {
    Indexed input{lowered(op.getInput()), loops(0, rankOf(op))};
    for (auto [at, from, to] : llvm::zip_equal(input.at, shapeOf(op.getInput()), shapeOf(op))) {
      if (from != to && from != 1)
        return readThrough(op);
      if (from != to)
        at = emitter.getAffineConstantExpr(0);
    }
    return generic({input}, {emptyLike(op), loops(0, rankOf(op))}, rankOf(op),
                   [](ValueRange elements) { return elements[0]; });
  }

  Value lower(SliceOp op) {
    if (less(0, op.getStep()) != 1)
      return readThrough(op);
    Shape starts(rankOf(op), 0), steps(rankOf(op), 1);
    starts[op.getDim()] = op.getStart();
    steps[op.getDim()] = op.getStep();
    return tensor::ExtractSliceOp::create(emitter, lowered(op.getInput()), mixed(starts),
                                          mixed(shapeOf(op)), mixed(steps));
  }

  Value lower(WindowOp op) { return readThrough(op); }

  Value lower(ConcatOp op) {
    Value result = emptyLike(op);
    Shape starts(rankOf(op), 0);
    for (Value piece : op.getInputs()) {
      result = insert(result, piece, starts, Shape(rankOf(op), 1));
      starts[op.getDim()] += shapeOf(piece)[op.getDim()];
    }
    return result;
  }

  Value lower(InsertOp op) {
    return insert(lowered(op.getBase()), op.getUpdate(), op.getStarts(), op.getSteps());
  }

  Value lower(GatherOp op) {
    return generate(op, [&](const Index &index) {
      return extract(lowered(op.getSource()), place(op, shapeOf(op.getSource()), index));
    });
  }

  Value lower(ScatterOp op) {
    return sweep(shapeOf(op.getUpdates()), lowered(op.getBase()), [&](auto &&index, Value base) {
      Index position = place(op, shapeOf(op), index);
      Value update = extract(lowered(op.getUpdates()), index);
      if (op.getCombiner())
        update = lowering.apply(functionOf(*op.getCombiner()), dtypeOf(op),
                                {extract(base, position), update});
      return tensor::InsertOp::create(emitter, update, base, indices(position));
    });
  }

  Value lower(ReduceOp op) {
    Shape kept;
    Size terms = 1;
    SmallVector<AffineExpr> at;
    for (auto [dim, size] : llvm::enumerate(shapeOf(op.getInput()))) {
      if (llvm::is_contained(op.getDims(), dim)) {
        terms *= size;
        continue;
      }
      kept.push_back(size);
      at.push_back(emitter.getAffineDimExpr(dim));
    }
    DType sumType = accumulatorOf(op.getCombiner(), dtypeOf(op), terms);
    Indexed sums{filled(kept, lowering.identity(op.getCombiner(), sumType)), at};
    Value reduced =
        generic({{lowered(op.getInput()), loops(0, rankOf(op))}}, sums, rankOf(op),
                [&](ValueRange elements) {
                  Value term = lowering.convert(elements[0], dtypeOf(op), sumType);
                  return lowering.apply(functionOf(op.getCombiner()), sumType, {elements[1], term});
                });
    return convert(reshape(reduced, kept, shapeOf(op)), sumType, op);
  }

  Value lower(ScanOp op) {
    DType running = runningDTypeOf(dtypeOf(op));
    Value start = filled(shapeOf(op), lowering.identity(op.getCombiner(), running));
    Value sums = sweep(shapeOf(op), start, [&](const Index &index, Value sums) {
      // The first element finds the identity in its own place.
      Index previous = index;
      previous[op.getDim()] = max(index[op.getDim()] - 1, 0);
      Value term = lowering.convert(extract(lowered(op.getInput()), index), dtypeOf(op), running);
      Value sum =
          lowering.apply(functionOf(op.getCombiner()), running, {extract(sums, previous), term});
      return tensor::InsertOp::create(emitter, sum, sums, indices(index));
    });
    return convert(sums, running, op);
  }

  /// Counts the keys that go before each one, in quadratic time: linalg has no sort.
  Value lower(ArgsortOp op) {
    int64_t rank = rankOf(op);
    Shape shape = shapeOf(op);
    Indexed own{lowered(op.getInput()), loops(0, rank)};
    Indexed other = own;
    other.at.back() = emitter.getAffineDimExpr(rank);
    auto number = [&](Value value) { return lowering.arithmetic.number(value); };
    auto precedes = [&](Value a, Value b) {
      DType dtype = dtypeOf(op.getInput());
      auto wide = [&](Value key) { return lowering.convert(key, dtype, widened(dtype)); };
      return lowering.arithmetic.sortsBefore(wide(a), wide(b), widened(dtype), op.getDescending());
    };
    Indexed zeros{filled(shape, emitter.integer(0)), own.at};
    Value ranks = generic({own, other}, zeros, rank + 1, [&](ValueRange elements) -> Value {
      Number isEarlier = number(loopIndex(rank)) < number(loopIndex(rank - 1));
      Number goesFirst =
          precedes(elements[1], elements[0]) | (isEarlier & !precedes(elements[0], elements[1]));
      return goesFirst.select(number(elements[2]) + 1, number(elements[2]));
    });
    return sweep(shape, emptyLike(op), [&](Index index, Value sorted) {
      Value position = emitter.evaluate(index.back());
      index.back() = emitter.define(extract(ranks, index), shape.back());
      return tensor::InsertOp::create(emitter, position, sorted, indices(index));
    });
  }

  Value lower(MatmulOp op) {
    Size batch = product(ArrayRef(shapeOf(op)).drop_back(2));
    auto flattened = [&](Value value) {
      Shape shape(ArrayRef(shapeOf(value)).take_back(2));
      if (batch != 1)
        shape.insert(shape.begin(), batch);
      return shape;
    };
    Emitter::Values inputs = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return reshape(value, flattened(value)); });
    Value zeros = filled(flattened(op), lowering.identity(Combiner::Sum, dtypeOf(op)));
    Operation *product =
        batch == 1
            ? upstream::MatmulOp::create(emitter, inputs, zeros)
            : static_cast<Operation *>(upstream::BatchMatmulOp::create(emitter, inputs, zeros));
    return reshape(product->getResult(0), flattened(op), shapeOf(op));
  }

  /// The loops are image, group, filter, output space, channel and window.
  Value lower(ConvOp op) {
    int64_t spatial = rankOf(op) - 2;
    auto grouped = [&](Shape shape, int dim) {
      shape[dim] = floorDiv(shape[dim], op.getGroups());
      shape.insert(shape.begin() + dim, op.getGroups());
      return shape;
    };
    Shape before(2, 0), padded = shapeOf(op.getInput());
    llvm::append_range(before, op.getPadding());
    for (auto [size, amount] : llvm::zip_equal(padded, before))
      size += 2 * amount;
    DType dtype = dtypeOf(op.getInput());
    Value images = insert(filled(padded, lowering.identity(Combiner::Sum, dtype)), op.getInput(),
                          before, Shape(padded.size(), 1));

    SmallVector<AffineExpr> all = loops(0, 2 * spatial + 4);
    Indexed input{reshape(images, padded, grouped(padded, 1)), {all[0], all[1], all[spatial + 3]}};
    for (int64_t i = 0; i < spatial; ++i)
      input.at.push_back(all[3 + i] * op.getStrides()[i] +
                         all[spatial + 4 + i] * op.getDilations()[i]);
    Indexed filter{reshape(op.getFilter(), grouped(shapeOf(op.getFilter()), 0)), loops(1, 2)};
    filter.at.append(loops(spatial + 3, spatial + 1));
    Indexed sums{filled(grouped(shapeOf(op), 1), lowering.identity(Combiner::Sum, dtypeOf(op))),
                 loops(0, spatial + 3)};
    Value result = generic({input, filter}, sums, std::ssize(all), [&](ValueRange elements) {
      auto factor = [&](int i) {
        return lowering.arithmetic.number(lowering.convert(elements[i], dtype, dtypeOf(op)));
      };
      return Value(factor(0) * factor(1) + lowering.arithmetic.number(elements[2]));
    });
    return reshape(result, grouped(shapeOf(op), 1), shapeOf(op));
  }

private:
  Value lowered(Value value) { return lowering.tensors.lookup(value); }

  SmallVector<AffineExpr> loops(int64_t first, int64_t count) {
    return llvm::map_to_vector(llvm::seq(first, first + count),
                               [&](int64_t dim) { return emitter.getAffineDimExpr(dim); });
  }

  Value loopIndex(int64_t dim) {
    return arith::IndexCastOp::create(emitter, emitter.getI64Type(),
                                      upstream::IndexOp::create(emitter, dim));
  }

  Emitter::Values indices(ArrayRef<Size> sizes) {
    return llvm::map_to_vector(sizes, [&](const Size &size) { return lowering.index(size); });
  }

  SmallVector<OpFoldResult> mixed(ArrayRef<Size> sizes) {
    return llvm::map_to_vector(sizes, [&](const Size &size) -> OpFoldResult {
      if (size.isConstant())
        return emitter.getIndexAttr(size.constantTerm());
      return lowering.index(size);
    });
  }

  Value emptyLike(Value value) {
    return tensor::EmptyOp::create(emitter, mixed(shapeOf(value)),
                                   plainType(value.getType()).getElementType());
  }

  Value filled(ArrayRef<Size> shape, Value element) {
    Value empty = tensor::EmptyOp::create(emitter, mixed(shape), element.getType());
    return upstream::FillOp::create(emitter, element, empty).getResult(0);
  }

  Value extract(Value tensor, const Index &index) {
    return tensor::ExtractOp::create(emitter, tensor, indices(index));
  }

  Value insert(Value base, Value update, ArrayRef<Size> starts, ArrayRef<Size> steps) {
    return tensor::InsertSliceOp::create(emitter, lowered(update), base, mixed(starts),
                                         mixed(shapeOf(update)), mixed(steps));
  }

  /// Collapses the dimensions that change into one, and expands that.
  Value reshape(Value input, ArrayRef<Size> from, ArrayRef<Size> to) {
    if (from == to)
      return input;
    if (from.empty() || to.empty())
      return filled(to, extract(input, Index(from.size(), 0)));
    auto typeOf = [&](ArrayRef<Size> shape) {
      return cast<RankedTensorType>(input.getType()).clone(staticSizesOf(shape));
    };
    auto [before, after] = countUnchangedEnds(from, to);
    ArrayRef<Size> changed = to.drop_front(before).drop_back(after);
    // MLIR cannot lower an expansion into several sizes that are unknown.
    if (llvm::count(staticSizesOf(changed), ShapedType::kDynamic) > 1) {
      auto sizes = llvm::map_to_vector(to, [&](auto &size) { return emitter.evaluate(size); });
      return tensor::ReshapeOp::create(emitter, typeOf(to), input,
                                       tensor::FromElementsOp::create(emitter, sizes));
    }
    Shape joined(to.take_front(before));
    joined.push_back(product(changed));
    llvm::append_range(joined, to.take_back(after));
    Value flat =
        emitter.createOrFold<tensor::CollapseShapeOp>(input, grouping(from.size(), before, after));
    flat = emitter.createOrFold<tensor::CastOp>(typeOf(joined), flat);
    if (changed.size() == 1)
      return flat;
    return tensor::ExpandShapeOp::create(emitter, typeOf(to), flat,
                                         grouping(to.size(), before, after), mixed(to));
  }

  /// The lowered `value`, in another shape.
  Value reshape(Value value, ArrayRef<Size> to) {
    return reshape(lowered(value), shapeOf(value), to);
  }

  /// Loops that `output` does not use are reductions. `body` gets the output's element last.
  Value generic(ArrayRef<Indexed> inputs, const Indexed &output, int64_t loopCount,
                function_ref<Value(ValueRange)> body) {
    SmallVector<AffineMap> maps;
    for (const Indexed &operand : llvm::concat<const Indexed>(inputs, ArrayRef(output)))
      maps.push_back(AffineMap::get(loopCount, 0, operand.at, emitter.getContext()));
    auto kinds = llvm::map_to_vector(llvm::seq(loopCount), [&](int64_t dim) {
      return maps.back().isFunctionOfDim(dim) ? utils::IteratorType::parallel
                                              : utils::IteratorType::reduction;
    });
    auto tensors = llvm::map_to_vector(inputs, [](const Indexed &input) { return input.tensor; });
    auto op = upstream::GenericOp::create(emitter, output.tensor.getType(), tensors, output.tensor,
                                          maps, kinds, [](OpBuilder &, Location, ValueRange) {});
    OpBuilder::InsertionGuard guard(emitter);
    emitter.setInsertionPointToStart(op.getBody());
    upstream::YieldOp::create(emitter, body(op.getBody()->getArguments()));
    return op.getResult(0);
  }

  Value elementwise(Operation *op, function_ref<Value(ValueRange)> body) {
    Value result = op->getResult(0);
    SmallVector<AffineExpr> at = loops(0, rankOf(result));
    auto inputs = llvm::map_to_vector(op->getOperands(),
                                      [&](Value input) { return Indexed{lowered(input), at}; });
    return generic(inputs, {emptyLike(result), at}, rankOf(result),
                   [&](ValueRange elements) { return body(elements.drop_back()); });
  }

  /// Converts `tensor`, of `dtype`, to the type of `result`.
  Value convert(Value tensor, DType dtype, Value result) {
    if (dtype == dtypeOf(result))
      return tensor;
    SmallVector<AffineExpr> at = loops(0, rankOf(result));
    return generic({{tensor, at}}, {emptyLike(result), at}, rankOf(result), [&](auto elements) {
      return lowering.convert(elements[0], dtype, dtypeOf(result));
    });
  }

  Value generate(Value result, function_ref<Value(const Index &)> element) {
    return generic({}, {emptyLike(result), loops(0, rankOf(result))}, rankOf(result), [&](auto) {
      Index index = shapeOf(result);
      for (auto [dim, position] : llvm::enumerate(index))
        position = emitter.define(loopIndex(static_cast<int64_t>(dim)), position);
      return element(index);
    });
  }

  Value readThrough(ViewOpInterface view) {
    return generate(view->getResult(0), [&](const Index &index) {
      return extract(lowered(view->getOperand(0)), view.sourceIndex(index));
    });
  }

  /// Carries `tensor` through every index of `shape`, in row-major order.
  Value sweep(const Shape &shape, Value tensor, function_ref<Value(const Index &, Value)> step) {
    return emitter.loop(product(shape), tensor, [&](const Size &i, ValueRange carried) {
      return Emitter::Values{step(delinearize(i, shape), carried[0])};
    })[0];
  }

  /// Where a gather or a scatter puts `index` in `shape`.
  template <typename Op>
  Index place(Op op, const Shape &shape, const Index &index) {
    Index position;
    auto next = op.getIndices().begin();
    for (auto [dim, extent] : llvm::zip_equal(op.getDims(), shape)) {
      if (dim >= 0) {
        position.push_back(index[dim]);
        continue;
      }
      Number given = lowering.arithmetic.number(extract(lowered(*next++), index));
      Number limit = lowering.arithmetic.number(emitter.evaluate(extent));
      Number wrapped = op.getWrap() ? (given < 0).select(given + limit, given) : given;
      lowering.require((wrapped > -1) & (wrapped < limit), "an index is out of range");
      position.push_back(emitter.define(wrapped, extent));
    }
    return position;
  }

  Lowering &lowering;
  Emitter &emitter;
};

} // namespace

Value Lowering::lowerTensorOp(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<ConstantOp, SizeOp, IotaOp, MapOp, CastOp, ReshapeOp, PermuteOp, BroadcastOp, SliceOp,
            WindowOp, ConcatOp, InsertOp, GatherOp, ScatterOp, ReduceOp, ScanOp, ArgsortOp,
            MatmulOp, ConvOp>([&](auto op) { return TensorLowering(*this).lower(op); })
      .Default(Value());
}

} // namespace kiln::linalg
