// `torch.fft`, and the short-time transforms.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/FastFourier.h"

namespace kiln::ts {
namespace {

using Length = std::optional<Size>;
using Norm = std::optional<std::string>;

/// What a transform is divided by, in the order of ATen's numbers.
enum class Divisor : uint8_t { One, RootOfLength, Length };

Tensor divided(const Tensor &x, Divisor divisor, const Size &length) {
  if (divisor == Divisor::One)
    return x;
  Tensor count = tensorOf(length, DType::F64);
  return x * (1 / (divisor == Divisor::Length ? count : sqrt(count))).to(x.dtype());
}

/// Cut, or filled with zeros.
Tensor resized(const Tensor &x, int64_t dim, const Size &length) {
  Size kept = minHere(x.size(dim), length);
  Tensor start = x.slice(dim, 0, kept);
  return kept == length
             ? start
             : insertAlong(full(shapeWith(x, dim, {length}), 0, x.dtype()), dim, start, 0);
}

/// Which side of a transform is real. The other then has only the first half of its last dimension.
enum class RealSide : uint8_t { Neither, Input, Output };

struct Transform {
  RealSide realSide;
  bool isForward;
  Divisor divisor = Divisor::One;

  /// `lengths` are those of the whole signal, along each of `dims`.
  Datum of(const Datum &input, const Ints &dims, const Shape &lengths) const {
    DType dtype = realPart(input).tensor().dtype();
    dtype = isFloat(dtype) ? dtype : defaultDType();
    if (realSide == RealSide::Input && isComplex(input))
      reject("expected a real tensor");
    if (realSide != RealSide::Neither && dims.empty())
      reject("expected at least one dimension to transform");
    for (const Size &length : lengths)
      require(less(0, length), "cannot transform {0} points", {length});

    // Each direction is the other's conjugate. Only the last step of a real output is an inverse.
    bool conjugates = isForward == (realSide == RealSide::Output);
    Complex z = Complex::of(input, widened(dtype));
    if (conjugates)
      z = conjugate(z);
    Size total = product(lengths);
    if (realSide == RealSide::Output) {
      for (auto [dim, length] : llvm::zip(llvm::drop_end(dims), lengths))
        z = restored(inverseTransform(prepared(z, dim, length)), dim);
      const Size &length = lengths.back();
      Tensor x = inverseTransform(prepared(z, dims.back(), floorDiv(length, 2) + 1), length);
      return divided(x.moveDim(-1, dims.back()), divisor, total).to(dtype);
    }
    bool isReal = !isComplex(input);
    for (auto [dim, length] : llvm::reverse(llvm::zip_equal(dims, lengths))) {
      Complex signal = prepared(z, dim, length);
      Size count = realSide == RealSide::Input ? floorDiv(length, 2) + 1 : length;
      z = restored(std::exchange(isReal, false) ? forwardTransform(signal.re, count)
                                                : forwardTransform(signal),
                   dim);
    }
    if (conjugates)
      z = conjugate(z);
    return Complex{divided(z.re, divisor, total), divided(z.im, divisor, total)}.to(dtype);
  }

  /// As `torch.fft.fftn` takes its arguments.
  Datum of(const Datum &input, const std::optional<Shape> &given, const Dims &chosen,
           const Norm &norm) const {
    Tensor x = realPart(input).tensor();
    if (given && (chosen ? given->size() != chosen->size() : std::ssize(*given) > x.rank()))
      reject("expected one length for each dimension to transform");
    Ints dims = chosen ? wrapDims(*chosen, x.rank())
                       : dimRange(given ? x.rank() - std::ssize(*given) : 0, x.rank());
    Shape lengths;
    for (auto [index, dim] : llvm::enumerate(dims)) {
      bool isHalved = realSide == RealSide::Output && index + 1 == dims.size();
      Size natural = isHalved ? 2 * (x.size(dim) - 1) : x.size(dim);
      lengths.push_back(given && (*given)[index] != -1 ? (*given)[index] : natural);
    }
    return Transform{realSide, isForward, divisorFor(norm.value_or("backward"))}.of(input, dims,
                                                                                    lengths);
  }

private:
  static Complex prepared(const Complex &z, int64_t dim, const Size &length) {
    return {resized(z.re, dim, length).moveDim(dim, -1),
            resized(z.im, dim, length).moveDim(dim, -1)};
  }

  static Complex restored(const Complex &z, int64_t dim) {
    return {z.re.moveDim(-1, dim), z.im.moveDim(-1, dim)};
  }

  Divisor divisorFor(const std::string &norm) const {
    if (norm == "ortho")
      return Divisor::RootOfLength;
    if (norm != "forward" && norm != "backward")
      reject("unknown normalisation '" + norm + "'");
    return isForward == (norm == "forward") ? Divisor::Length : Divisor::One;
  }
};

void defineTransforms(OperatorTable &table) {
  using enum RealSide;
  for (const auto &[name, transform] :
       {std::pair<std::string, Transform>{"fft_fft", {Neither, true}},
        {"fft_ifft", {Neither, false}},
        {"fft_rfft", {Input, true}},
        {"fft_irfft", {Output, false}},
        {"fft_hfft", {Output, true}},
        {"fft_ihfft", {Input, false}}}) {
    table.define(name, [transform](Datum input, Length length, int64_t dim, Norm norm) {
      if (length == -1)
        reject("cannot transform -1 points");
      return transform.of(input, length ? std::optional(Shape{*length}) : std::nullopt, Ints{dim},
                          norm);
    });
    table.define(name + "{2,n}",
                 [transform](Datum input, std::optional<Shape> lengths, Dims dims, Norm norm) {
                   return transform.of(input, lengths, dims, norm);
                 });
  }

  auto core = [](RealSide side, bool isForward, const Datum &input, const Ints &dims,
                 int64_t divisor, const Length &last = std::nullopt) {
    if (divisor < 0 || divisor > static_cast<int64_t>(Divisor::Length))
      reject("{0} is not the number of a normalisation", {divisor});
    Shape lengths;
    for (int64_t dim : dims)
      lengths.push_back(realPart(input).tensor().size(dim));
    if (last && !dims.empty())
      lengths.back() = *last;
    return Transform{side, isForward, static_cast<Divisor>(divisor)}.of(input, dims, lengths);
  };
  table.define("_fft_r2c", [=](Tensor input, Ints dims, int64_t divisor, bool oneSided) {
    return core(oneSided ? Input : Neither, true, input, dims, divisor);
  });
  table.define("_fft_c2r", [=](Datum input, Ints dims, int64_t divisor, Size last) {
    return core(Output, false, input, dims, divisor, last);
  });
  table.define("_fft_c2c", [=](Datum input, Ints dims, int64_t divisor, bool isForward) {
    return core(Neither, isForward, input, dims, divisor);
  });
}

void defineFrequencies(OperatorTable &table) {
  auto inCycles = [](const Tensor &bins, const Size &length, const Scalar &spacing,
                     const Options &options) {
    DType dtype = options.dtype.value_or(defaultDType());
    if (!isFloat(dtype))
      reject("frequencies must have a floating-point dtype");
    Tensor step = 1 / (tensorOf(length, DType::F64) * spacing.to(DType::F64));
    return (bins.to(dtype).widen() * step.to(widened(dtype))).to(dtype);
  };
  table.defineDense("fft_fftfreq", [=](Size length, Scalar spacing, Options options) {
    Tensor bins = arange(checkedShape({length})[0]);
    return inCycles(where(lt(2 * bins, tensorOf(length)), bins, bins - tensorOf(length)), length,
                    spacing, options);
  });
  table.defineDense("fft_rfftfreq", [=](Size length, Scalar spacing, Options options) {
    return inCycles(arange(floorDiv(checkedShape({length})[0], 2) + 1), length, spacing, options);
  });
}

/// How the short-time transforms cut a signal into frames.
struct Framing {
  Framing(const Size &length, std::optional<int64_t> givenHop, const Length &givenWidth)
      : length(length), hop(givenHop ? *givenHop : fixed(length, "an n_fft") / 4),
        width(givenWidth.value_or(length)) {
    if (hop <= 0)
      reject("hop_length must be positive, not {0}", {hop});
    require(both(less(0, width), lessOrEqual(width, length)),
            "win_length must be from 1 to n_fft, which is {0}, but is {1}", {length, width});
  }

  /// The window in the middle of a frame. None is a window of ones.
  Tensor centred(const Datum &window, DType dtype) const {
    Tensor given = window.is(Datum::Kind::None)
                       ? full({width}, 1, dtype)
                       : withShape(window.to(dtype), {width}, "the window");
    return width == length
               ? given
               : insertAlong(full({length}, 0, dtype), 0, given, floorDiv(length - width, 2));
  }

  Tensor cut(const Tensor &signal, const Size &count) const {
    require(lessOrEqual((count - 1) * hop + length, signal.size(-1)),
            "the last frame reaches beyond the signal");
    return graph().window(signal, signal.rank() - 1, count, length, hop);
  }

  /// Adds up frames where they overlap. Each is cut into hops, and a hop of the result is the sum
  /// along a diagonal of those.
  Tensor overlapAndAdd(const Tensor &frames) const {
    int64_t hops = fixed(ceilDiv(length, hop), "an n_fft");
    Size count = frames.size(-2), spanned = count + hops - 1;
    Tensor padded = padAlong(resized(frames, -1, hops * hop), -2, hops - 1, hops - 1,
                             full({}, 0, frames.dtype()));
    Tensor pieces =
        padded.reshape(shapeWith(padded.flatten(-2), -1, {padded.size(-2) * hops, hop}));
    pieces = pieces.slice(-2, hops - 1, pieces.size(-2) - hops + 1);
    Tensor diagonals = graph().window(pieces, pieces.rank() - 2, spanned, hops, hops,
                                      std::max<int64_t>(hops - 1, 1));
    return diagonals.sum({-1}, /*keepDims=*/false)
        .flatten(-2)
        .slice(-1, 0, length + hop * (count - 1));
  }

  Size length;
  int64_t hop;
  Size width;
};

/// The dtype of the parts of a signal times its window.
DType windowedDType(const Datum &signal, const Datum &window) {
  Tensor x = realPart(signal).tensor();
  requireFloat(x);
  return window.is(Datum::Kind::None) ? x.dtype()
                                      : promoteTypes(x.dtype(), realPart(window).tensor().dtype());
}

Datum shortTime(const Datum &input, const Size &length, std::optional<int64_t> hop,
                const Length &width, const Datum &window, bool centres, const std::string &padMode,
                bool normalizes, std::optional<bool> oneSided, std::optional<bool> givesComplex,
                std::optional<bool> alignsToWindow) {
  bool isReal = !isComplex(input) && !isComplex(window);
  if (isReal && !givesComplex)
    reject("a real signal needs return_complex");
  if (centres && alignsToWindow)
    reject("align_to_window needs center=False");
  Framing framing(length, hop, width);
  DType dtype = windowedDType(input, window);
  auto framesOf = [&](Tensor x) {
    requireLeastRank(x, 1);
    requireMostRank(x, 2);
    auto pad = [&](const Size &amount) {
      x = call("pad", x.unsqueeze(0), Shape{amount, amount}, padMode, Datum()).squeeze(0);
    };
    if (centres)
      pad(floorDiv(length, 2));
    require(lessOrEqual(length, x.size(-1)), "n_fft is {0}, but the signal has only {1} samples",
            {length, x.size(-1)});
    Size span = alignsToWindow.value_or(false) ? framing.width : length;
    Size count = windowCount(x.size(-1), span, framing.hop, 1);
    if (span != length)
      pad(floorDiv(length - span, 2));
    return framing.cut(x.to(widened(dtype)), count);
  };
  Tensor frames = framesOf(realPart(input).tensor());
  Tensor taper = framing.centred(realPart(window), widened(dtype));
  Datum tapered = frames * taper;
  if (!isReal)
    tapered =
        Complex{frames, framesOf(imaginaryPart(input).tensor())} *
        Complex{taper, isComplex(window) ? framing.centred(imaginaryPart(window), taper.dtype())
                                         : full({}, 0, taper.dtype())};
  Transform transform{oneSided.value_or(isReal) ? RealSide::Input : RealSide::Neither, true,
                      normalizes ? Divisor::RootOfLength : Divisor::One};
  auto [re, im] = Complex::of(transform.of(tapered, {-1}, {length}), dtype);
  Datum spectrum = Complex{re.transpose(), im.transpose()};
  return givesComplex.value_or(true) ? spectrum : pairsOf(spectrum);
}

Datum inverseShortTime(const Datum &input, const Size &length, std::optional<int64_t> hop,
                       const Length &width, const Datum &window, bool centres, bool normalizes,
                       std::optional<bool> given, const Length &wanted, bool givesComplex) {
  auto [re, im] = Complex::of(input, widened(pairsOf(input).dtype()));
  requireLeastRank(re, 2);
  requireMostRank(re, 3);
  require(less(0, re.numel()), "the spectrogram must not be empty");
  Framing framing(length, hop, width);
  require(lessOrEqual(framing.hop, framing.width), "hop_length must not be above win_length");
  Size bins = re.size(-2), half = floorDiv(length, 2);
  bool oneSided = given ? *given : !decide(equal(bins, length));
  require(equal(bins, oneSided ? half + 1 : length), "an n_fft of {0} does not have {1} bins",
          {length, bins});
  if (oneSided && givesComplex)
    reject("a one-sided spectrogram cannot give a complex signal");

  DType dtype = windowedDType(input, window);
  Transform transform{givesComplex ? RealSide::Neither : RealSide::Output, false,
                      normalizes ? Divisor::RootOfLength : Divisor::Length};
  Datum frames = transform.of(Complex{re.transpose(), im.transpose()}, {-1}, {length});
  Tensor taper = framing.centred(window, widened(dtype));
  Size start = centres ? half : 0;
  Size total = length + framing.hop * (re.size(-1) - 1);
  Size count = wanted ? checkedShape({*wanted})[0] : total - 2 * start;
  Size kept = minHere(count, total - start);
  auto joined = [&](const Tensor &x) { return framing.overlapAndAdd(x).slice(-1, start, kept); };
  Tensor envelope = joined((taper * taper).expand({re.size(-1), length}));
  require(less(0, kept), "the signal would have no samples");
  requireAll(~lt(envelope, 1e-11), "the windows leave a sample uncovered");
  auto signalOf = [&](const Datum &part) {
    return resized(joined(part.to(taper.dtype()) * taper) / envelope, -1, count).to(dtype);
  };
  if (!givesComplex)
    return signalOf(frames);
  return Complex{signalOf(realPart(frames)), signalOf(imaginaryPart(frames))};
}

} // namespace

void defineFourier(OperatorTable &table) {
  defineTransforms(table);
  defineFrequencies(table);
  table.define("stft.center", shortTime);
  table.define("stft", [](Datum input, Size length, std::optional<int64_t> hop, Length width,
                          Datum window, bool normalizes, std::optional<bool> oneSided,
                          std::optional<bool> givesComplex, std::optional<bool> alignsToWindow) {
    return shortTime(input, length, hop, width, window, /*centres=*/false, "constant", normalizes,
                     oneSided, givesComplex, alignsToWindow);
  });
  table.define("istft", inverseShortTime);
}

} // namespace kiln::ts
