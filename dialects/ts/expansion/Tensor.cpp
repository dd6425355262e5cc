// A tensor's properties, views and reductions.

#include "dialects/ts/expansion/Tensor.h"

#include "dialects/ts/Ops.h"

using llvm::ArrayRef;

namespace kiln::ts {
namespace {

/// Like `Tensor::dim`, for a dimension that must exist.
int64_t existingDim(const Tensor &tensor, int64_t dim) {
  if (tensor.rank() == 0)
    reject("a 0-dim tensor has no dimension " + llvm::Twine(dim));
  return tensor.dim(dim);
}

} // namespace

mlir::Value Tensor::value() const {
  return mlir::isa<mlir::RankedTensorType>(source.getType()) ? source
                                                             : Expansion::current().import(source);
}

Shape Tensor::shape() const { return shapeOf(coreTypeOf(source.getType())); }
DType Tensor::dtype() const { return dtypeOf(coreTypeOf(source.getType())); }
int64_t Tensor::rank() const { return coreTypeOf(source.getType()).getRank(); }
Size Tensor::size(int64_t dim) const { return shape()[existingDim(*this, dim)]; }
int64_t Tensor::dim(int64_t dim) const { return wrapDim(dim, rank()); }

std::optional<double> Tensor::splat() const {
  mlir::Value core = value();
  bool widens = false;
  if (auto cast = core.getDefiningOp<CastOp>()) {
    core = cast.getInput();
    widens = dtype() == widened(dtypeOf(core));
  }
  auto constant = core.getDefiningOp<kiln::ConstantOp>();
  if (!constant || (dtypeOf(core) != dtype() && !widens))
    return std::nullopt;
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(constant.getValue()))
    return real.getValueAsDouble();
  return mlir::cast<mlir::IntegerAttr>(constant.getValue())
      .getValue()
      .roundToDouble(!isUnsigned(dtype()));
}

Tensor Tensor::to(DType target) const {
  return target == dtype() ? *this : Tensor(graph().cast(*this, target));
}

Tensor Tensor::reshape(ArrayRef<Size> shape) const { return graph().reshape(*this, shape); }

Tensor Tensor::flatten(int64_t first, int64_t last) const {
  first = dim(first);
  last = dim(last);
  if (first > last)
    reject("the first dimension to flatten comes after the last");
  if (rank() == 0)
    return reshape({1});
  Shape sizes = shape();
  sizes[first] = product(ArrayRef(sizes).slice(first, last - first + 1));
  sizes.erase(sizes.begin() + first + 1, sizes.begin() + last + 1);
  return reshape(sizes);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  Shape sizes = shape();
  sizes.insert(sizes.begin() + wrapDim(dim, rank() + 1), 1);
  return reshape(sizes);
}

Tensor Tensor::squeeze(int64_t dim) const {
  Shape sizes = shape();
  sizes.erase(sizes.begin() + existingDim(*this, dim));
  return reshape(sizes);
}

Tensor Tensor::permute(ArrayRef<int64_t> order) const {
  if (std::ssize(order) != rank())
    reject("a permutation of {0} dimensions cannot have {1}", {rank(), order.size()});
  return graph().permute(*this, wrapDims(order, rank()));
}

Tensor Tensor::transpose(int64_t a, int64_t b) const {
  if (dim(a) == dim(b))
    return *this;
  Ints order = dimRange(0, rank());
  std::swap(order[dim(a)], order[dim(b)]);
  return permute(order);
}

Tensor Tensor::moveDim(int64_t from, int64_t to) const {
  if (dim(from) == dim(to))
    return *this;
  Ints order = dimRange(0, rank());
  order.erase(order.begin() + dim(from));
  order.insert(order.begin() + dim(to), dim(from));
  return permute(order);
}

Tensor Tensor::expand(ArrayRef<Size> target) const {
  Shape sizes = shape();
  if (sizes.size() > target.size())
    reject("cannot broadcast " + toString(sizes) + " to " + toString(target));
  Tensor input = *this;
  for (auto [dim, from, to] : llvm::enumerate(sizes, target.take_back(sizes.size()))) {
    if (from == to || from == 1)
      continue;
    require(either(equal(from, to), equal(from, 1)), "cannot broadcast a size of {0} to {1}",
            {from, to});
    // A broadcast would ask at run time whether the size is 1, and then read no whole vectors.
    if (!from.isConstant() && keepsItsSize(from, to))
      input = input.slice(static_cast<int64_t>(dim), 0, to);
  }
  return graph().broadcast(input, target);
}

Tensor Tensor::along(int64_t dim, int64_t rank) const {
  Shape sizes(rank, 1);
  sizes[wrapDim(dim, rank)] = numel();
  return reshape(sizes);
}

Tensor Tensor::slice(int64_t dim, const Size &start, const Size &count, const Size &step) const {
  return graph().slice(*this, existingDim(*this, dim), start, count, step);
}

Tensor Tensor::at(int64_t dim, const Size &index) const {
  return slice(dim, index, 1).squeeze(dim);
}

Tensor Tensor::take(int64_t dim, const Tensor &indices, bool wrap) const {
  dim = existingDim(*this, dim);
  Shape sizes = shape();
  Shape picked = indices.shape();
  sizes.insert(sizes.erase(sizes.begin() + dim), picked.begin(), picked.end());
  picked.append(rank() - dim - 1, 1);
  Ints dims;
  for (int64_t i : llvm::seq(rank()))
    dims.push_back(i < dim ? i : i == dim ? -1 : i + indices.rank() - 1);
  mlir::Value positions = graph().broadcast(indices.to(DType::I64).reshape(picked), sizes);
  return graph().gather(*this, positions, dims, sizes, wrap);
}

Tensor Tensor::reduce(Combiner combiner, ArrayRef<int64_t> dims, bool keepDims) const {
  Ints wrapped = wrapDims(dims, rank());
  if (rank() == 0)
    return *this;
  Tensor result = graph().reduce(combiner, *this, wrapped);
  if (keepDims)
    return result;
  Shape sizes;
  for (int64_t i : llvm::seq(rank()))
    if (!llvm::is_contained(wrapped, i))
      sizes.push_back(size(i));
  return result.reshape(sizes);
}

Tensor Tensor::mean(ArrayRef<int64_t> dims, bool keepDims) const {
  Size count = 1;
  for (int64_t dim : dims)
    count *= rank() == 0 ? 1 : size(dim);
  return sum(dims, keepDims) / tensorOf(count, dtype());
}

Tensor full(ArrayRef<Size> shape, double value, DType dtype) {
  return graph().constant(value, shape, dtype);
}

Tensor tensorOf(const Size &value, DType dtype) {
  if (value.isConstant())
    return graph().integerConstant(value.constantTerm(), {}, dtype);
  return graph().cast(graph().size(value), dtype);
}

Tensor arange(const Size &count) { return iota({count}, 0); }

Tensor iota(ArrayRef<Size> shape, int64_t dim) {
  return graph().iota(shape, wrapDim(dim, std::ssize(shape)));
}

Tensor lowest(DType dtype) {
  if (isFloat(dtype))
    return full({}, -INFINITY, dtype);
  return tensorOf(isUnsigned(dtype) ? 0 : llvm::minIntN(8 * byteWidth(dtype)), dtype);
}

Tensor highest(DType dtype) {
  if (isFloat(dtype))
    return full({}, INFINITY, dtype);
  return tensorOf(isUnsigned(dtype) ? -1 : llvm::maxIntN(8 * byteWidth(dtype)), dtype);
}

} // namespace kiln::ts
