#include "passes/frontend/Strides.h"

using namespace mlir;

namespace kiln::ts {
namespace {

bool isFixed(ArrayRef<Size> sizes) {
  return llvm::all_of(sizes, [](const Size &size) { return size.isConstant(); });
}

/// The strides of a view of shape `target`, where they can be found. Each run of dimensions that
/// is contiguous in itself must split into whole dimensions of the target.
std::optional<Shape> viewStrides(const Strided &source, const Shape &target) {
  if (source.isContiguous() || product(source.shape) == 0)
    return Strided::contiguous(target).strides;
  if (!source.strides)
    return std::nullopt;
  Shape strides(target.size(), 1);
  int64_t next = std::ssize(target) - 1;
  for (int64_t dim = std::ssize(source.shape) - 1; dim >= 0;) {
    if (source.shape[dim] == 1) {
      --dim;
      continue;
    }
    Size step = (*source.strides)[dim];
    Size run = 1;
    for (; dim >= 0 && (source.shape[dim] == 1 || (*source.strides)[dim] == run * step); --dim)
      run *= source.shape[dim];
    Size covered = 1;
    for (; next >= 0 && (covered != run || target[next] == 1); --next) {
      strides[next] = covered * step;
      covered *= target[next];
    }
    if (covered != run)
      return std::nullopt;
  }
  return strides;
}

/// PyTorch tells that from the strides even where a size is 1, so a contiguous tensor may.
bool looksChannelsLast(const Strided &layout) {
  if (!layout.strides || layout.shape.size() < 4 || layout.shape.size() > 5 ||
      layout.strides == Strided::contiguous(layout.shape).strides)
    return false;
  const Size &channel = (*layout.strides)[1];
  return channel != 0 && provablyNonNegative(layout.strides->back() - channel);
}

} // namespace

Strided Strided::contiguous(const Shape &shape) {
  Shape strides;
  for (size_t dim = 1; dim <= shape.size(); ++dim)
    strides.push_back(product(ArrayRef(shape).drop_front(dim)));
  return {shape, strides};
}

bool Strided::isContiguous() const {
  if (product(shape) == 0 || product(shape) == 1)
    return true;
  Shape dense = *contiguous(shape).strides;
  return strides && llvm::all_of(llvm::seq(shape.size()), [&](size_t dim) {
           return shape[dim] == 1 || (*strides)[dim] == dense[dim];
         });
}

std::optional<SmallVector<int64_t>> Strided::denseOrder() const {
  SmallVector<int64_t> order;
  auto rest = llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(shape.size())));
  for (Size filled = 1; !rest.empty(); filled *= shape[order.front()]) {
    const int64_t *next = llvm::find_if(rest, [&](int64_t dim) {
      return strides && (shape[dim] == 1 || (*strides)[dim] == filled);
    });
    if (next == rest.end())
      return std::nullopt;
    order.insert(order.begin(), *next);
    rest.erase(next);
  }
  return order;
}

bool Strided::isRowMajor() const {
  if (looksChannelsLast(*this))
    return false;
  if (isContiguous() || shape.size() == 1)
    return true;
  if (!strides)
    return false;
  std::optional<Size> previous;
  for (auto [size, stride] : llvm::zip_equal(shape, *strides)) {
    if (size == 1 || stride == 0)
      continue;
    if (previous && !provablyNonNegative(*previous - stride) && !divideExactly(*previous, stride))
      return false;
    previous = stride;
  }
  return true;
}

std::optional<bool> Strided::staysAsItIs() const {
  if (isContiguous())
    return true;
  return strides && isFixed(shape) && isFixed(*strides) ? std::optional(false) : std::nullopt;
}

std::optional<bool> Strided::canBeViewedAs(const Shape &target) const {
  auto withoutOnes = [](Shape sizes) {
    llvm::erase(sizes, 1);
    return sizes;
  };
  if (withoutOnes(shape) == withoutOnes(target) || viewStrides(*this, target))
    return true;
  return isFixed(target) ? staysAsItIs() : std::nullopt;
}

Strided Strided::through(Operation *view) const {
  Strided result{shapeOf(view->getResult(0)), strides, offset};
  if (isa<ReshapeOp>(view))
    return {result.shape, viewStrides(*this, result.shape), offset};
  if (!strides)
    return result;
  Shape &steps = *result.strides;
  if (auto permute = dyn_cast<PermuteOp>(view)) {
    for (auto [step, from] : llvm::zip_equal(steps, permute.getOrder()))
      step = (*strides)[from];
  } else if (auto slice = dyn_cast<SliceOp>(view)) {
    result.offset += steps[slice.getDim()] * slice.getStart();
    steps[slice.getDim()] *= slice.getStep();
  } else if (isa<BroadcastOp>(view)) {
    for (auto [step, from, to] : llvm::zip_equal(steps, shape, result.shape))
      step *= equal(from, to);
  } else {
    result.strides.reset();
  }
  return result;
}

} // namespace kiln::ts
