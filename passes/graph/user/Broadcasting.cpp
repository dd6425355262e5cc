// A dimension of size 1 cannot be followed through reshapes, so this asks the front end instead:
// one that is repeated must fit another, and so cannot have just any size.

#include "passes/graph/user/Broadcasting.h"

using namespace mlir;

namespace kiln {
namespace {

/// The sizes of all the arguments, one after another.
Shape sizesOf(TypeRange types) {
  Shape sizes;
  for (Type type : types)
    llvm::append_range(sizes, shapeOf(type));
  return sizes;
}

/// Gives each named size a number that no other size has.
Shape withoutNames(Shape sizes) {
  // Most splits into heads or blocks divide it.
  constexpr int64_t kStep = 192;
  for (Size &size : sizes) {
    if (size.isConstant())
      continue;
    Size named = size, number = kStep;
    while (llvm::is_contained(sizes, number))
      number = number + kStep;
    llvm::replace(sizes, named, number);
  }
  return sizes;
}

bool takes(GenericFunction &function, ArrayRef<Size> sizes) {
  SmallVector<Type> types;
  for (Type example : function.examples()) {
    size_t rank = shapeOf(example).size();
    types.push_back(tensorType(sizes.take_front(rank), dtypeOf(example), example.getContext()));
    sizes = sizes.drop_front(rank);
  }
  return function.at(types).body != nullptr;
}

bool isRepeated(GenericFunction &function, const Shape &sizes, size_t position) {
  auto mayGrowTo = [&](const Size &size) {
    Shape alone = sizes, together = sizes;
    alone[position] = size;
    // It may only have to equal another 1, as the inner dimensions of a matmul do.
    llvm::replace(together, Size(1), size);
    return takes(function, alone) || takes(function, together);
  };
  return sizes[position] == 1 && !(mayGrowTo(2) && mayGrowTo(3));
}

} // namespace

bool broadcastsAsExamples(GenericFunction &function, TypeRange types) {
  Shape before = sizesOf(function.examples()), now = withoutNames(sizesOf(types));
  // Where two names must agree, either may be 1 in some call.
  return takes(function, now) && llvm::all_of(llvm::seq(now.size()), [&](size_t position) {
           return isRepeated(function, before, position) ? now[position] == 1
                                                         : !isRepeated(function, now, position);
         });
}

} // namespace kiln
