#include "passes/targets/linalg/TensorBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
namespace upstream = mlir::linalg;

namespace kiln::linalg {
namespace {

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

Shape orOnes(ArrayRef<Size> steps, size_t rank) {
  return steps.empty() ? Shape(rank, 1) : Shape(steps);
}

} // namespace

SmallVector<AffineExpr> TensorBuilder::loops(int64_t first, int64_t count) {
  return llvm::map_to_vector(llvm::seq(first, first + count),
                             [&](int64_t dim) { return emitter.getAffineDimExpr(dim); });
}

Emitter::Values TensorBuilder::indices(Sizes sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) { return lowering.index(size); });
}

SmallVector<OpFoldResult> TensorBuilder::mixed(Sizes sizes) {
  return llvm::map_to_vector(sizes, [&](const Size &size) -> OpFoldResult {
    if (size.isConstant())
      return emitter.getIndexAttr(size.constantTerm());
    return lowering.index(size);
  });
}

Value TensorBuilder::empty(Sizes shape, DType dtype) {
  return tensor::EmptyOp::create(
      emitter, mixed(shape),
      plainType(tensorType({}, dtype, emitter.getContext())).getElementType());
}

Value TensorBuilder::filled(Sizes shape, Value element) {
  Value empty = tensor::EmptyOp::create(emitter, mixed(shape), element.getType());
  return upstream::FillOp::create(emitter, element, empty).getResult(0);
}

Value TensorBuilder::extract(Value tensor, Sizes index) {
  return tensor::ExtractOp::create(emitter, tensor, indices(index));
}

Value TensorBuilder::slice(Value tensor, Sizes starts, Sizes shape, Sizes steps) {
  return tensor::ExtractSliceOp::create(emitter, tensor, mixed(starts), mixed(shape),
                                        mixed(orOnes(steps, shape.size())));
}

Value TensorBuilder::insert(Value base, Value update, Sizes starts, Sizes shape, Sizes steps) {
  return tensor::InsertSliceOp::create(emitter, update, base, mixed(starts), mixed(shape),
                                       mixed(orOnes(steps, shape.size())));
}

Value TensorBuilder::pad(Value tensor, Sizes shape, Sizes before, Sizes padded, Value element) {
  if (shape == padded)
    return tensor;
  Shape after;
  for (auto [size, first, all] : llvm::zip_equal(shape, before, padded))
    after.push_back(all - first - size);
  auto type = RankedTensorType::get(staticSizesOf(padded), element.getType());
  Value result =
      tensor::PadOp::create(emitter, Type(), tensor, mixed(before), mixed(after), element);
  return emitter.createOrFold<tensor::CastOp>(type, result);
}

/// Collapses the dimensions that change into one, and expands that.
Value TensorBuilder::reshape(Value input, Sizes from, Sizes to) {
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

Value TensorBuilder::generic(ArrayRef<Indexed> inputs, const Indexed &output, int64_t loopCount,
                             Body body) {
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

Value TensorBuilder::elementwise(ValueRange tensors, Sizes shape, DType dtype, Body body) {
  SmallVector<AffineExpr> at = loops(0, std::ssize(shape));
  auto inputs = llvm::map_to_vector(tensors, [&](Value input) { return Indexed{input, at}; });
  return generic(inputs, {empty(shape, dtype), at}, std::ssize(shape),
                 [&](ValueRange elements) { return body(elements.drop_back()); });
}

Value TensorBuilder::convert(Value tensor, Sizes shape, DType from, DType to) {
  if (from == to)
    return tensor;
  return elementwise(tensor, shape, to,
                     [&](ValueRange elements) { return lowering.convert(elements[0], from, to); });
}

Value TensorBuilder::generate(Sizes shape, DType dtype,
                              function_ref<Value(const Index &)> element) {
  return elementwise({}, shape, dtype, [&](ValueRange) {
    Index index;
    for (auto [dim, extent] : llvm::enumerate(shape)) {
      Value position = upstream::IndexOp::create(emitter, dim);
      index.push_back(emitter.define(
          arith::IndexCastOp::create(emitter, emitter.getI64Type(), position), extent));
    }
    return element(index);
  });
}

Size TensorBuilder::search(const Size &low, const Size &high, const Size &steps,
                           function_ref<Number(const Size &)> isPast) {
  Emitter::Values range{number(low), number(high)};
  range = emitter.loop(steps, range, [&](const Size &, ValueRange ends) {
    Number from = number(ends[0]), to = number(ends[1]), middle = (from + to) >> 1;
    Number goesDown = isPast(emitter.define(middle, INT64_MAX));
    goesDown = goesDown | (to <= from);
    return Emitter::Values{goesDown.select(from, middle + 1), goesDown.select(middle, to)};
  });
  return emitter.define(range[0], INT64_MAX);
}

void TensorBuilder::requireNone(Value tensor, Body isBad, StringRef message) {
  int64_t rank = rankOf(tensor);
  Value none = emitter.integer(0, emitter.getI32Type());
  Value found = generic({{tensor, loops(0, rank)}}, {filled({}, none), {}}, rank,
                        [&](ValueRange elements) -> Value {
                          Number bad = number(isBad(elements.front()));
                          return bad.convert<arith::ExtUIOp>(none.getType()) | number(elements[1]);
                        });
  lowering.require(number(extract(found, {})).equals(0), message);
}

} // namespace kiln::linalg
