// Each pure core op as linalg or tensor ops.

#include "dialects/kiln/Functions.h"
#include "passes/targets/common/Accumulators.h"
#include "passes/targets/linalg/TensorBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
namespace upstream = mlir::linalg;

namespace kiln::linalg {
namespace {

class TensorLowering : TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;

  Value lower(ConstantOp op) { return filled(shapeOf(op), elementOf(op)); }

  Value lower(SizeOp op) { return filled(shapeOf(op), emitter.evaluate(op.getValue())); }

  Value lower(IotaOp op) {
    return generate(shapeOf(op), dtypeOf(op),
                    [&](const Index &index) { return emitter.evaluate(index[op.getDim()]); });
  }

  Value lower(MapOp op) {
    auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) { return lowered(input); });
    DType dtype = dtypeOf(op.getInputs().back());
    if (isInteger(dtype) && llvm::is_contained({Function::Div, Function::Rem}, op.getFunction()))
      requireNone(
          inputs.back(), [&](ValueRange divisor) { return number(divisor[0]).equals(0); },
          "integer division by zero");
    return elementwise(inputs, shapeOf(op), dtypeOf(op), [&](ValueRange elements) {
      return lowering.apply(op.getFunction(), dtype, elements);
    });
  }

  Value lower(CastOp op) {
    DType from = dtypeOf(op.getInput()), to = dtypeOf(op);
    if (op.getChecked() && from != to)
      requireNone(
          lowered(op.getInput()),
          [&](ValueRange element) { return lowering.overflows(element[0], from, to); },
          ("a value does not fit in " + nameOf(to)).str());
    return convert(lowered(op.getInput()), shapeOf(op), from, to);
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
    return slice(lowered(op.getInput()), starts, shapeOf(op), steps);
  }

  Value lower(WindowOp op) { return readThrough(op); }

  Value lower(ConcatOp op) {
    Value result = emptyLike(op);
    Shape starts(rankOf(op), 0);
    for (Value piece : op.getInputs()) {
      result = insert(result, lowered(piece), starts, shapeOf(piece));
      starts[op.getDim()] += shapeOf(piece)[op.getDim()];
    }
    return result;
  }

  Value lower(InsertOp op) {
    Value update = lowered(op.getUpdate());
    Shape shape = shapeOf(op.getUpdate());
    auto fill = op.getBase().getDefiningOp<ConstantOp>();
    if (fill && !shape.empty() && op.getSteps() == Shape(shape.size(), 1))
      return pad(update, shape, op.getStarts(), shapeOf(op), elementOf(fill));
    return insert(lowered(op.getBase()), update, op.getStarts(), shape, op.getSteps());
  }

  Value lower(GatherOp op) {
    checkIndices(op, shapeOf(op.getSource()));
    return generate(shapeOf(op), dtypeOf(op), [&](const Index &index) {
      return extract(lowered(op.getSource()), place(op, shapeOf(op.getSource()), index));
    });
  }

  Value lower(ScatterOp op) {
    checkIndices(op, shapeOf(op));
    Shape updates = shapeOf(op.getUpdates());
    Value targets = generate(updates, DType::I64, [&](const Index &index) {
      return emitter.evaluate(linearize(place(op, shapeOf(op), index), shapeOf(op)));
    });
    return lowerScatter(lowering, op, reshape(targets, updates, {product(updates)}));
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
    Value reduced = lowerPooling(lowering, op, sumType);
    if (!reduced) {
      Indexed sums{filled(kept, lowering.identity(op.getCombiner(), sumType)), at};
      reduced = generic({{lowered(op.getInput()), loops(0, rankOf(op))}}, sums, rankOf(op),
                        [&](ValueRange elements) {
                          Value term = lowering.convert(elements[0], dtypeOf(op), sumType);
                          return lowering.apply(functionOf(op.getCombiner()), sumType,
                                                {elements[1], term});
                        });
    }
    return convert(reshape(reduced, kept, shapeOf(op)), shapeOf(op), sumType, dtypeOf(op));
  }

  Value lower(ScanOp op) { return lowerScan(lowering, op); }

  Value lower(ArgsortOp op) { return lowerSort(lowering, op); }

  /// `expandComposites` leaves only the plain softmax, in `f32` or `f64`.
  Value lower(SoftmaxOp op) {
    return upstream::SoftmaxOp::create(emitter, plainType(op.getType()), lowered(op.getInput()),
                                       emptyLike(op), rankOf(op) - 1)
        ->getResult(0);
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

  Value lower(ConvOp op) { return lowerConvolution(lowering, op); }

private:
  Value elementOf(ConstantOp op) {
    Value element = lowering.arithmetic.constant(op.getValue(), dtypeOf(op));
    return lowering.convert(element, widened(dtypeOf(op)), dtypeOf(op));
  }

  Value readThrough(ViewOpInterface view) {
    Value result = view->getResult(0);
    return generate(shapeOf(result), dtypeOf(result), [&](const Index &index) {
      return extract(lowered(view->getOperand(0)), view.sourceIndex(index));
    });
  }

  template <typename Op>
  void checkIndices(Op op, const Shape &shape) {
    auto next = op.getIndices().begin();
    for (auto [dim, extent] : llvm::zip_equal(op.getDims(), shape)) {
      if (dim >= 0)
        continue;
      Number limit = number(extent), lowest = number(op.getWrap() ? -extent : 0);
      requireNone(
          lowered(*next++),
          [&](ValueRange given) {
            return (number(given[0]) < lowest) | (limit <= number(given[0]));
          },
          "an index is out of range");
    }
  }

  /// Where a gather or a scatter puts `index` in `shape`. That stays in bounds even if the checks
  /// are stripped, or run late.
  template <typename Op>
  Index place(Op op, const Shape &shape, const Index &index) {
    Index position;
    auto next = op.getIndices().begin();
    for (auto [dim, extent] : llvm::zip_equal(op.getDims(), shape)) {
      if (dim >= 0) {
        position.push_back(index[dim]);
        continue;
      }
      Number given = number(extract(lowered(*next++), index));
      Number wrapped = op.getWrap() ? (given < 0).select(given + number(extent), given) : given;
      position.push_back(emitter.define(wrapped.apply<arith::MinUIOp>(number(extent - 1)), extent));
    }
    return position;
  }
};

} // namespace

Value Lowering::lowerTensorOp(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<ConstantOp, SizeOp, IotaOp, MapOp, CastOp, ReshapeOp, PermuteOp, BroadcastOp, SliceOp,
            WindowOp, ConcatOp, InsertOp, GatherOp, ScatterOp, ReduceOp, ScanOp, ArgsortOp,
            SoftmaxOp, MatmulOp, ConvOp>([&](auto op) { return TensorLowering(*this).lower(op); })
      .Default(Value());
}

} // namespace kiln::linalg
