// The steps of a factorization do not have the derivative of its result: they skip zeros, read one
// triangle, and are mostly loops. So a function of a matrix is differentiated as its Taylor series
// about a detached copy of that matrix.

#include "dialects/ts/gradients/MatrixGradients.h"

#include "dialects/ts/expansion/Operator.h"
#include "dialects/ts/gradients/Derivatives.h"
#include "dialects/ts/operators/Factorizations.h"

#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace kiln::ts {
namespace {

constexpr StringRef kWithSeries =
    "inverse linalg_inv linalg_inv_ex linalg_solve linalg_solve_ex det linalg_det logdet slogdet "
    "linalg_slogdet cholesky linalg_cholesky linalg_cholesky_ex matrix_power linalg_matrix_power";
constexpr StringRef kWithoutSeries =
    "_linalg_det _linalg_slogdet _linalg_solve_ex _lu_with_info linalg_lu linalg_lu_factor "
    "linalg_lu_factor_ex linalg_lu_solve lu_solve linalg_tensorinv linalg_tensorsolve linalg_cond "
    "cholesky_solve _cholesky_solve_helper cholesky_inverse linalg_ldl_factor linalg_ldl_factor_ex "
    "linalg_ldl_solve qr linalg_qr geqrf orgqr ormqr linalg_householder_product";

bool isOneOf(StringRef name, StringRef names) {
  return llvm::is_contained(llvm::split(names, ' '), name);
}

/// For loops that the call did not have, so that no symbols were recorded for them. They must not
/// nest, since all count with one symbol.
class ExtraLoops : public Expansion {
public:
  explicit ExtraLoops(Expansion &call)
      : Expansion(call.graph.builder, call.graph.location, call.defaultDType), call(call) {
    name = call.name;
  }

  mlir::Value import(mlir::Value value) override { return call.import(value); }
  std::string freshSymbol(bool) override { return "n.0"; }
  bool decide(const Size &condition) override { return call.decide(condition); }

private:
  Expansion &call;
};

class Series {
public:
  Series(const Tensor &matrices, int order) : order(order) {
    Tensor a = squareMatrices(matrices).to(DType::F64);
    centre = detached(a);
    change = a - centre;
    identity = identityFor(a, a.size(-1), a.size(-1));
  }

  Tensor inverse() const {
    Tensor first = LuFactors::of(centre).solve(identity);
    Tensor sum = first;
    for (int term = 0; term < order; ++term)
      sum = first - matmul(matmul(first, change), sum);
    return sum;
  }

  Tensor logDeterminant() const { return logRatio(LuFactors::of(centre)); }

  Tensor determinant() const {
    // A singular matrix has a gradient too, which is that of its neighbours.
    constexpr double kNudge = 0x1p-27;
    LuFactors lu = LuFactors::of(centre);
    lu.packed = where(eq(lu.packed, 0), identity * scaleOf(centre, {-2, -1}) * kNudge, lu.packed);
    return lu.determinant() * exp(logRatio(lu));
  }

  /// As in PyTorch, the gradient is symmetric.
  Tensor cholesky() const {
    Tensor lower = CholeskyFactor::of(centre).lower;
    Tensor whitening = solveTriangular(lower, identity, /*upper=*/false);
    Tensor relative =
        matmul(matmul(whitening, (change + change.transpose()) / 2), whitening.transpose());
    Tensor weights = lowerTriangle(1 - identity / 2);
    Tensor excess = relative * weights;
    for (int term = 1; term < order; ++term)
      excess = (relative - matmul(excess, excess.transpose())) * weights;
    return lower + matmul(lower, excess);
  }

private:
  /// The logarithm of the determinant over that of the centre.
  Tensor logRatio(const LuFactors &lu) const {
    Tensor relative = matmul(lu.solve(identity), change);
    Tensor power = relative;
    Tensor sum = relative;
    for (int term = 2; term <= order; ++term) {
      power = -matmul(power, relative);
      sum = sum + power / term;
    }
    return (sum * identity).sum({-2, -1}, false);
  }

  int order;
  Tensor centre;
  /// Its value is zero.
  Tensor change;
  Tensor identity;
};

Tensor solution(const Tensor &inverse, const Tensor &b, bool left) {
  bool isVector = holdsVectors(inverse, b);
  Tensor sides = (isVector ? b.unsqueeze(-1) : b).to(DType::F64);
  Tensor x = left ? matmul(inverse, sides) : matmul(sides, inverse);
  return isVector ? x.squeeze(-1) : x;
}

/// The one result of a function of `kWithSeries` that has a gradient.
Tensor seriesOf(StringRef name, ArrayRef<Datum> arguments, int order) {
  Tensor a = arguments[0].tensor();
  if (name.contains("cholesky")) {
    bool upper = as<bool>(arguments[1]);
    return transposedIf(upper, Series(transposedIf(upper, a), order).cholesky());
  }
  Series series(a, order);
  if (name.ends_with("logdet"))
    return series.logDeterminant();
  if (name.ends_with("det"))
    return series.determinant();
  if (name.contains("solve"))
    return solution(series.inverse(), arguments[1].tensor(), as<bool>(arguments[2]));
  if (name.ends_with("power"))
    return call("matrix_power", series.inverse(), -as<int64_t>(arguments[1]));
  return series.inverse();
}

} // namespace

std::optional<Datum> callMatrixFunctionForGradient(StringRef name, ArrayRef<Datum> arguments,
                                                   int order) {
  if (isOneOf(name, kWithoutSeries))
    unsupported("the gradient of aten::" + name);
  if (!isOneOf(name, kWithSeries) || (name.ends_with("power") && as<int64_t>(arguments[1]) >= 0))
    return std::nullopt;
  ExtraLoops loops(Expansion::current());
  Tensor a = arguments[0].tensor();
  Tensor value = seriesOf(name, arguments, order).to(a.dtype());
  if (name.ends_with("slogdet"))
    return Datum::tuple({full(value.shape(), 0, a.dtype()), value});
  if (name.ends_with("_ex"))
    return Datum::tuple({value, full(batchOf(a), 0, DType::I32)});
  return value;
}

} // namespace kiln::ts
