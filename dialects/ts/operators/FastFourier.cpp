// Cooley and Tukey's method with large radices, so that nearly all the work is in matmuls. A length
// with a large prime factor, or a named one, becomes a convolution by Bluestein's method.
//
// Signals are *planes* here: tensors of [rows, parts, length], with one part if they are real.

#include "dialects/ts/operators/FastFourier.h"

#include "dialects/ts/operators/Composites.h"

#include <map>
#include <numbers>

namespace kiln::ts {
namespace {

/// Above this, a matrix costs more than Bluestein's method.
constexpr int64_t kLargestRadix = 256;

/// The radix of each stage. There are none if the length has too large a prime factor.
struct Plan {
  Ints radices;
  /// In multiplications for each element.
  double cost = INFINITY;
};

/// The bins of a real signal that the others mirror.
Size halfOf(const Size &length) { return floorDiv(length, 2) + 1; }

class Planner {
public:
  Plan plan(int64_t length, bool isReal) {
    if (auto found = known.find(length); found != known.end() && !isReal)
      return found->second;
    Plan best;
    if (length <= kLargestRadix)
      best = {{length}, isReal ? inVectors(length + 2) : 2 * inVectors(2 * length)};
    for (int64_t radix = 2; radix <= std::min(kLargestRadix, length / 2); ++radix) {
      if (length % radix != 0)
        continue;
      int64_t rest = length / radix;
      auto kept = static_cast<double>(isReal ? halfOf(radix).constantTerm() : radix);
      Plan staged = plan(rest, /*isReal=*/false);
      staged.cost = (isReal ? 2 : 4) * kept * inVectors(rest) / static_cast<double>(rest) +
                    kept / static_cast<double>(radix) * (kPassCost + staged.cost);
      staged.radices.insert(staged.radices.begin(), radix);
      if (staged.cost < best.cost)
        best = staged;
    }
    return isReal ? best : known[length] = best;
  }

private:
  /// Of moving a complex element between two matmuls.
  static constexpr double kPassCost = 50;

  static double inVectors(int64_t columns) {
    return static_cast<double>(llvm::alignTo(columns, 16));
  }

  std::map<int64_t, Plan> known;
};

/// `exp(-2πi * exponents / order)`, exact on the axes. No exponent is above `order`.
Complex rootsOfUnity(const Tensor &exponents, const Size &order, DType dtype) {
  Tensor turns = exponents.to(DType::F64) / tensorOf(order, DType::F64);
  turns = map(Function::Round, turns) - turns;
  // A table of a fixed size is computed when compiling, so its precision is free.
  turns = turns.to(order.isConstant() ? DType::F64 : dtype);
  auto [re, im] = phasor(turns * (2 * std::numbers::pi));
  return Complex{where(eq(abs(turns), 0.25), 0, re), where(eq(abs(turns), 0.5), 0, im)}.to(dtype);
}

Tensor productsBelow(const Size &rows, const Size &columns) {
  return arange(rows).unsqueeze(1) * arange(columns);
}

/// Takes the planes of one signal, as a vector, to those of its first `count` bins.
Tensor transformMatrix(const Size &parts, const Size &length, const Size &count, DType dtype) {
  Tensor exponents = productsBelow(length, count) % tensorOf(length);
  // A matrix that each call makes looks its roots up.
  auto [re, im] = rootsOfUnity(length.isConstant() ? exponents : arange(length), length, dtype);
  if (!length.isConstant())
    std::tie(re, im) = std::pair(re.take(0, exponents), im.take(0, exponents));
  Tensor ofReal = concat({re, im}, 1);
  return parts == 1 ? ofReal : concat({ofReal, concat({-im, re}, 1)}, 0);
}

Tensor planesOf(const Complex &rows) { return stack({rows.re, rows.im}, 1); }
Complex rowsOf(const Tensor &planes) { return {planes.at(1, 0), planes.at(1, 1)}; }

/// Multiplies planes by complex `factors`.
Tensor rotate(const Tensor &planes, const Complex &factors) {
  return planes.slice(-2, 0, 1) * stack({factors.re, factors.im}, -2) +
         planes.slice(-2, 1, 1) * stack({-factors.im, factors.re}, -2);
}

Tensor directTransform(const Tensor &planes, const Size &count) {
  Tensor matrix = transformMatrix(planes.size(1), planes.size(2), count, planes.dtype());
  return matmul(planes.flatten(1), matrix).reshape({planes.size(0), 2, count});
}

/// Takes `radix` rows of each plane to the two planes of each of `kept` signals.
Tensor stageMatrix(const Size &parts, const Size &radix, const Size &kept, DType dtype) {
  return transformMatrix(parts, radix, kept, dtype)
      .reshape({parts * radix, 2, kept})
      .permute({2, 1, 0})
      .flatten(0, 1);
}

/// Splits each signal into `kept` of `rest` elements. The transform of number `k` has the bins `k`,
/// `k + radix`, and so on.
Tensor decimate(const Tensor &planes, const Size &radix, const Size &kept, const Size &rest) {
  Size rows = planes.size(0), parts = planes.size(1);
  Tensor sums = matmul(stageMatrix(parts, radix, kept, planes.dtype()),
                       planes.reshape({rows, parts * radix, rest}));
  Complex twiddles = rootsOfUnity(productsBelow(kept, rest), radix * rest, planes.dtype());
  return rotate(sums.reshape({rows, kept, 2, rest}), twiddles).flatten(0, 1);
}

/// The inverse of that, times `radix`, for complex signals in `groups` of [rows, radix, 2, rest].
Tensor undecimate(const Tensor &groups) {
  Size radix = groups.size(1), rest = groups.size(3);
  Complex twiddles = rootsOfUnity(productsBelow(radix, rest), radix * rest, groups.dtype());
  return matmul(stageMatrix(2, radix, radix, groups.dtype()).transpose(),
                rotate(groups, conjugate(twiddles)).flatten(1, 2));
}

Complex stagedTransform(Tensor planes, llvm::ArrayRef<int64_t> radices, const Size &count) {
  if (radices.size() == 1)
    return rowsOf(directTransform(planes, count));
  Size rows = planes.size(0);
  bool isReal = planes.size(1) == 1;
  // Of a real signal, the first stage leaves out the bins whose mirror images it keeps.
  Size keptFirst = isReal ? halfOf(radices.front()) : radices.front();
  Tensor isMirrored = ge(arange(count) % tensorOf(radices.front()), tensorOf(keptFirst));
  Tensor digits = where(isMirrored, tensorOf(planes.size(2)) - arange(count), arange(count));
  Tensor places = full({count}, 0, DType::I64);
  Size signals = 1;
  for (auto [stage, radix] : llvm::enumerate(radices.drop_back())) {
    Size kept = stage == 0 ? keptFirst : radix;
    planes = decimate(planes, radix, kept, floorDiv(planes.size(2), radix));
    places = places * tensorOf(kept) + digits % tensorOf(radix);
    digits = digits / tensorOf(radix);
    signals *= kept;
  }
  int64_t last = radices.back();
  Tensor bins = directTransform(planes, last).reshape({rows, signals * 2 * last});
  places = places * tensorOf(2 * last) + digits;
  Tensor im = bins.take(1, places + tensorOf(last));
  return {bins.take(1, places), isReal ? where(isMirrored, -im, im) : im};
}

/// A length that is a power of one small radix, all found at run time.
struct Power {
  static Power atLeast(const Size &least) {
    constexpr int64_t kRadixBits = 4;
    Size stages = bindCount(tensorOf(max(ceilDiv(bitLength(least - 1), kRadixBits), 1)));
    Tensor powers = map(Function::Pow, arange(1 << kRadixBits), tensorOf(stages));
    Tensor radix = lt(powers, tensorOf(least)).to(DType::I64).sum({0}, /*keepDims=*/false);
    return {bindCount(radix), stages, bindCount(map(Function::Pow, radix, tensorOf(stages)))};
  }

  /// A cyclic convolution, times `length`. It needs the bins in no particular order, so no stage
  /// transposes anything.
  Complex convolve(const Complex &rows, const Complex &filter) const {
    Size count = rows.re.size(0), shortest = raised(stages - 1);
    Tensor both = concat({planesOf(rows), planesOf(filter)}, 0);
    Tensor bins = inStages(both, [&](const Tensor &planes, const Size &stage) {
      Size rest = raised(stages - 1 - stage);
      return decimate(planes.reshape({(count + 1) * raised(stage), 2, radix * rest}), radix, radix,
                      rest);
    });
    Tensor matrix = transformMatrix(2, radix, radix, both.dtype());
    bins = matmul(bins.reshape({(count + 1) * shortest, 2 * radix}), matrix)
               .reshape({count + 1, shortest, 2, radix});
    Tensor products = rotate(bins.slice(0, 0, count), rowsOf(bins.at(0, count)));
    products = matmul(products.reshape({count * shortest, 2 * radix}), matrix.transpose());
    return rowsOf(inStages(
        products.reshape({count, 2, length}), [&](const Tensor &planes, const Size &stage) {
          return undecimate(
              planes.reshape({count * raised(stages - 2 - stage), radix, 2, raised(stage + 1)}));
        }));
  }

  Size raised(const Size &exponent) const {
    return bindCount(map(Function::Pow, tensorOf(radix), tensorOf(exponent)));
  }

  /// All but the stage on the shortest signals, which is a plain matmul.
  Tensor inStages(const Tensor &planes,
                  llvm::function_ref<Tensor(const Tensor &, const Size &)> step) const {
    return iterate(stages - 1, {planes}, [&](const Size &stage, const Tensors &carried) {
      return Tensors{step(carried[0], stage).reshape(planes.shape())};
    })[0];
  }

  Size radix, stages, length;
};

/// The least length from `least` on that is a power of two times at most 8.
int64_t smoothLength(int64_t least) {
  uint64_t unit = std::max<uint64_t>(llvm::bit_floor(static_cast<uint64_t>(least)) / 4, 1);
  return static_cast<int64_t>(llvm::alignTo(least, unit));
}

/// With `jk = (j² + k² - (k - j)²) / 2`, a transform is a convolution with a chirp, which may be
/// padded to any length.
Complex chirpTransform(const Tensor &planes, const Size &count) {
  Size length = planes.size(2);
  DType dtype = planes.dtype();
  Size least = length + count - 1;
  std::optional<Power> power;
  if (!least.isConstant())
    power = Power::atLeast(least);
  Size padded = power ? power->length : smoothLength(least.constantTerm());
  auto eachPart = [](const Complex &z, auto change) { return Complex{change(z.re), change(z.im)}; };
  auto first = [&](const Complex &z, const Size &wanted) {
    return eachPart(z, [&](const Tensor &x) { return x.slice(-1, 0, wanted); });
  };
  auto withPadding = [&](const Tensor &x) {
    return insertAlong(full({x.size(0), padded}, 0, dtype), 1, x, 0);
  };

  Tensor places = arange(length).unsqueeze(0);
  // The bound changes nothing, but `--narrow-64bit` refuses it where the squares would wrap.
  Tensor squares = minimum(places * places, tensorOf(length * length));
  Complex chirp = rootsOfUnity(squares % tensorOf(2 * length), 2 * length, dtype);
  Complex filter = eachPart(conjugate(chirp), [&](const Tensor &x) {
    return insertAlong(withPadding(x.slice(1, 0, count)), 1, x.slice(1, length - 1, length - 1, -1),
                       padded - length + 1) /
           tensorOf(padded, dtype);
  });
  Complex signal = planes.size(1) == 1
                       ? eachPart(chirp, [&](const Tensor &x) { return x * planes.squeeze(1); })
                       : rowsOf(planes) * chirp;
  signal = eachPart(signal, withPadding);
  Complex sums = power ? power->convolve(signal, filter)
                       : inverseTransform(forwardTransform(signal) * forwardTransform(filter));
  return first(sums, count) * first(chirp, count);
}

Complex plannedTransform(const Tensor &planes, const Size &count) {
  Plan plan = Planner().plan(planes.size(2).constantTerm(), planes.size(1) == 1);
  return plan.radices.empty() ? chirpTransform(planes, count)
                              : stagedTransform(planes, plan.radices, count);
}

/// For a named length. Many short signals repay the making of one whole matrix.
Complex cheaperTransform(const Tensor &planes, const Size &count) {
  // Times, in multiplications: of making an element of the matrix, and of a point by convolution.
  constexpr int64_t kElementCost = 120, kChirpCost = 1000;
  Size rows = planes.size(0);
  Size isShort = less(count * (kElementCost + rows * planes.size(1)), kChirpCost * (rows + 2));
  auto byOneMatrix = [&] {
    // With sizes of its own, the matrix gets its memory only where it is used.
    Shape shape = shapeWith(planes, 2, {bindCount(tensorOf(planes.size(2)))});
    return rowsOf(directTransform(planes.reshape(shape), bindCount(tensorOf(count))));
  };
  mlir::OpBuilder &builder = graph().builder;
  llvm::SmallVector<mlir::Type> types(2, graph().type({rows, count}, planes.dtype()));
  auto choice = IfOp::create(builder, graph().location, types, isShort, builder.getArrayAttr({}));
  mlir::OpBuilder::InsertionGuard guard(builder);
  for (mlir::Region &region : choice->getRegions()) {
    builder.createBlock(&region);
    auto [re, im] = region.getRegionNumber() == 0 ? byOneMatrix() : chirpTransform(planes, count);
    YieldOp::create(builder, graph().location, Shape(),
                    mlir::ValueRange{re.reshape({rows, count}), im.reshape({rows, count})});
  }
  return {choice.getResult(0), choice.getResult(1)};
}

/// `parts` are one or two tensors of one shape.
Complex transformParts(llvm::ArrayRef<Tensor> parts, const Size &count) {
  Shape shape = parts.front().shape();
  Size length = shape.pop_back_val();
  Tensor planes = stack(parts, -2).reshape({product(shape), parts.size(), length});
  auto [re, im] =
      length.isConstant() ? plannedTransform(planes, count) : cheaperTransform(planes, count);
  shape.push_back(count);
  return {re.reshape(shape), im.reshape(shape)};
}

/// The first bin of a real signal is real, as is the middle one. The sign of a rounding error in
/// their place would turn their angle from π to -π.
Tensor withRealEnds(const Tensor &imaginary, const Size &length) {
  Tensor bins = arange(imaginary.size(-1));
  return where(eq(bins, 0) | eq(2 * bins, tensorOf(length)), 0, imaginary);
}

} // namespace

Complex forwardTransform(const Complex &signal) {
  return transformParts({signal.re, signal.im}, signal.re.size(-1));
}

Complex forwardTransform(const Tensor &signal, const Size &count) {
  auto [re, im] = transformParts(signal, count);
  return {re, withRealEnds(im, signal.size(-1))};
}

// The real parts are even and the imaginary ones odd, so one real transform of their sum keeps them
// apart. That is Hartley's transform.
Tensor inverseTransform(const Complex &bins, const Size &length) {
  Tensor odd = withRealEnds(bins.im, length);
  Size mirrored = length - halfOf(length);
  Tensor sum = concat({bins.re + odd, (bins.re - odd).slice(-1, mirrored, mirrored, -1)}, -1);
  auto [re, im] = transformParts(sum.reshape(shapeWith(sum, -1, {length})), length);
  return re + im;
}

} // namespace kiln::ts
