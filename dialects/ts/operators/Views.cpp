// Operators whose results share their first argument's memory.

#include "dialects/ts/operators/Families.h"

#include <numeric>

namespace kiln::ts {
namespace {

using Bound = std::optional<Size>;

/// Fills in the one size that may be -1.
Shape inferShape(Shape shape, const Size &count) {
  std::optional<size_t> open;
  Size known = 1;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (size == -1) {
      if (std::exchange(open, dim))
        reject("only one size can be -1");
      continue;
    }
    require(lessOrEqual(0, size), "the size {0} is negative", {size});
    known *= size;
  }
  if (open) {
    require(negate(equal(known, 0)), "the size -1 is ambiguous where the others hold no elements");
    shape[*open] = divideExactly(count, known).value_or(floorDiv(count, known));
  }
  require(equal(product(shape), count), "a shape of {0} elements cannot hold {1}",
          {open ? known : product(shape), count});
  return shape;
}

Tensor reshape(const Tensor &self, const Shape &shape) {
  return self.reshape(inferShape(shape, self.numel()));
}

Tensor expand(const Tensor &self, Shape shape, Ignored /*implicit*/) {
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(self.shape())))
    size = select(equal(size, -1), own, size);
  return self.expand(checkedShape(shape));
}

Tensor squeeze(const Tensor &self, const Ints &dims) {
  Ints wrapped = wrapDims(dims, self.rank());
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(self.shape()))
    if (!llvm::is_contained(wrapped, static_cast<int64_t>(dim)) || !decide(equal(size, 1)))
      shape.push_back(size);
  return self.reshape(shape);
}

Tensor narrow(const Tensor &self, int64_t dim, const Size &start, const Size &length) {
  Size extent = self.size(dim);
  Size first = select(less(start, 0), start + extent, start);
  require(both(both(lessOrEqual(0, first), lessOrEqual(0, length)),
               lessOrEqual(first + length, extent)),
          "{0} elements from {1} do not lie within a size of {2}", {length, start, extent});
  return self.slice(dim, first, length);
}

std::vector<Tensor> splitWithSizes(const Tensor &self, const Shape &sizes, int64_t dim) {
  std::vector<Tensor> parts;
  Size total = std::accumulate(sizes.begin(), sizes.end(), Size());
  require(equal(total, self.size(dim)), "the parts add up to {0}, not {1}",
          {total, self.size(dim)});
  Size start = 0;
  for (const Size &size : checkedShape(sizes)) {
    parts.push_back(self.slice(dim, start, size));
    start += size;
  }
  return parts;
}

/// `count` parts of `width`, the last of which takes what is left.
std::vector<Tensor> splitEvenly(const Tensor &self, const Size &width, int64_t count, int64_t dim) {
  Shape sizes(count, width);
  sizes.back() = self.size(dim) - width * (count - 1);
  return splitWithSizes(self, sizes, dim);
}

int64_t constantCount(const Size &count) {
  if (!count.isConstant())
    unsupported("a number of parts that is known only at run time");
  return count.constantTerm();
}

std::vector<Tensor> split(const Tensor &self, const Size &width, int64_t dim) {
  Size extent = self.size(dim);
  require(either(less(0, width), equal(extent, width)), "parts cannot have a size of {0}", {width});
  return splitEvenly(self, width, constantCount(max(ceilDiv(extent, width), 1)), dim);
}

std::vector<Tensor> chunk(const Tensor &self, int64_t chunks, int64_t dim) {
  if (chunks <= 0)
    reject("the number of chunks must be positive");
  Size extent = self.size(dim);
  Size width = ceilDiv(extent, chunks);
  // There are fewer chunks than asked for where the last ones would be empty.
  int64_t count = chunks;
  while (count > 1 && extent != width * chunks &&
         !decide(either(less(width * (count - 1), extent), equal(extent, 0))))
    --count;
  return splitEvenly(self, width, count, dim);
}

Tensor moveDims(const Tensor &self, const Ints &from, const Ints &to) {
  if (from.size() != to.size())
    reject("source and destination must have the same length");
  Ints sources = wrapDims(from, self.rank());
  Ints targets = wrapDims(to, self.rank());
  Ints order;
  int64_t next = 0;
  for (int64_t dim : llvm::seq(self.rank())) {
    while (llvm::is_contained(sources, next))
      ++next;
    const auto *moved = llvm::find(targets, dim);
    order.push_back(moved == targets.end() ? next++ : sources[moved - targets.begin()]);
  }
  return self.permute(order);
}

void defineReshapes(OperatorTable &table) {
  table.define("view _unsafe_view", reshape).view();
  table.define("reshape", reshape).aliases(Aliasing::IfViewable);
  auto reshapeAs = [](Tensor self, Tensor other) { return reshape(self, other.shape()); };
  table.define("view_as", reshapeAs).view();
  table.define("reshape_as", reshapeAs).aliases(Aliasing::IfViewable);
  table
      .define("flatten.using_ints",
              [](Tensor self, int64_t first, int64_t last) { return self.flatten(first, last); })
      .aliases(Aliasing::IfViewable);
  table
      .define("unflatten.int",
              [](Tensor self, int64_t dim, Shape sizes) {
                Shape shape = self.shape();
                sizes = inferShape(sizes, self.size(dim));
                shape.insert(shape.erase(shape.begin() + self.dim(dim)), sizes.begin(),
                             sizes.end());
                return self.reshape(shape);
              })
      .view();
  table.define("squeeze.{dim,dims}", squeeze).view();
  table.define("squeeze", [](Tensor self) { return squeeze(self, reducedDims(self)); }).view();
  table.define("unsqueeze", [](Tensor self, int64_t dim) { return self.unsqueeze(dim); }).view();
  table.define("expand", expand).view();
  table.define("broadcast_to", [](Tensor self, Shape shape) { return expand(self, shape, {}); })
      .view();
  table.define("expand_as", [](Tensor self, Tensor other) { return self.expand(other.shape()); })
      .view();
}

void definePermutations(OperatorTable &table) {
  table.define("permute", [](Tensor self, Ints order) { return self.permute(order); }).view();
  table
      .define("transpose.int swapaxes swapdims",
              [](Tensor self, int64_t a, int64_t b) { return self.transpose(a, b); })
      .view();
  table
      .define("t matrix_H{,.a}",
              [](Tensor self) {
                if (self.rank() > 2)
                  reject("expected at most 2 dimensions, but got {0}", {self.rank()});
                return self.transpose(0, -1);
              })
      .view();
  table.define("{mT,mH}{,.a}", [](Tensor self) { return self.rank() ? self.transpose() : self; })
      .view();
  table
      .define("numpy_T{,.a}",
              [](Tensor self) { return self.permute(llvm::to_vector(llvm::reverse(dimRange(0, self.rank())))); })
      .view();
  table.define("{movedim,moveaxis}.{int,intlist}", moveDims).view();
}

void defineSlices(OperatorTable &table) {
  table
      .define("slice.Tensor",
              [](Tensor self, int64_t dim, Bound start, Bound end, Size step) {
                SliceRange range = sliceRange(self.size(dim), start, end, step);
                return self.slice(dim, range.start, range.count, step);
              })
      .view();
  table
      .define("select.int",
              [](Tensor self, int64_t dim, Size index) {
                return self.at(dim, wrapIndex(index, self.size(dim)));
              })
      .view();
  table.define("narrow{,.Tensor}", narrow).view();
  table.define("{,unsafe_}split_with_sizes split{,.sizes}", splitWithSizes).view();
  table.define("{,unsafe_}split.Tensor", split).view();
  table.define("{,unsafe_}chunk", chunk).view();
  table
      .define("unbind.int",
              [](Tensor self, int64_t dim) {
                std::vector<Tensor> parts;
                for (int64_t index : llvm::seq(constantCount(self.size(dim))))
                  parts.push_back(self.at(dim, index));
                return parts;
              })
      .view();
}

} // namespace

void defineViews(OperatorTable &table) {
  defineReshapes(table);
  definePermutations(table);
  defineSlices(table);
}

} // namespace kiln::ts
