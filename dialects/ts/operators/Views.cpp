// Operators whose result shares their first argument's memory.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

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
  Shape given = self.shape();
  for (auto [size, own] : llvm::zip(llvm::reverse(shape), llvm::reverse(given)))
    size = size == own || isKnown(lessOrEqual(0, size)) ? size : select(equal(size, -1), own, size);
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
  Size first = select(lessHere(start, 0), start + extent, start);
  require(both(both(lessOrEqual(0, first), lessOrEqual(0, length)),
               lessOrEqual(first + length, extent)),
          "{0} elements from {1} do not lie within a size of {2}", {length, start, extent});
  return self.slice(dim, first, length);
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

/// Adds dimensions where NumPy does.
Tensor withLeastRank(Tensor x, int64_t rank) {
  while (x.rank() < rank)
    x = x.unsqueeze(x.rank() < 2 ? 0 : 2);
  return x;
}

void defineReshapes(OperatorTable &table) {
  table.defineView("view _unsafe_view", reshape);
  table.define("reshape", reshape).aliases(Aliasing::IfViewable);
  auto reshapeAs = [](Tensor self, Tensor other) { return reshape(self, other.shape()); };
  table.defineView("view_as", reshapeAs);
  table.define("reshape_as", reshapeAs).aliases(Aliasing::IfViewable);
  auto flatten = [](Tensor self, int64_t first, int64_t last) {
    Tensor flat = self.flatten(first, last);
    return flat.rank() == self.rank() ? Datum::itself(self) : flat;
  };
  table.define("flatten.using_ints", flatten).aliases(Aliasing::IfViewable);
  table.define("ravel", [](Tensor self) { return self.flatten(); }).aliases(Aliasing::IfContiguous);
  table.defineView("unflatten.int", [](Tensor self, int64_t dim, Shape sizes) {
    return self.reshape(shapeWith(self, dim, inferShape(sizes, self.size(dim))));
  });
  table.defineView("squeeze.{dim,dims}", squeeze);
  table.defineView("squeeze", [](Tensor self) { return squeeze(self, reducedDims(self)); });
  table.defineView("unsqueeze", [](Tensor self, int64_t dim) { return self.unsqueeze(dim); });
  for (int64_t rank : {1, 2, 3}) {
    std::string name = "atleast_" + std::to_string(rank) + "d";
    table.defineView(name,
                     [rank](Tensor self) { return Datum::itself(withLeastRank(self, rank)); });
    auto each = [rank](Tensors tensors) {
      for (Tensor &x : tensors)
        x = withLeastRank(x, rank);
      return tensors;
    };
    table.define(name + ".Sequence", each).aliases(Aliasing::Unknown);
  }
}

Tensors broadcastTensors(Tensors tensors) {
  Shape shape;
  for (const Tensor &x : tensors)
    shape = broadcastShapes(shape, x.shape());
  for (Tensor &x : tensors)
    x = x.expand(shape);
  return tensors;
}

Tensors meshGrid(Tensors vectors, const Rest &indexing) {
  std::string order = indexing.empty() ? "ij" : as<std::string>(indexing[0]);
  if (vectors.empty() || (order != "ij" && order != "xy"))
    reject("expected at least one tensor, and an indexing of 'ij' or 'xy'");
  bool swaps = order == "xy" && vectors.size() > 1;
  Shape shape(vectors.size());
  for (auto [i, x] : llvm::enumerate(vectors)) {
    requireSameDType(vectors[0], x);
    requireRank(atLeastVector(x), 1, "each tensor");
    auto dim = static_cast<int64_t>(swaps && i < 2 ? 1 - i : i);
    shape[dim] = x.numel();
    x = x.along(dim, std::ssize(vectors));
  }
  for (Tensor &x : vectors)
    x = x.expand(shape);
  return vectors;
}

void defineBroadcasts(OperatorTable &table) {
  table.defineView("expand", expand);
  table.defineView("broadcast_to",
                   [](Tensor self, Shape shape) { return expand(self, shape, {}); });
  table.defineView("expand_as",
                   [](Tensor self, Tensor other) { return self.expand(other.shape()); });
  table.define("broadcast_tensors", broadcastTensors).aliases(Aliasing::Unknown);
  table.define("meshgrid{,.indexing}", meshGrid).aliases(Aliasing::Unknown);
}

void definePermutations(OperatorTable &table) {
  table.defineView("permute", [](Tensor self, Ints order) { return self.permute(order); });
  table.defineView("transpose{.int,} swapaxes swapdims",
                   [](Tensor self, int64_t a, int64_t b) { return self.transpose(a, b); });
  table.defineView("t matrix_H{,.a}", [](Tensor self) {
    requireMostRank(self, 2);
    return self.transpose(0, -1);
  });
  table.defineView("{mT,mH}{,.a} adjoint",
                   [](Tensor self) { return self.rank() ? self.transpose() : self; });
  table.defineView("numpy_T{,.a}", [](Tensor self) {
    return self.permute(llvm::to_vector(llvm::reverse(dimRange(0, self.rank()))));
  });
  table.defineView("{movedim,moveaxis}.{int,intlist}", moveDims);
}

Tensor unfold(const Tensor &self, int64_t dim, const Size &width, int64_t step) {
  Tensor x = atLeastVector(self);
  require(both(both(lessOrEqual(0, width), lessOrEqual(width, x.size(dim))), step > 0),
          "cannot take windows of {0} from {1} elements in steps of {2}",
          {width, x.size(dim), step});
  if (self.rank() == 0)
    return x.slice(0, 0, width);
  return graph().window(x, x.dim(dim), windowCount(x.size(dim), width, step, 1), width, step);
}

void defineSlices(OperatorTable &table) {
  table.defineView("slice.Tensor", [](Tensor self, int64_t dim, Bound start, Bound end, Size step) {
    SliceRange range = sliceRange(self.size(dim), start, end, step);
    return self.slice(dim, range.start, range.count, step);
  });
  table.defineView("select.int", [](Tensor self, int64_t dim, Size index) {
    return self.at(dim, wrapIndex(index, self.size(dim)));
  });
  table.defineView("narrow{,.Tensor}", narrow);
  table.defineView("unfold", unfold);
  table.defineDense("slice_scatter", [](Tensor self, Tensor source, int64_t dim, Bound start,
                                        Bound end, Size step) {
    auto [first, count] = sliceRange(self.size(dim), start, end, step);
    Tensor update = withShape(source, shapeWith(self, dim, {count}), "the source");
    return insertAlong(self, dim, update.to(self.dtype()), first, step);
  });
  table.defineDense("select_scatter", [](Tensor self, Tensor source, int64_t dim, Size index) {
    Tensor update = withShape(source, shapeWith(self, dim, {}), "the source").to(self.dtype());
    return insertAlong(self, dim, update.unsqueeze(self.dim(dim)),
                       wrapIndex(index, self.size(dim)));
  });
}

/// Where each element of a strided view lies in its storage.
Tensor storagePositions(const Tensor &self, const Shape &sizes, const Shape &strides,
                        const Bound &offset) {
  if (sizes.size() != strides.size())
    reject("expected a stride for each size");
  Size last = checkedShape({offset.value_or(0)})[0];
  Tensor positions = tensorOf(last);
  for (auto [size, stride] : llvm::zip_equal(checkedShape(sizes), checkedShape(strides))) {
    positions = positions.unsqueeze(-1) + arange(size) * tensorOf(stride);
    last += (size - 1) * stride;
  }
  require(either(less(last, self.numel()), equal(product(sizes), 0)),
          "the view reaches element {0} of a tensor that has {1}", {last, self.numel()});
  return positions;
}

void defineStrided(OperatorTable &table) {
  auto read = [](Tensor self, Shape sizes, Shape strides, Bound offset) {
    return self.flatten().take(0, storagePositions(self, sizes, strides, offset));
  };
  auto write = [](Tensor self, Tensor source, Shape sizes, Shape strides, Bound offset) {
    Tensor updates = withShape(source, sizes, "the source").to(self.dtype()).flatten();
    return putAlong(self.flatten(), 0, storagePositions(self, sizes, strides, offset).flatten(),
                    updates)
        .reshape(self.shape());
  };
  table.define("as_strided{,_copy}", read).aliases(Aliasing::OfStorage);
  table.define("as_strided_scatter", write).aliases(Aliasing::OfStorage);
}

} // namespace

void defineViews(OperatorTable &table) {
  defineReshapes(table);
  defineBroadcasts(table);
  definePermutations(table);
  defineSlices(table);
  defineStrided(table);
  defineCopies(table, "alias detach view squeeze squeeze.dim squeeze.dims unsqueeze expand permute "
                      "transpose.int t slice.Tensor select.int narrow unfold");
}

} // namespace kiln::ts
