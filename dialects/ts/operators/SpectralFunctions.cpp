// The operators that rest on eigenvalues and singular values, and the matrix exponential.

#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/Jacobi.h"

#include <numbers>

namespace kiln::ts {
namespace {

using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;
using Driver = std::optional<std::string>;

TensorPair decomposeSymmetric(const Tensor &a, const std::string &triangle, bool givesVectors) {
  std::string name = llvm::StringRef(triangle).upper();
  if (name != "L" && name != "U")
    reject("UPLO must be 'L' or 'U', not '" + triangle + "'");
  Tensor lower = transposedIf(name == "U", squareMatrices(a));
  if (!givesVectors)
    return {eigenvalues(lower).to(a.dtype()), noResult(a.dtype())};
  auto [values, vectors] = eigensystem(lower);
  return {values.to(a.dtype()), vectors.to(a.dtype())};
}

TensorTriple decomposeSingular(const Tensor &a, bool isFull, bool givesVectors,
                               Ignored /*driver*/ = {}) {
  requireMatrices(a);
  DType dtype = a.dtype();
  if (!givesVectors)
    return {noResult(dtype), singularValues(a).to(dtype), noResult(dtype)};
  auto [left, values, right] = SingularSystem::of(a, isFull);
  return {left.to(dtype), values.to(dtype), right.transpose().to(dtype)};
}

void defineDecompositions(OperatorTable &table) {
  table.define("_linalg_eigh", decomposeSymmetric);
  table.define("linalg_eigh", [](Tensor a, std::string triangle) {
    return decomposeSymmetric(a, triangle, true);
  });
  table.defineDense("linalg_eigvalsh", [](Tensor a, std::string triangle) {
    return decomposeSymmetric(a, triangle, false).first;
  });
  table.define("_linalg_svd", decomposeSingular);
  table.define("linalg_svd",
               [](Tensor a, bool isFull, Ignored) { return decomposeSingular(a, isFull, true); });
  table.defineDense("linalg_svdvals", [](Tensor a, Ignored) {
    return std::get<1>(decomposeSingular(a, false, false));
  });
  table.define("svd", [](Tensor a, bool some, bool givesVectors) -> TensorTriple {
    auto [left, values, right] = decomposeSingular(a, !some, givesVectors);
    if (givesVectors)
      return {left, values, right.transpose()};
    auto zeros = [&](const Size &n) { return full(batchedShape(a, {n, n}), 0, a.dtype()); };
    return {zeros(a.size(-2)), values, zeros(a.size(-1))};
  });
}

double epsilonOf(DType dtype) {
  return dtype == DType::F32 ? std::numeric_limits<float>::epsilon()
                             : std::numeric_limits<double>::epsilon();
}

/// Which of the singular `values` of `a` count as not zero. A tolerance is None, a number, or a
/// tensor that broadcasts to the batch.
Tensor areSignificant(const Tensor &a, const Tensor &values, const Datum &absolute,
                      const Datum &relative) {
  Tensor least = absolute.is(Datum::Kind::None) ? full({}, 0, DType::F64) : absolute.to(DType::F64);
  Tensor usual = epsilonOf(a.dtype()) * tensorOf(max(a.size(-2), a.size(-1)), DType::F64);
  Tensor share =
      relative.is(Datum::Kind::None) ? where(gt(least, 0), 0, usual) : relative.to(DType::F64);
  // A value that equals a tolerance in the matrix's own precision does not exceed it.
  Tensor limit =
      maximum(least.unsqueeze(-1), share.unsqueeze(-1) * values.reduce(Combiner::Max, {-1}));
  return gt(values.to(a.dtype()), limit.to(a.dtype()));
}

Tensor countOf(const Tensor &flags) { return flags.to(DType::I64).sum({-1}, false); }

Tensor rankOf(const Tensor &a, const Datum &absolute, const Datum &relative, bool isSymmetric) {
  requireMatrices(a);
  Tensor values = isSymmetric ? abs(eigenvalues(squareMatrices(a))) : singularValues(a);
  return countOf(areSignificant(a, values, absolute, relative));
}

/// The right vectors, each divided by its value, or zero where that is not `kept`.
Tensor invertedVectors(const SingularSystem &system, const Tensor &kept) {
  return system.right * where(kept, 1 / system.values, 0).unsqueeze(-2);
}

Tensor pseudoInverse(const Tensor &a, const Datum &absolute, const Datum &relative,
                     bool isSymmetric) {
  requireMatrices(a);
  SingularSystem system;
  if (isSymmetric) {
    auto [values, vectors] = eigensystem(squareMatrices(a));
    system = {vectors, values, vectors};
  } else {
    system = SingularSystem::of(a);
  }
  Tensor kept = areSignificant(a, abs(system.values), absolute, relative);
  return matmul(invertedVectors(system, kept), system.left.transpose()).to(a.dtype());
}

/// The squared error of each column of a solution. `isDefined` is false if a matrix lacks full
/// rank, and then there are none.
Tensor residualsOf(const Tensor &errors, const Tensor &isDefined) {
  Tensor sums = (errors * errors).sum({-2}, false);
  Tensor isWhole = isDefined.reduce(Combiner::Min, reducedDims(isDefined), false);
  return sums.slice(0, 0, sums.size(0) * bindCount(isWhole.to(DType::I64)));
}

/// The solution, its residuals, the rank and the singular values. Every driver takes the same way
/// here, and says only which of them are given.
std::tuple<Tensor, Tensor, Tensor, Tensor> leastSquares(const Tensor &given, const Tensor &b,
                                                        Datum limit, const Driver &givenDriver) {
  requireMatrices(given);
  std::string driver = llvm::StringRef(givenDriver.value_or("gelsy")).lower();
  bool givesValues = driver == "gelsd" || driver == "gelss";
  bool assumesFullRank = driver == "gels";
  if (!givesValues && !assumesFullRank && driver != "gelsy")
    reject("the driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not '" + driver + "'");
  if (b.rank() != given.rank() && b.rank() != given.rank() - 1)
    reject("the right side must have as many dimensions as the matrices, or one fewer");
  bool isVector = holdsVectors(given, b);
  Tensor sides = rightSideFor(given, isVector ? b.unsqueeze(-1) : b).to(DType::F64);
  Tensor a = batchedLike(given, sides);
  DType dtype = a.dtype();
  if (assumesFullRank) {
    limit = Scalar::real(epsilonOf(DType::F64));
  } else if (limit.isNumber()) {
    Tensor share = limit.to(DType::F64);
    limit = where(lt(share, 0), epsilonOf(dtype), share);
  }

  SingularSystem system = SingularSystem::of(a);
  Tensor kept = areSignificant(a, system.values, Datum(), limit);
  if (assumesFullRank)
    requireAll(kept | eq(system.values.reduce(Combiner::Max, {-1}), 0),
               "a matrix does not have full rank");
  Tensor x = matmul(invertedVectors(system, kept), matmul(system.left.transpose(), sides));
  Tensor residuals = noResult(dtype);
  if (driver != "gelsy" && decide(less(a.size(-1), a.size(-2)))) {
    Tensor errors = matmul(a.to(DType::F64), x) - sides;
    residuals = assumesFullRank ? (errors * errors).sum({-2}, false) : residualsOf(errors, kept);
  }
  return {(isVector ? x.squeeze(-1) : x).to(dtype), residuals.to(dtype),
          assumesFullRank ? noResult(DType::I64) : countOf(kept),
          givesValues ? system.values.to(dtype) : noResult(dtype)};
}

/// `order` is None, a number or a name.
Tensor conditionNumber(const Tensor &a, const Datum &order) {
  requireMatrices(a);
  double p = order.is(Datum::Kind::None) ? 2 : order.isNumber() ? as<double>(order) : 0;
  Tensor ratio;
  if (std::abs(p) == 2) {
    Tensor values = singularValues(a);
    Tensor largest = values.reduce(Combiner::Max, {-1}, false);
    Tensor least = values.reduce(Combiner::Min, {-1}, false);
    ratio = p > 0 ? largest / least : least / largest;
  } else if (!order.isNumber() && as<std::string>(order) == "nuc") {
    Tensor values = singularValues(squareMatrices(a));
    ratio = values.sum({-1}, false) * (1 / values).sum({-1}, false);
  } else {
    auto norm = [&](const Tensor &x) {
      return call("linalg_matrix_norm", x, order, Ints{-2, -1}, false, Datum());
    };
    auto inverse = call<Tensors>("linalg_inv_ex", a, false);
    ratio = norm(a) * norm(inverse[0]);
    ratio = where(isNan(ratio) | ne(inverse[1], 0), INFINITY, ratio);
  }
  return where(eq(tensorOf(diagonalLength(a)), 0), 0, ratio).to(a.dtype());
}

/// Taylor's series of a matrix that is halved until its norm is at most 1, squared as often.
Tensor exponential(const Tensor &given) {
  constexpr int64_t kTerms = 18;
  requireFloat(given);
  Tensor a = squareMatrices(given.to(DType::F64));
  Tensor norm = abs(a).sum({-2}).reduce(Combiner::Max, {-1});
  Tensor halvings = -floor(-log(norm) * std::numbers::log2e);
  halvings = where(isFinite(halvings), maximum(halvings, 0), 0);
  Tensor small = a * map(Function::Pow, 2, -halvings);
  Tensor identity = identityFor(a, a.size(-1), a.size(-1));
  Tensors excess = iterate(kTerms - 1, {small / kTerms}, [&](const Size &step, const Tensors &x) {
    return Tensors{(small + matmul(small, x[0])) / tensorOf(kTerms - 1 - step, DType::F64)};
  });
  Tensor counts = halvings.to(DType::I64);
  auto square = [&](const Size &step, const Tensors &x) -> Tensors {
    return {where(lt(tensorOf(step), counts), matmul(x[0], x[0]), x[0])};
  };
  return iterate(greatestOf(counts), {identity + excess[0]}, square)[0].to(given.dtype());
}

} // namespace

void defineSpectralFunctions(OperatorTable &table) {
  defineDecompositions(table);
  table.defineDense("linalg_matrix_rank.atol_rtol_{float,tensor}", rankOf);
  table.defineDense("linalg_matrix_rank{,.tol_tensor}",
                    [](Tensor a, Datum least, bool isSymmetric) {
                      return rankOf(a, least, Scalar::real(0.0), isSymmetric);
                    });
  table.define("linalg_pinv.atol_rtol_{float,tensor}", pseudoInverse);
  table.define("linalg_pinv{,.rcond_tensor}", [](Tensor a, Datum share, bool isSymmetric) {
    return pseudoInverse(a, Datum(), share, isSymmetric);
  });
  table.define("pinverse",
               [](Tensor a, Datum share) { return pseudoInverse(a, Datum(), share, false); });
  table.define("linalg_lstsq", leastSquares);
  table.defineDense("linalg_cond{,.p_str}", conditionNumber);
  table.define("{,linalg_}matrix_exp", exponential);
}

} // namespace kiln::ts
