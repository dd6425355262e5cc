// Random operators. They have PyTorch's distributions, but not its numbers.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"
#include "dialects/ts/operators/RandomStream.h"

#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace kiln::ts {
namespace {

using Format = std::optional<MemoryFormat>;

/// From the arguments that a definition has left over: a generator, perhaps, and the draw.
Draw drawOf(const Rest &rest) {
  if (rest.size() < 2)
    unsupported("a random operator inside the definition of another");
  if (rest.size() > 2 && !as<Datum>(rest.front()).is(Datum::Kind::None))
    unsupported("a torch.Generator; seed the compiled model instead");
  return {as<Tensor>(rest[rest.size() - 2]), as<Size>(rest.back())};
}

/// The dtype in which random floats of `dtype` are computed.
DType realOf(DType dtype) {
  if (!isFloat(dtype))
    reject("expected a floating dtype, not " + nameOf(dtype));
  return widened(dtype);
}

void requireThat(const Scalar &condition, const llvm::Twine &message) {
  require(condition.toBool(), message);
}

void requirePositive(const Scalar &value, llvm::StringRef name) {
  requireThat(python::gt(value, Scalar()), name + " must be above 0");
}

Tensor uniform(const Rest &rest, const Shape &shape, DType dtype, const Scalar &from,
               const Scalar &to) {
  requireThat(python::le(from, to), "the lower bound must not be above the upper one");
  DType real = realOf(dtype);
  Tensor unit = RandomStream(drawOf(rest), checkedShape(shape)).uniform(dtype);
  if (from.constant() == 0 && to.constant() == 1)
    return unit.to(dtype);
  Tensor result = (unit * python::subtract(to, from).toChecked(real) + from.to(real)).to(dtype);
  // Rounding may reach the upper bound.
  return where(lt(result, to.toChecked(dtype)), result, from.toChecked(dtype));
}

Tensor normal(const Rest &rest, const Shape &shape, DType dtype, const Datum &mean,
              const Datum &deviation) {
  DType real = realOf(dtype);
  auto valueOf = [&](const Datum &x) {
    return x.isNumber() ? x.scalar().to(real) : x.tensor().to(real);
  };
  llvm::StringRef message = "the standard deviation must not be negative";
  if (deviation.isNumber())
    requireThat(python::ge(deviation.scalar(), Scalar()), message);
  else
    requireAll(ge(valueOf(deviation), 0), message);
  Tensor unit = RandomStream(drawOf(rest), checkedShape(shape)).normal(real);
  return (unit * valueOf(deviation) + valueOf(mean)).to(dtype);
}

/// The upper half of an unsigned product of 128 bits.
Tensor multiplyHigh(const Tensor &a, const Tensor &b) {
  auto low = [](const Tensor &x) { return x & UINT32_MAX; };
  auto high = [](const Tensor &x) { return shiftDown(x, 32); };
  Tensor middle = high(a) * low(b) + high(low(a) * low(b));
  return high(a) * high(b) + high(middle) + high(low(a) * high(b) + low(middle));
}

/// From `least` up to `end`, or else to the last of the integers that `dtype` has without gaps.
Tensor integers(const Rest &rest, const Shape &shape, DType dtype, const Size &least,
                const std::optional<Size> &end) {
  int width = 8 * static_cast<int>(byteWidth(dtype));
  int64_t top = isFloat(dtype)         ? int64_t{1} << digitsOf(dtype)
                : dtype == DType::Bool ? 1
                : dtype == DType::U8   ? UINT8_MAX
                                       : llvm::maxIntN(width);
  int64_t bottom = isFloat(dtype) ? -top : top == 1 || dtype == DType::U8 ? 0 : -top - 1;
  // A comparison of sizes subtracts them, which could overflow here.
  auto isBelow = [](const Size &a, const Size &b) {
    return a.isConstant() && b.isConstant() ? Size(a.constantTerm() < b.constantTerm())
                                            : less(a, b);
  };
  if (end)
    require(isBelow(least, *end), "the lower bound {0} must be below the upper one, {1}",
            {least, *end});
  if (dtype != DType::I64) {
    Size fits = both(isBelow(bottom - 1, least), isBelow(end.value_or(least + 1), top + 2));
    if (isFloat(dtype) && fits == 0)
      unsupported("random integers that " + nameOf(dtype) + " cannot hold exactly");
    require(fits, "the bounds are outside the integers that " + nameOf(dtype) + " holds");
  }
  Tensor bits = RandomStream(drawOf(rest), checkedShape(shape)).bits();
  Tensor count = (end ? tensorOf(*end) : tensorOf(top) + 1) - tensorOf(least);
  // A count of 2^64 has wrapped round.
  return (where(eq(count, 0), bits, multiplyHigh(bits, count)) + tensorOf(least)).to(dtype);
}

Tensor bernoulli(const Rest &rest, const Tensor &self, const Datum &chance) {
  llvm::StringRef message = "a probability must be from 0 to 1";
  Tensor p = chance.isNumber() ? chance.scalar().to(DType::F32) : chance.tensor().widen();
  requireFloat(p);
  if (chance.isNumber())
    require(both(python::ge(chance.scalar(), Scalar()).toBool(),
                 python::le(chance.scalar(), Scalar::real(1)).toBool()),
            message);
  else
    requireAll(ge(p, 0) & le(p, 1), message);
  Tensor unit = RandomStream(drawOf(rest), self.shape()).open(p.dtype());
  return lt(unit, p.expand(self.shape())).to(self.dtype());
}

Tensor multinomial(const Tensor &self, const Size &count, bool replaces, const Rest &rest) {
  requireFloat(self);
  requireLeastRank(self, 1);
  requireMostRank(self, 2);
  require(less(0, count), "cannot draw {0} samples", {count});
  Size categories = self.size(-1);
  require(replaces ? less(0, categories) : lessOrEqual(count, categories),
          "cannot draw {0} samples from {1} categories", {count, categories});
  Tensor weights = self.widen();
  Tensor least = where(isFinite(weights), weights, -1).reduce(Combiner::Min, {self.dim(-1)});
  requireAll(ge(least, 0) & gt(weights.reduce(Combiner::Max, {self.dim(-1)}), 0),
             "the probabilities must be finite, not negative, and not all 0");
  if (!replaces && count != 1) {
    // Each category waits for a time whose rate is its weight, and the first to finish are drawn.
    Tensor times = RandomStream(drawOf(rest), self.shape()).exponential(weights.dtype());
    return call<Datum>("topk", log(weights) - log(times), count, -1, true, true)
        .parts()[1]
        .tensor();
  }
  Tensor totals = scan(Combiner::Sum, self.to(DType::F64), -1);
  Tensor unit = RandomStream(drawOf(rest), shapeWith(self, -1, {count})).uniform(DType::F64);
  Tensor found = call("searchsorted.Tensor", totals, unit * totals.slice(-1, categories - 1, 1),
                      /*narrow=*/false, /*right=*/true, Datum(), Datum());
  return minimum(found, tensorOf(categories - 1));
}

/// For each element, the last of its candidates that is accepted. `propose` gives candidates, and
/// whether each is.
Tensor rejectionSample(const Draw &draw, const Tensor &fallback, int64_t attempts,
                       llvm::function_ref<TensorPair(RandomStream &)> propose) {
  return iterate(attempts, {fallback}, [&](const Size &attempt, const Tensors &chosen) {
    RandomStream stream(draw, fallback.shape(), attempt + 1);
    auto [candidate, isAccepted] = propose(stream);
    return Tensors{where(isAccepted, candidate, chosen[0])};
  })[0];
}

/// Inversion for small rates, and Hörmann's transformed rejection for the others.
Tensor poisson(const Tensor &self, const Rest &rest) {
  // Either leaves out a chance below 1e-9.
  constexpr int64_t kSmall = 10, kTerms = 36, kAttempts = 16;
  requireFloat(self);
  Tensor rate = self.to(DType::F64);
  requireAll(ge(rate, 0), "a rate must not be negative");
  Draw draw = drawOf(rest);
  Tensor few = full(self.shape(), 0, DType::F64), term = exp(-rate);
  Tensor left = RandomStream(draw, self.shape()).uniform(DType::F64);
  for (int64_t count = 1; count <= kTerms; ++count) {
    left = left - term;
    few = few + ge(left, 0).to(DType::F64);
    term = term * rate * (1.0 / static_cast<double>(count));
  }
  Tensor many = rejectionSample(draw, floor(rate), kAttempts, [&](RandomStream &stream) {
    Tensor b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
    Tensor u = stream.open(DType::F64) - 0.5, edge = 0.5 - abs(u);
    Tensor k = floor((2 * a / edge + b) * u + rate + 0.43);
    Tensor height = stream.open(DType::F64) * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge / edge + b);
    return TensorPair(k, ge(k, 0) &
                             le(log(height), k * log(rate) - rate - map(Function::Lgamma, k + 1)));
  });
  return where(lt(rate, kSmall), few, many).to(self.dtype());
}

/// Marsaglia and Tsang's method. As a logarithm, since a small shape gives numbers that underflow.
Tensor logOfGamma(const Tensor &self, const Rest &rest) {
  // They leave out a chance below 1e-10.
  constexpr int64_t kAttempts = 8;
  requireFloat(self);
  Tensor shape = self.to(DType::F64), isSmall = lt(shape, 1);
  Tensor d = where(isSmall, shape + 1, shape) - 1.0 / 3;
  Draw draw = drawOf(rest);
  Tensor ones = full(self.shape(), 1, DType::F64);
  Tensor factor = rejectionSample(draw, ones, kAttempts, [&](RandomStream &stream) {
    Tensor x = stream.normal(DType::F64), root = 1 + x / sqrt(9 * d), cube = root * root * root;
    return TensorPair(cube,
                      lt(log(stream.open(DType::F64)), x * x / 2 + d * (1 - cube + log(cube))));
  });
  Tensor boost = log(RandomStream(draw, self.shape()).open(DType::F64)) / shape;
  return log(d * factor) + where(isSmall, boost, 0);
}

/// Rounded to `dtype`, and no less than its least normal number.
Tensor positive(const Tensor &x, DType dtype) {
  return maximum(x, dtype == DType::F64   ? 0x1p-1022
                    : dtype == DType::F16 ? 0x1p-14
                                          : 0x1p-126)
      .to(dtype);
}

/// The forms with a `generator` take it after `position` arguments.
void defineWithGenerator(OperatorTable &table, llvm::StringRef name, llvm::StringRef plain,
                         size_t position) {
  table.defineDense(name, [plain = plain.str(), position](Rest arguments) {
    if (arguments.size() <= position || !as<Datum>(arguments[position]).is(Datum::Kind::None))
      unsupported("a torch.Generator; seed the compiled model instead");
    arguments.erase(std::next(arguments.begin(), static_cast<ptrdiff_t>(position)));
    return callOperator(plain, arguments);
  });
}

void defineRandomFactories(OperatorTable &table) {
  const Scalar zero = Scalar::real(0), one = Scalar::real(1);
  table.defineDense("rand", [=](Shape shape, Options options, Rest rest) {
    return uniform(rest, shape, options.dtype.value_or(defaultDType()), zero, one);
  });
  table.defineDense("rand_like", [=](Tensor self, Options options, Format, Rest rest) {
    return uniform(rest, self.shape(), options.dtype.value_or(self.dtype()), zero, one);
  });
  table.defineDense("randn", [=](Shape shape, Options options, Rest rest) {
    return normal(rest, shape, options.dtype.value_or(defaultDType()), zero, one);
  });
  table.defineDense("randn_like", [=](Tensor self, Options options, Format, Rest rest) {
    return normal(rest, self.shape(), options.dtype.value_or(self.dtype()), zero, one);
  });
  table.defineDense("randint", [](Size end, Shape shape, Options options, Rest rest) {
    return integers(rest, shape, options.dtype.value_or(DType::I64), 0, end);
  });
  table.defineDense("randint.low", [](Size low, Size end, Shape shape, Options options, Rest rest) {
    return integers(rest, shape, options.dtype.value_or(DType::I64), low, end);
  });
  table.defineDense(
      "randint_like{,.Tensor}", [](Tensor self, Datum end, Options options, Format, Rest rest) {
        Scalar bound = end.isNumber() ? end.scalar() : Scalar::item(end.tensor());
        return integers(rest, self.shape(), options.dtype.value_or(self.dtype()), 0, bound.toInt());
      });
  table.defineDense("randint_like.low_dtype", [](Tensor self, Size low, Size end, Options options,
                                                 Format, Rest rest) {
    return integers(rest, self.shape(), options.dtype.value_or(self.dtype()), low, end);
  });
  table.defineDense("randperm", [](Size count, Options options, Rest rest) {
    return argsort(RandomStream(drawOf(rest), checkedShape({count})).bits(), 0)
        .to(options.dtype.value_or(DType::I64));
  });
  for (std::string name : {"rand", "randn", "rand_like", "randn_like", "randperm"})
    defineWithGenerator(table, name + ".generator", name, 1);
  defineWithGenerator(table, "randint.generator", "randint", 2);
  defineWithGenerator(table, "randint.low_generator", "randint.low", 3);
  defineWithGenerator(table, "randint_like.{,Tensor_}generator", "randint_like", 2);
  defineWithGenerator(table, "randint_like.low_generator_dtype", "randint_like.low_dtype", 3);
}

/// These take only the shape and the dtype of their tensor.
void defineRandomFills(OperatorTable &table) {
  table.defineDense("uniform", [](Tensor self, Scalar from, Scalar to, Rest rest) {
    return uniform(rest, self.shape(), self.dtype(), from, to);
  });
  table.defineDense("normal{,_functional}", [](Tensor self, Scalar mean, Scalar scale, Rest rest) {
    return normal(rest, self.shape(), self.dtype(), mean, scale);
  });
  table.defineDense("log_normal", [](Tensor self, Scalar mean, Scalar scale, Rest rest) {
    requirePositive(scale, "the standard deviation");
    return exp(normal(rest, self.shape(), realOf(self.dtype()), mean, scale)).to(self.dtype());
  });
  table.defineDense("exponential", [](Tensor self, Scalar rate, Rest rest) {
    requirePositive(rate, "the rate");
    DType real = realOf(self.dtype());
    Tensor times = RandomStream(drawOf(rest), self.shape()).exponential(real) / rate.to(real);
    // Gumbel noise takes its logarithm, so it must not round to 0.
    return (self.dtype() == DType::F16 ? maximum(times, 0x1p-24) : times).to(self.dtype());
  });
  table.defineDense("cauchy", [](Tensor self, Scalar median, Scalar scale, Rest rest) {
    requirePositive(scale, "the scale");
    DType real = realOf(self.dtype());
    Tensor angle = RandomStream(drawOf(rest), self.shape()).open(real) * std::numbers::pi;
    return (median.to(real) + scale.to(real) / map(Function::Tan, angle)).to(self.dtype());
  });
  table.defineDense("geometric", [](Tensor self, Scalar chance, Rest rest) {
    require(
        both(python::gt(chance, Scalar()).toBool(), python::lt(chance, Scalar::real(1)).toBool()),
        "the probability must be between 0 and 1");
    Tensor times = RandomStream(drawOf(rest), self.shape()).exponential(DType::F64);
    return map(Function::Ceil, times / -map(Function::Log1p, -chance.to(DType::F64)))
        .to(self.dtype());
  });
  table.defineDense("random", [](Tensor self, Rest rest) {
    return integers(rest, self.shape(), self.dtype(), 0, std::nullopt);
  });
  table.defineDense("random.to", [](Tensor self, Size end, Rest rest) {
    return integers(rest, self.shape(), self.dtype(), 0, end);
  });
  table.defineDense("random.from", [](Tensor self, Size from, std::optional<Size> end, Rest rest) {
    return integers(rest, self.shape(), self.dtype(), from, end);
  });
  table.defineDense("bernoulli.{p,float,Tensor}",
                    [](Tensor self, Datum p, Rest rest) { return bernoulli(rest, self, p); });
}

} // namespace

bool isRandom(llvm::StringRef name) {
  constexpr llvm::StringLiteral kNames =
      "bernoulli cauchy exponential geometric log_normal multinomial normal normal_functional "
      "poisson rand rand_like randint randint_like randn randn_like random randperm "
      "_sample_dirichlet _standard_gamma uniform";
  llvm::StringRef base = name.split('.').first.rtrim('_');
  return base.consume_front("aten::") && llvm::is_contained(llvm::split(kNames, ' '), base) &&
         OperatorTable::get().lookup(name);
}

void defineRandom(OperatorTable &table) {
  defineRandomFactories(table);
  defineRandomFills(table);
  table.defineDense("bernoulli", [](Tensor p, Rest rest) { return bernoulli(rest, p, p); });
  table.defineDense("normal.Tensor_float", [](Tensor mean, Scalar scale, Rest rest) {
    return normal(rest, mean.shape(), mean.dtype(), mean, scale);
  });
  table.defineDense("normal.float_Tensor", [](Scalar mean, Tensor scale, Rest rest) {
    return normal(rest, scale.shape(), scale.dtype(), mean, scale);
  });
  table.defineDense("normal.Tensor_Tensor", [](Tensor mean, Tensor scale, Rest rest) {
    return normal(rest, broadcastShapes(mean.shape(), scale.shape()), mean.dtype(), mean, scale);
  });
  table.defineDense("normal.float_float", [](Scalar mean, Scalar scale, Shape shape,
                                             Datum generator, Options options, Rest rest) {
    rest.insert(rest.begin(), generator);
    return normal(rest, shape, options.dtype.value_or(defaultDType()), mean, scale);
  });
  table.defineDense("multinomial", multinomial);
  table.defineDense("poisson", poisson);
  table.defineDense("_standard_gamma", [](Tensor self, Rest rest) {
    return positive(exp(logOfGamma(self, rest)), self.dtype());
  });
  table.defineDense("_sample_dirichlet", [](Tensor self, Rest rest) {
    double most = 1 - std::ldexp(1, -digitsOf(self.dtype()));
    return positive(minimum(softmax(logOfGamma(self, rest), -1), most), self.dtype());
  });
}

} // namespace kiln::ts
