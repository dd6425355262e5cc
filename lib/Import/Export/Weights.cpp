#include "lib/Import/Export/Weights.h"

#include "dialects/ts/Limits.h"
#include "lib/Import/Error.h"

using namespace mlir;

namespace kiln::pt2 {
namespace {

using Role = Weight::Role;

bool isContiguous(const StoredTensor &tensor) {
  if (llvm::is_contained(tensor.shape, 0))
    return true;
  int64_t filled = 1;
  for (size_t dim = tensor.shape.size(); dim-- > 0; filled *= tensor.shape[dim])
    if (tensor.shape[dim] != 1 && tensor.strides[dim] != filled)
      return false;
  return true;
}

/// Copies in row-major order, and gives the end of what it wrote.
char *gather(const char *from, ArrayRef<int64_t> shape, ArrayRef<int64_t> strides, int64_t width,
             char *to) {
  if (shape.empty())
    return std::copy_n(from, width, to);
  for (int64_t index = 0; index < shape.front(); ++index)
    to = gather(from + index * strides.front() * width, shape.drop_front(), strides.drop_front(),
                width, to);
  return to;
}

/// They stay in the file where they can.
AsmResourceBlob bytesOf(const StoredTensor &tensor, const std::shared_ptr<Archive> &archive) {
  StringRef extent = extentOf(tensor);
  int64_t width = byteWidth(*tensor.dtype);
  if (extent.empty() ||
      (isContiguous(tensor) && llvm::isAddrAligned(llvm::Align(width), extent.data())))
    return UnmanagedAsmResourceBlob::allocateWithAlign(
        {extent.empty() ? nullptr : extent.data(), extent.size()}, width,
        [archive](void *, size_t, size_t) {});
  AsmResourceBlob copy = HeapAsmResourceBlob::allocate(
      llvm::product_of(tensor.shape, int64_t{1}) * width, width, /*dataIsMutable=*/true);
  gather(extent.data(), tensor.shape, tensor.strides, width, copy.getMutableData().data());
  return copy;
}

struct View {
  StringRef extent;
  DenseResourceElementsAttr data;
  SmallVector<ParamOp> params;
};

/// `views` are in the order of their addresses.
void markOverlaps(ArrayRef<View *> views) {
  auto mark = [](View &view, View &other) {
    for (ParamOp param : view.params)
      param->setAttr(ts::kOverlaps, other.params.front().getSymNameAttr());
  };
  View *furthest = nullptr;
  for (View *view : views) {
    if (furthest && view->extent.begin() < furthest->extent.end() && !view->extent.empty()) {
      mark(*view, *furthest);
      mark(*furthest, *view);
    }
    if (!furthest || view->extent.end() > furthest->extent.end())
      furthest = view;
  }
}

} // namespace

std::vector<ParamOp> declareWeights(const std::shared_ptr<Archive> &archive, ParameterList &list) {
  using Key = std::tuple<const char *, DType, std::vector<int64_t>, std::vector<int64_t>>;
  std::map<Key, View> views;
  std::vector<ParamOp> params;
  for (const Weight &weight : archive->program.weights) {
    const StoredTensor &tensor = archive->tensors.at(weight.name);
    ParamOp &param = params.emplace_back();
    if (!tensor.dtype)
      continue;
    if (auto limit = ts::limitExceededBy(Shape(tensor.shape.begin(), tensor.shape.end())))
      throw ImportError("'" + weight.name + "' is above the limit of " + *limit);
    StringRef extent = extentOf(tensor);
    View &view = views[{extent.data(), *tensor.dtype, tensor.shape, tensor.strides}];
    if (!view.data || extent.empty())
      view = {extent,
              list.makeData(weight.name, tensor.shape, *tensor.dtype, bytesOf(tensor, archive))};
    param = list.add(weight.name, view.data,
                     {.isNamed = weight.role == Role::Parameter || weight.role == Role::Buffer,
                      .isBuffer = weight.role != Role::Parameter,
                      .isContiguous = isContiguous(tensor)});
    view.params.push_back(param);
  }
  markOverlaps(llvm::map_to_vector(views, [](auto &entry) { return &entry.second; }));
  return params;
}

} // namespace kiln::pt2
