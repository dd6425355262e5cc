// Norms of vectors and matrices, and the distances that they give.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// Half tensors give an `f32` result.
Tensor pNorm(const Tensor &self, double p, llvm::ArrayRef<int64_t> dims, bool keep) {
  requireFloat(self);
  Tensor x = self.widen();
  if (p == 0)
    return ne(x, 0).to(x.dtype()).sum(dims, keep);
  if (std::isinf(p))
    return maximum(abs(x).reduce(p > 0 ? Combiner::Max : Combiner::Min, dims, keep), 0);
  if (p == 1)
    return abs(x).sum(dims, keep);
  if (p == 2)
    return sqrt((x * x).sum(dims, keep));
  return map(Function::Pow, map(Function::Pow, abs(x), p).sum(dims, keep), 1 / p);
}

Tensor vectorNorm(const Tensor &self, std::optional<double> order, const Dims &dims, bool keep,
                  OptionalDType dtype) {
  requireFloat(self);
  double p = order.value_or(2);
  Ints reduced = reducedDims(self, dims);
  if (p < 0 || p == INFINITY)
    for (int64_t dim : reduced)
      require(less(0, self.size(dim)), "this norm of no elements is not defined");
  Tensor x = self.to(dtype.value_or(self.dtype()));
  return pNorm(x, p, reduced, keep).to(x.dtype());
}

/// The sum, the greatest or the least of the singular values of the matrices along `dims`.
Tensor singularNorm(const Tensor &x, Combiner combiner, const Ints &dims, bool keep) {
  Ints wrapped = wrapDims(dims, x.rank());
  Ints order = dimRange(0, x.rank());
  Shape kept = x.shape();
  for (int64_t dim : wrapped) {
    llvm::erase(order, dim);
    order.push_back(dim);
    kept[dim] = 1;
  }
  Tensor values = call("linalg_svdvals", x.permute(order), Datum());
  if (combiner == Combiner::Min)
    require(less(0, values.size(-1)), "this norm of no elements is not defined");
  Tensor norms = maximum(values.reduce(combiner, {-1}, false), 0);
  return keep ? norms.reshape(kept) : norms;
}

/// `order` is a number or a name.
Tensor matrixNorm(const Tensor &self, const Datum &order, const Ints &dims, bool keep,
                  OptionalDType dtype) {
  if (self.rank() < 2 || dims.size() != 2)
    reject("a matrix norm needs two dimensions");
  std::string name = order.isNumber() ? "" : as<std::string>(order);
  if (name == "fro")
    return vectorNorm(self, 2, dims, keep, dtype);
  double p = order.isNumber() ? as<double>(order) : 0;
  if (name == "nuc" || std::abs(p) == 2) {
    Combiner combiner = p == 0 ? Combiner::Sum : p > 0 ? Combiner::Max : Combiner::Min;
    return singularNorm(self.to(dtype.value_or(self.dtype())), combiner, dims, keep);
  }
  if (std::abs(p) != 1 && !std::isinf(p))
    reject("unknown order of a matrix norm");
  wrapDims(dims, self.rank());
  Tensor sums = vectorNorm(self, 1, Ints{dims[std::isinf(p) ? 1 : 0]}, true, dtype);
  if (p < 0)
    return call("amin", sums, dims, keep);
  return maximum(sums.reduce(Combiner::Max, dims, keep), 0);
}

Tensor vectorOrMatrixNorm(const Tensor &self, const Datum &order, const Dims &dims, bool keep,
                          OptionalDType dtype) {
  if (order.is(Datum::Kind::None))
    return vectorNorm(self, 2, dims, keep, dtype);
  Ints reduced = dims.value_or(dimRange(0, self.rank()));
  if (reduced.size() == 1 && order.isNumber())
    return vectorNorm(self, as<double>(order), reduced, keep, dtype);
  return matrixNorm(self, order, reduced, keep, dtype);
}

/// The norm of each slice along `dim`, or of the whole where that is -1.
Tensor sliceNorms(const Tensor &x, double p, int64_t dim) {
  Ints others = dimRange(0, x.rank());
  if (dim != -1)
    llvm::erase(others, x.dim(dim));
  return pNorm(x, p, others, dim != -1);
}

/// `x`, scaled down where its `norms` exceed `limit`.
Tensor limitNorms(const Tensor &x, const Tensor &norms, double limit) {
  return (x.widen() * where(gt(norms, limit), limit / (norms + 1e-7), 1)).to(x.dtype());
}

Tensor renormalizeRows(const Tensor &weight, const Tensor &indices, double limit, double p) {
  requireRank(weight, 2, "the weight");
  requireIndexDType(indices);
  Tensor used = flagsAt(indices.flatten().to(DType::I64), weight.size(0));
  return where(used.unsqueeze(1), limitNorms(weight, sliceNorms(weight, p, 0), limit), weight);
}

void defineLengths(OperatorTable &table) {
  using Order = std::optional<double>;
  table.defineDense("linalg_vector_norm norm.ScalarOpt_dim_dtype", vectorNorm);
  table.defineDense("norm.ScalarOpt_dim", [](Tensor self, Order p, Dims dims, bool keep) {
    return vectorNorm(self, p, dims, keep, {});
  });
  table.define("norm.ScalarOpt_dtype", [](Tensor self, Order p, DType dtype) {
    return vectorNorm(self, p, {}, false, dtype);
  });
  table.define("norm.Scalar",
               [](Tensor self, double p) { return vectorNorm(self, p, {}, false, {}); });
  table.defineDense("frobenius_norm.dim", [](Tensor self, Ints dims, bool keep) {
    return vectorNorm(self, 2, dims, keep, {});
  });
  table.defineDense("nuclear_norm", [](Tensor self, bool keep) {
    requireRank(self, 2, "the input");
    return singularNorm(self, Combiner::Sum, {0, 1}, keep);
  });
  table.defineDense("nuclear_norm.dim", [](Tensor self, Ints dims, bool keep) {
    return matrixNorm(self, Text{"nuc"}, dims, keep, {});
  });
  table.defineDense("linalg_matrix_norm{,.str_ord}", matrixNorm);
  table.defineDense("linalg_norm{,.ord_str}", vectorOrMatrixNorm);
  table.defineDense("norm_except_dim", [](Tensor x, double p, int64_t dim) {
    return sliceNorms(x, p, dim).to(x.dtype());
  });
  table.defineDense("_weight_norm", [](Tensor direction, Tensor length, int64_t dim) {
    return (direction.widen() * (length.widen() / sliceNorms(direction, 2, dim)))
        .to(direction.dtype());
  });
  table.defineDense("renorm", [](Tensor self, double p, int64_t dim, double limit) {
    if (p <= 0 || limit < 0 || self.rank() < 2)
      reject("expected a positive p, a limit that is not negative, and at least 2 dimensions");
    return limitNorms(self, sliceNorms(self, p, self.dim(dim)), limit);
  });
  table.define("embedding_renorm", renormalizeRows);
}

/// The distance from each row of `a` to each row of `b`.
Tensor distances(const Tensor &a, const Tensor &b, double p, std::optional<int64_t> mode) {
  constexpr int64_t kAlwaysByMatmul = 1;
  constexpr int64_t kMostRowsWithoutMatmul = 25;
  if (a.rank() < 2 || b.rank() < 2 || p < 0)
    reject("expected matrices, and a p that is not negative");
  requireFloat(a);
  requireSameDType(a, b);
  Tensor rows = a.widen();
  Tensor columns = withShape(b, shapeWith(b, -1, {a.size(-1)}), "the second operand").widen();
  bool isLarge = max(a.size(-2), b.size(-2)).estimate() > kMostRowsWithoutMatmul;
  if (p != 2 || !(mode == kAlwaysByMatmul || (mode.value_or(0) == 0 && isLarge)))
    return pNorm(rows.unsqueeze(-2) - columns.unsqueeze(-3), p, {-1}, false).to(a.dtype());
  Tensor squares = (rows * rows).sum({-1}) + (columns * columns).sum({-1}).transpose();
  return sqrt(maximum(squares - 2 * matmul(rows, columns.transpose()), 0)).to(a.dtype());
}

Tensor distancesWithin(const Tensor &self, double p) {
  constexpr int64_t kNeverByMatmul = 2;
  requireRank(self, 2, "the input");
  Tensor pairs =
      call("triu_indices", self.size(0), self.size(0), 1, Datum(), Datum(), Datum(), Datum());
  return call("index.Tensor", distances(self, self, p, kNeverByMatmul),
              Tensors{pairs.at(0, 0), pairs.at(0, 1)});
}

Tensor cosineSimilarity(const Operand &a, const Operand &b, int64_t dim, double epsilon) {
  Shape shape = broadcastShapes(a.shape(), b.shape());
  auto unit = [&](const Tensor &x) { return x / maximum(pNorm(x, 2, {dim}, true), epsilon); };
  return (unit(a.expand(shape)) * unit(b.expand(shape))).sum({dim}, false);
}

void defineDistances(OperatorTable &table) {
  table.define("dist", Promotion::Arithmetic,
               [](Operand a, Operand b, double p) { return vectorNorm(a - b, p, {}, false, {}); });
  table.define("pairwise_distance", Promotion::Float,
               [](Operand a, Operand b, double p, double epsilon, bool keep) {
                 return vectorNorm(a - b + epsilon, p, Ints{-1}, keep, {});
               });
  table.defineDense("cdist _cdist_forward", distances);
  table.defineDense("pdist _pdist_forward", distancesWithin);
  table.define("cosine_similarity", Promotion::Arithmetic, cosineSimilarity);
}

} // namespace

void defineNorms(OperatorTable &table) {
  defineLengths(table);
  defineDistances(table);
}

} // namespace kiln::ts
