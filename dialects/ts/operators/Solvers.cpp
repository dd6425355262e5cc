// The operators that rest on LU, Cholesky and QR: inverses, determinants and linear systems.

#include "dialects/ts/operators/Factorizations.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using TensorTriple = std::tuple<Tensor, Tensor, Tensor>;

/// LAPACK's pivots are `i32`, and count from 1.
Tensor publishedPivots(const LuFactors &lu) { return (lu.pivots + 1).to(DType::I32); }

LuFactors givenFactors(const Tensor &packed, const Tensor &pivots) {
  if (pivots.dtype() != DType::I32)
    reject("the pivots must be i32, not " + nameOf(pivots.dtype()));
  Shape shape = batchedShape(packed, {diagonalLength(packed)});
  Tensor places = withShape(pivots, shape, "the pivots").to(DType::I64) - 1;
  requireAll(ge(places, 0) & lt(places, tensorOf(packed.size(-2))), "a pivot is out of range");
  return {packed, places};
}

/// LAPACK's `info`.
Tensor statusOf(const LuFactors &lu, bool checks) {
  Tensor failures = lu.failures();
  if (checks)
    requireInvertible(failures);
  return failures.to(DType::I32);
}

TensorTriple factorLu(const Tensor &a, bool pivots, bool checks) {
  requireMatrices(a);
  if (!pivots)
    unsupported("LU without pivoting");
  LuFactors lu = LuFactors::of(a);
  return {lu.packed.to(a.dtype()), publishedPivots(lu), statusOf(lu, checks)};
}

TensorTriple unpackLu(const Tensor &packed, const Tensor &pivots, bool givesData,
                      bool givesPivots) {
  requireMatrices(packed);
  Tensor nothing = noResult(packed.dtype());
  Tensor rows = rowsOf(packed);
  Tensor permutation = nothing;
  if (givesPivots) {
    Tensor order = rowOrder(givenFactors(packed, pivots).pivots, packed.size(-2));
    permutation = eq(rows, order.unsqueeze(-2)).to(packed.dtype());
  }
  if (!givesData)
    return {permutation, nothing, nothing};
  Size count = diagonalLength(packed);
  Tensor lower = where(eq(rows, columnsOf(packed)), 1, lowerTriangle(packed));
  return {permutation, lower.slice(-1, 0, count), upperTriangle(packed).slice(-2, 0, count)};
}

Tensor solveByLu(const Tensor &given, const Tensor &pivots, const Tensor &b, bool left,
                 bool adjoint) {
  Tensor packed = squareMatrices(given);
  Tensor sides = transposedIf(!left, rightSideFor(packed, b, left));
  return transposedIf(!left, givenFactors(packed, pivots).solve(sides, left == adjoint))
      .to(b.dtype());
}

/// The solution, the factors, the pivots and the status.
std::tuple<Tensor, Tensor, Tensor, Tensor> solve(const Tensor &given, const Tensor &b, bool left,
                                                 bool checks) {
  Tensor a = squareMatrices(given);
  bool isVector = holdsVectors(a, b);
  if (isVector && !left)
    reject("the right side must be matrices if left is false");
  Tensor sides = transposedIf(!left, rightSideFor(a, isVector ? b.unsqueeze(-1) : b, left));
  LuFactors lu = LuFactors::of(a);
  Tensor x = transposedIf(!left, lu.solve(sides, !left)).to(a.dtype());
  return {isVector ? x.squeeze(-1) : x, lu.packed.to(a.dtype()), publishedPivots(lu),
          statusOf(lu, checks)};
}

TensorPair invert(const Tensor &given, bool checks) {
  Tensor a = squareMatrices(given);
  LuFactors lu = LuFactors::of(a);
  return {lu.solve(identityFor(a, a.size(-1), a.size(-1))).to(a.dtype()), statusOf(lu, checks)};
}

Tensor invertTensor(const Tensor &x, int64_t split) {
  if (split < 1 || split > x.rank())
    reject("ind must be from 1 to {0}, not {1}", {x.rank(), split});
  Shape shape = x.shape();
  Tensor matrix = x.reshape({product(llvm::ArrayRef(shape).take_front(split)),
                             product(llvm::ArrayRef(shape).drop_front(split))});
  std::rotate(shape.begin(), shape.begin() + split, shape.end());
  return invert(matrix, true).first.reshape(shape);
}

Tensor solveTensor(Tensor a, const Tensor &b, const Dims &moved) {
  requireLeastRank(a, b.rank());
  Ints order = dimRange(0, a.rank());
  for (int64_t dim : wrapDims(moved.value_or(Ints()), a.rank())) {
    llvm::erase(order, dim);
    order.push_back(dim);
  }
  a = a.permute(order);
  Shape shape = a.shape();
  llvm::ArrayRef<Size> unknowns = llvm::ArrayRef(shape).drop_front(b.rank());
  Tensor matrix =
      a.reshape({product(llvm::ArrayRef(shape).take_front(b.rank())), product(unknowns)});
  return std::get<0>(solve(matrix, b.flatten(), true, true)).reshape(unknowns);
}

Tensor determinant(const Tensor &a) {
  return LuFactors::of(squareMatrices(a)).determinant().to(a.dtype());
}

/// The sign, and the logarithm of the magnitude.
TensorPair logDeterminant(const Tensor &a) {
  LuFactors lu = LuFactors::of(squareMatrices(a));
  Tensor diagonal = diagonalOf(lu.packed);
  Tensor sign = lu.parity() * call("sign", diagonal).reduce(Combiner::Product, {-1}, false);
  return {sign.to(a.dtype()), log(abs(diagonal)).sum({-1}, false).to(a.dtype())};
}

void defineLu(OperatorTable &table) {
  table.define("linalg_lu_factor_ex", factorLu);
  table.define("linalg_lu_factor", [](Tensor a, bool pivots) {
    TensorTriple results = factorLu(a, pivots, true);
    return std::pair(std::get<0>(results), std::get<1>(results));
  });
  table.define("_lu_with_info", [](Tensor a, bool pivots, Ignored /*checks*/) {
    return factorLu(a, pivots, false);
  });
  table.define("lu_unpack", unpackLu);
  table.define("linalg_lu", [](Tensor a, bool pivots) {
    TensorTriple results = factorLu(a, pivots, false);
    return unpackLu(std::get<0>(results), std::get<1>(results), true, true);
  });
  table.define("linalg_lu_solve", solveByLu);
  table.define("lu_solve", [](Tensor b, Tensor packed, Tensor pivots) {
    return solveByLu(packed, pivots, b, true, false);
  });
}

void defineInverses(OperatorTable &table) {
  table.define("_linalg_solve_ex", solve);
  table.define("linalg_solve_ex", [](Tensor a, Tensor b, bool left, bool checks) {
    auto results = solve(a, b, left, checks);
    return std::pair(std::get<0>(results), std::get<3>(results));
  });
  table.define("linalg_solve",
               [](Tensor a, Tensor b, bool left) { return std::get<0>(solve(a, b, left, true)); });
  table.define("linalg_inv_ex", invert);
  table.define("linalg_inv inverse", [](Tensor a) { return invert(a, true).first; });
  table.define("linalg_tensorinv", invertTensor);
  table.define("linalg_tensorsolve", solveTensor);
  table.define("_linalg_check_errors", [](Tensor status, std::string caller, Ignored) {
    bool isCholesky = llvm::StringRef(caller).ends_with("cholesky");
    (isCholesky ? requirePositiveDefinite : requireInvertible)(abs(status.to(DType::I64)));
  });
}

void defineDeterminants(OperatorTable &table) {
  table.defineDense("{,linalg_}det", determinant);
  table.defineDense("{,linalg_}slogdet", logDeterminant);
  table.defineDense("logdet", [](Tensor a) {
    auto [sign, logarithm] = logDeterminant(a);
    return where(lt(sign, 0), NAN, logarithm);
  });
  // Whether their factors are those of the matrix or of its transpose depends on its strides.
  Datum unused(Datum::Kind::Undefined);
  table.define("_linalg_det",
               [=](Tensor a) { return Datum::tuple({determinant(a), unused, unused}); });
  table.define("_linalg_slogdet", [=](Tensor a) {
    auto [sign, logarithm] = logDeterminant(a);
    return Datum::tuple({sign, logarithm, unused, unused});
  });
}

Tensor substitute(const Tensor &given, const Tensor &b, bool upper, bool left, bool isUnit) {
  Tensor a = squareMatrices(given);
  Tensor sides = transposedIf(!left, rightSideFor(a, b, left));
  return transposedIf(!left, solveTriangular(transposedIf(!left, a), sides, upper == left, isUnit))
      .to(a.dtype());
}

TensorPair factorCholesky(const Tensor &a, bool upper, bool checks) {
  CholeskyFactor factor = CholeskyFactor::of(transposedIf(upper, squareMatrices(a)));
  if (checks)
    requirePositiveDefinite(factor.failures);
  return {transposedIf(upper, factor.lower).to(a.dtype()), factor.failures.to(DType::I32)};
}

Tensor solveByCholesky(const Tensor &b, const Tensor &factor, bool upper) {
  Tensor lower = transposedIf(upper, squareMatrices(factor));
  Tensor half = solveTriangular(lower, rightSideFor(lower, b), /*upper=*/false);
  return solveTriangular(lower.transpose(), half, /*upper=*/true).to(b.dtype());
}

void defineTriangles(OperatorTable &table) {
  table.define("linalg_solve_triangular", substitute);
  table.define(
      "triangular_solve", [](Tensor b, Tensor a, bool upper, bool transposed, bool isUnit) {
        requireMatrices(a);
        Tensor x = substitute(transposedIf(transposed, a), b, upper != transposed, true, isUnit);
        return std::pair(x, batchedLike(a, b));
      });
  table.define("linalg_cholesky_ex", factorCholesky);
  table.define("{,linalg_}cholesky",
               [](Tensor a, bool upper) { return factorCholesky(a, upper, true).first; });
  table.define("cholesky_solve _cholesky_solve_helper", solveByCholesky);
  table.define("cholesky_inverse", [](Tensor given, bool upper) {
    Tensor factor = squareMatrices(given);
    requireInvertible(firstFailure(eq(diagonalOf(factor), 0)));
    Tensor identity = identityFor(factor, factor.size(-1), factor.size(-1));
    return mirrored(solveByCholesky(identity.to(factor.dtype()), factor, upper));
  });
}

TensorPair factorQr(const Tensor &a, const std::string &mode) {
  requireMatrices(a);
  if (mode != "reduced" && mode != "complete" && mode != "r")
    reject("the mode must be 'reduced', 'complete' or 'r', not '" + mode + "'");
  QrFactors qr = QrFactors::of(a);
  Size count = mode == "complete" ? a.size(-2) : diagonalLength(a);
  return {mode == "r" ? noResult(a.dtype()) : qr.basis(count).to(a.dtype()),
          upperTriangle(qr.packed).slice(-2, 0, count).to(a.dtype())};
}

QrFactors givenReflections(const Tensor &packed, const Tensor &factors) {
  requireMatrices(packed);
  requireSameDType(packed, factors);
  Size count = factors.size(-1);
  require(lessOrEqual(count, diagonalLength(packed)), "{0} by {1} cannot hold {2} reflections",
          {packed.size(-2), packed.size(-1), count});
  return {packed.to(DType::F64),
          withShape(factors, batchedShape(packed, {count}), "tau").to(DType::F64)};
}

void defineQr(OperatorTable &table) {
  table.define("linalg_qr", factorQr);
  table.define("qr",
               [](Tensor a, bool some) { return factorQr(a, some ? "reduced" : "complete"); });
  table.define("geqrf", [](Tensor a) {
    requireMatrices(a);
    QrFactors qr = QrFactors::of(a);
    return std::pair(qr.packed.to(a.dtype()), qr.factors.to(a.dtype()));
  });
  table.define("linalg_householder_product orgqr", [](Tensor packed, Tensor factors) {
    QrFactors qr = givenReflections(packed, factors);
    require(lessOrEqual(packed.size(-1), packed.size(-2)), "there are more columns than rows");
    return qr.basis(packed.size(-1)).to(packed.dtype());
  });
  table.define(
      "ormqr", [](Tensor packed, Tensor factors, Tensor other, bool left, bool transposed) {
        QrFactors qr = givenReflections(packed, factors);
        requireSameDType(packed, other);
        Tensor x = transposedIf(!left, other);
        x = withShape(x, batchedShape(packed, {packed.size(-2), x.size(-1)}), "the other operand");
        return transposedIf(!left, qr.multiply(x, left == transposed)).to(other.dtype());
      });
}

} // namespace

void defineLinearAlgebra(OperatorTable &table) {
  defineLu(table);
  defineInverses(table);
  defineDeterminants(table);
  defineTriangles(table);
  defineQr(table);
  defineIndefiniteSolvers(table);
  defineSpectralFunctions(table);
}

} // namespace kiln::ts
