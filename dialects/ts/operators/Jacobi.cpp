// A round rotates disjoint pairs of rows, all at once, and a sweep of rounds meets every pair.

#include "dialects/ts/operators/Jacobi.h"

#include "dialects/ts/operators/Factorizations.h"

namespace kiln::ts {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
/// Convergence is quadratic, and takes some ten.
constexpr int64_t kMostSweeps = 100;

/// When an element off the diagonal of a symmetric matrix counts as zero.
struct Tolerance {
  /// Whether `element`, which joins two elements of the diagonal, is too large.
  Tensor isExceededBy(const Tensor &element, const Tensor &first, const Tensor &second) const {
    return gt(abs(element), relative * sqrt(abs(first * second)) + absolute);
  }

  /// Whether any of the matrices needs another sweep. The margin is for rounding errors, which
  /// could else ask for a rotation that no round makes.
  Size isExceededIn(const Tensor &symmetric) const {
    constexpr double kMargin = 8;
    Tensor diagonal = diagonalOf(symmetric);
    Tensor exceeds =
        isExceededBy(symmetric / kMargin, diagonal.unsqueeze(-1), diagonal.unsqueeze(-2));
    return greatestOf((exceeds & ne(rowsOf(symmetric), columnsOf(symmetric))).to(DType::I64));
  }

  Tensor relative;
  double absolute;
};

/// The rotations that diagonalise the 2x2 block of each row and its partner.
class Rotations {
public:
  Rotations(const Tensor &partners, const Tensor &diagonal, const Tensor &couplings,
            const Tolerance &tolerance)
      : partners(partners) {
    Tensor own = columnsOf(partners);
    Tensor other = diagonal.take(-1, partners);
    // Both of a pair must see the very same number.
    Tensor coupling = couplings.take(-1, minimum(own, partners));
    Tensor gap = other - diagonal;
    Tensor slope = 2 * coupling / (abs(gap) + sqrt(gap * gap + 4 * coupling * coupling));
    Tensor isLesser = gt(gap, 0) | (eq(gap, 0) & lt(own, partners));
    Tensor isNeeded = ne(own, partners) & tolerance.isExceededBy(coupling, diagonal, other);
    Tensor tangents = where(isNeeded, where(isLesser, slope, -slope), 0).unsqueeze(-1);
    cosines = 1 / sqrt(1 + tangents * tangents);
    sines = tangents * cosines;
  }

  Tensor operator()(const Tensor &rows) const {
    return cosines * rows - sines * rows.take(-2, partners);
  }
  Tensor columns(const Tensor &x) const {
    return cosines.transpose() * x - sines.transpose() * x.take(-1, partners);
  }

private:
  Tensor partners;
  Tensor cosines;
  Tensor sines;
};

using Round = llvm::function_ref<Tensors(const Tensor &partners, const Tensors &carried)>;

Tensors sweep(const Tensors &carried, Round round) {
  Size count = carried[0].size(-2);
  return iterate(count, carried, [&](const Size &index, const Tensors &current) {
    Tensor partners = tensorOf(index) - arange(count);
    return round(where(lt(partners, 0), partners + tensorOf(count), partners), current);
  });
}

/// Sweeps for as long as `isUnsettled`, which is 0 or 1, says so of the first carried tensor.
Tensors settle(const Tensors &carried, Round round,
               llvm::function_ref<Size(const Tensor &)> isUnsettled) {
  mlir::OpBuilder &builder = graph().builder;
  mlir::Location location = graph().location;
  llvm::SmallVector<mlir::Value> inputs(carried.begin(), carried.end());
  auto types = llvm::to_vector(mlir::ValueRange(inputs).getTypes());
  std::string symbol = Expansion::current().freshSymbol(/*nonNegative=*/true);
  Size sweeps = Size::symbol(symbol);
  auto loop = WhileOp::create(builder, location, types, less(0, sweeps),
                              builder.getStrArrayAttr({symbol}), Shape{1}, inputs);
  mlir::OpBuilder::InsertionGuard guard(builder);
  mlir::Block *body = builder.createBlock(
      &loop.getBody(), {}, types, llvm::SmallVector<mlir::Location>(types.size(), location));
  require(less(sweeps, kMostSweeps), "the algorithm did not converge");
  Tensors next = sweep(Tensors(body->args_begin(), body->args_end()), round);
  kiln::YieldOp::create(builder, location, Shape{(sweeps + 1) * isUnsettled(next[0])},
                        llvm::SmallVector<mlir::Value>(next.begin(), next.end()));
  return {loop->result_begin(), loop->result_end()};
}

/// Sorted values, and rows in the same order. Those are what rotations have made of some matrices.
struct Spectrum {
  Spectrum(const Tensor &unsorted, const Tensors &matrices, bool descending) {
    Tensor order = argsort(unsorted, -1, descending);
    values = takeAlong(unsorted, -1, order);
    for (const Tensor &matrix : matrices)
      rows.push_back(takeRows(matrix, order));
  }

  Tensor values;
  Tensors rows;
};

/// NaN for each matrix that is not finite, and for the others `scale`.
Tensor unlessSpoilt(const Tensor &scale, const Tensor &matrices) {
  return where(isFinite(matrices).reduce(Combiner::Min, {-2, -1}), scale, NAN);
}

/// Rotates both sides of symmetric matrices until they are diagonal, and `companions` on the left.
Spectrum diagonalize(const Tensor &matrices, Tensors companions) {
  Tolerance tolerance{full({}, kEpsilon, DType::F64), kEpsilon / 64};
  auto round = [&](const Tensor &partners, const Tensors &carried) {
    const Tensor &a = carried[0];
    Tensor places = partners.unsqueeze(1);
    Tensor couplings = takeAlong(a, -1, places.expand(shapeWith(a, -1, {1}))).squeeze(-1);
    Rotations rotate(partners, diagonalOf(a), couplings, tolerance);
    Tensors next;
    llvm::transform(carried, std::back_inserter(next), rotate);
    Tensor isCoupling = eq(columnsOf(a), places) & ne(rowsOf(a), places);
    next[0] = where(isCoupling, 0, rotate.columns(next[0]));
    return next;
  };
  Tensor symmetric = mirrored(matrices.to(DType::F64));
  // LAPACK has a formula for two rows, and beyond that gives up.
  requireAll(~isNan(symmetric) | le(tensorOf(symmetric.size(-1)), 2), "a matrix holds NaN");
  Tensor scale = unlessSpoilt(scaleOf(symmetric, {-2, -1}), symmetric);
  companions.insert(companions.begin(), symmetric / scale);
  Tensors end =
      settle(companions, round, [&](const Tensor &a) { return tolerance.isExceededIn(a); });
  return {diagonalOf(end[0]) * scale.squeeze(-1), Tensors(end.begin() + 1, end.end()), false};
}

/// Rotates the rows of `matrices` until they are orthogonal, and `companions` with them. The
/// values are the rows' lengths, and the first of the spectrum's matrices has their directions.
Spectrum orthogonalize(const Tensor &matrices, Tensors companions) {
  requireAll(~isNan(matrices), "a matrix holds NaN");
  Tolerance tolerance{kEpsilon * sqrt(tensorOf(matrices.size(-1), DType::F64)),
                      kEpsilon * kEpsilon};
  auto products = [](const Tensor &a, const Tensor &b) { return (a * b).sum({-1}, false); };
  auto round = [&](const Tensor &partners, const Tensors &carried) {
    const Tensor &a = carried[0];
    Rotations rotate(partners, products(a, a), products(a, a.take(-2, partners)), tolerance);
    Tensors next;
    llvm::transform(carried, std::back_inserter(next), rotate);
    return next;
  };
  Tensor wide = matrices.to(DType::F64);
  Tensor scale = unlessSpoilt(scaleOf(wide, {-2, -1}), wide);
  companions.insert(companions.begin(), wide / scale);
  Tensors end = settle(companions, round, [&](const Tensor &a) {
    return tolerance.isExceededIn(products(a.unsqueeze(-2), a.unsqueeze(-3)));
  });
  return {sqrt(products(end[0], end[0])) * scale.squeeze(-1), end, true};
}

/// The fewer rows there are, the fewer pairs.
bool isTall(const Tensor &matrices) { return !decide(less(matrices.size(-2), matrices.size(-1))); }

} // namespace

TensorPair eigensystem(const Tensor &matrices) {
  Size order = matrices.size(-1);
  Spectrum spectrum = diagonalize(matrices, {identityFor(matrices, order, order)});
  return {spectrum.values,
          where(isNan(spectrum.values).unsqueeze(-2), NAN, spectrum.rows[0].transpose())};
}

Tensor eigenvalues(const Tensor &matrices) { return diagonalize(matrices, {}).values; }

SingularSystem SingularSystem::of(const Tensor &matrices, bool isFull) {
  bool tall = isTall(matrices);
  Tensor flat = transposedIf(tall, matrices);
  Size count = flat.size(-2);
  Spectrum spectrum = orthogonalize(flat, {identityFor(flat, count, count)});
  // Dividing the rows by their lengths would fail for a length of zero, and complete no basis.
  QrFactors directions = QrFactors::of(spectrum.rows[0].transpose());
  Tensor signs = map(Function::Copysign, 1, diagonalOf(directions.packed).slice(-1, 0, count));
  Tensor shorter = spectrum.rows[1].transpose() * signs.unsqueeze(-2);
  shorter = where(isNan(spectrum.values).unsqueeze(-2), NAN, shorter);
  // From here on the sizes do not depend on which side is longer.
  Size least = diagonalLength(matrices);
  Tensor longer = directions.basis(isFull ? flat.size(-1) : least);
  if (!isFull)
    shorter = shorter.slice(-1, 0, least);
  return {tall ? longer : shorter, spectrum.values.slice(-1, 0, least), tall ? shorter : longer};
}

Tensor singularValues(const Tensor &matrices) {
  Tensor values = orthogonalize(transposedIf(isTall(matrices), matrices), {}).values;
  return values.slice(-1, 0, diagonalLength(matrices));
}

} // namespace kiln::ts
