// Loss functions.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

/// PyTorch's numbers for the ways to reduce a loss.
constexpr int64_t kMean = 1;
constexpr int64_t kSum = 2;

Tensor sumOfAll(const Tensor &x) { return x.sum(reducedDims(x), false); }

/// A mean divides by `total`, or else by the number of losses.
Tensor reduced(const Tensor &losses, int64_t reduction,
               const OptionalTensor &total = std::nullopt) {
  requireFloat(losses);
  if (reduction == kMean)
    return sumOfAll(losses) / total.value_or(tensorOf(losses.numel(), losses.dtype()));
  return reduction == kSum ? sumOfAll(losses) : losses;
}

Tensor weighted(const Tensor &losses, const OptionalTensor &weight) {
  return weight ? losses * weight->to(losses.dtype()) : losses;
}

/// Quadratic up to `delta`, and from there linear with the slope `delta`.
Tensor huber(const Tensor &difference, double delta) {
  Tensor error = abs(difference);
  return where(lt(error, delta), 0.5 * difference * difference, delta * (error - 0.5 * delta));
}

Tensor poisson(const Operand &x, const Operand &target, bool isLogarithm, bool stirling,
               double epsilon, int64_t reduction) {
  Tensor losses = isLogarithm ? exp(x) - target * x : x - target * log(x + epsilon);
  if (stirling)
    losses =
        losses + where(le(target, 1), 0,
                       target * log(target) - target + 0.5 * log(2 * std::numbers::pi * target));
  return reduced(losses, reduction);
}

void defineRegression(OperatorTable &table) {
  table.define("mse_loss", Promotion::Arithmetic, [](Operand x, Operand target, int64_t reduction) {
    return reduced((x - target) * (x - target), reduction);
  });
  table.define("l1_loss", Promotion::Arithmetic, [](Operand x, Operand target, int64_t reduction) {
    return reduced(abs(x - target), reduction);
  });
  table.define("smooth_l1_loss", Promotion::Arithmetic,
               [](Operand x, Operand target, int64_t reduction, double beta) {
                 if (beta < 0)
                   reject("beta must not be negative");
                 return reduced(beta == 0 ? abs(x - target) : huber(x - target, beta) / beta,
                                reduction);
               });
  table.define("huber_loss", Promotion::Arithmetic,
               [](Operand x, Operand target, int64_t reduction, double delta) {
                 if (delta <= 0)
                   reject("delta must be positive");
                 return reduced(huber(x - target, delta), reduction);
               });
  table.define("poisson_nll_loss", Promotion::Float, poisson);
  table.define("kl_div", Promotion::Arithmetic,
               [](Operand x, Operand target, int64_t reduction, bool isLogarithm) {
                 return reduced(isLogarithm ? exp(target) * (target - x)
                                            : call("xlogy.Tensor", Tensor(target), Tensor(target)) -
                                                  target * x,
                                reduction);
               });
}

Tensor binaryCrossEntropy(const Operand &x, const Operand &target, const OptionalTensor &weight,
                          int64_t reduction) {
  constexpr double kLeastLogarithm = -100;
  requireAll(ge(x, 0) & le(x, 1) & ge(target, 0) & le(target, 1),
             "the input and the target must be between 0 and 1");
  Tensor losses = (target - 1) * maximum(map(Function::Log1p, -x), kLeastLogarithm) -
                  target * maximum(log(x), kLeastLogarithm);
  return reduced(weighted(losses, weight), reduction);
}

Tensor binaryCrossEntropyOfLogits(const Operand &x, const Operand &target,
                                  const OptionalTensor &weight,
                                  const OptionalTensor &positiveWeight, int64_t reduction) {
  Tensor logarithm = call("log_sigmoid", Tensor(x));
  if (positiveWeight)
    logarithm = logarithm * ((positiveWeight->to(x.dtype()) - 1) * target + 1);
  return reduced(weighted((1 - target) * x - logarithm, weight), reduction);
}

/// Scores for each class, and the class that each sample has.
struct Classification {
  Classification(const Tensor &input, const OptionalTensor &weight)
      : scores(input.moveDim(input.rank() == 1 ? 0 : 1, -1)) {
    requireFloat(input);
    weights = weight ? withShape(*weight, {classes()}, "the weight").to(input.dtype())
                     : full({classes()}, 1, input.dtype());
  }

  Size classes() const { return scores.size(-1); }
  Tensor labelsOf(const Tensor &target) const {
    if (target.dtype() != DType::I64 && target.dtype() != DType::U8)
      reject("the target must be i64, not " + nameOf(target.dtype()));
    Tensor labels = scores.rank() == 1 && target.rank() == 1
                        ? withShape(target, {1}, "the target").squeeze(0)
                        : target;
    return withShape(labels, shapeWith(scores, -1, {}), "the target").to(DType::I64);
  }
  Tensor scoresOf(const Tensor &labels) const {
    return takeAlong(scores, -1, labels.unsqueeze(-1)).squeeze(-1);
  }

  /// With the classes last.
  Tensor scores;
  Tensor weights;
};

Tensor negativeLogLikelihood(const Classification &task, const Tensor &target, int64_t reduction,
                             const Size &ignored, double smoothing) {
  Tensor labels = task.labelsOf(target);
  Tensor counts = ne(labels, tensorOf(ignored));
  labels = where(counts, labels, 0);
  Tensor weights = task.weights.take(0, labels);
  Tensor losses = -task.scoresOf(labels) * weights;
  if (smoothing > 0)
    losses = (1 - smoothing) * losses - smoothing * (task.scores * task.weights).mean({-1}, false);
  return reduced(where(counts, losses, 0), reduction, sumOfAll(where(counts, weights, 0)));
}

/// A batch that is not reduced has a total weight of 0.
TensorPair lossAndTotalWeight(const Operand &input, const Tensor &target,
                              const OptionalTensor &weight, int64_t reduction,
                              const Size &ignored) {
  Classification task(input, weight);
  Tensor loss = negativeLogLikelihood(task, target, reduction, ignored, 0);
  if (loss.rank() > 0)
    return {loss, full({}, 0, loss.dtype())};
  task.scores = full(task.scores.shape(), -1, loss.dtype());
  return {loss, negativeLogLikelihood(task, target, kSum, ignored, 0)};
}

Tensor crossEntropy(const Operand &input, const Tensor &target, const OptionalTensor &weight,
                    int64_t reduction, const Size &ignored, double smoothing) {
  if (smoothing > 1)
    reject("label_smoothing must be at most 1");
  Classification task(input, weight);
  task.scores = call("log_softmax.int", task.scores, -1, Datum());
  if (!isFloat(target.dtype()))
    return negativeLogLikelihood(task, target, reduction, ignored, smoothing);
  Tensor shares =
      Classification(withShape(target, input.shape(), "the target").to(input.dtype()), {}).scores;
  if (smoothing > 0)
    shares = shares * (1 - smoothing) + smoothing / tensorOf(task.classes(), input.dtype());
  return reduced(-(task.scores * shares * task.weights).sum({-1}, false), reduction);
}

/// `[batch, 2 * longest + 1]`: each target, with blanks before, between and after its labels.
Tensor interleaveBlanks(const Tensor &targets, const Tensor &lengths, const Tensor &blank) {
  Size longest = greatestOf(lengths);
  Tensor starts = scan(Combiner::Sum, lengths, 0) - lengths;
  if (targets.rank() == 2) {
    require(lessOrEqual(longest, targets.size(1)), "a target's length exceeds {0}",
            {targets.size(1)});
    starts = arange(lengths.size(0)) * tensorOf(targets.size(1));
  }
  Tensor places = arange(2 * longest + 1);
  Tensor isLabel = eq(places % 2, 1) & lt(places / 2, lengths.unsqueeze(1));
  return padAlong(targets.flatten().to(DType::I64), 0, 1, 0, blank)
      .take(0, where(isLabel, starts.unsqueeze(1) + places / 2 + 1, 0));
}

/// Connectionist temporal classification, by the forward recursion in logarithms.
Tensor temporalLoss(const Operand &input, const Tensor &targets, const Datum &inputLengths,
                    const Datum &targetLengths, const Size &blank, int64_t reduction,
                    bool zeroesInfinity) {
  Tensor scores = input.rank() == 2 ? input.unsqueeze(1) : Tensor(input);
  requireRank(scores, 3, "the input");
  requireIndexDType(targets);
  auto perSample = [&](const Datum &given) {
    Tensor x = call("as_tensor", given, codeOf(DType::I64), Datum()).flatten();
    requireAll(ge(x, 0), "a length is negative");
    return withShape(x, {scores.size(1)}, "a list of lengths");
  };
  Tensor durations = perSample(inputLengths);
  Tensor lengths = perSample(targetLengths);
  requireAll(le(durations, tensorOf(scores.size(0))), "an input's length exceeds its steps");
  Tensor labels = interleaveBlanks(targets, lengths, tensorOf(blank));
  Tensor never = lowest(scores.dtype());
  auto shifted = [](const Tensor &x, int by, const Tensor &fill) {
    return padAlong(x, 1, by, 0, fill).slice(1, 0, x.size(1));
  };
  auto either = [](const Tensor &a, const Tensor &b) { return call("logaddexp", a, b); };
  Tensor maySkip = ne(labels, shifted(labels, 2, tensorOf(blank)));
  auto step = [&](const Size &time, const Tensors &paths) -> Tensors {
    Tensor arriving = either(either(paths[0], shifted(paths[0], 1, never)),
                             where(maySkip, shifted(paths[0], 2, never), never));
    return {where(lt(tensorOf(time), durations).unsqueeze(1),
                  arriving + takeAlong(scores.at(0, time), 1, labels), paths[0])};
  };
  Tensor paths =
      iterate(scores.size(0), {where(eq(iota(labels.shape(), 1), 0), 0, never)}, step)[0];
  Tensor ends = either(paths, shifted(paths, 1, never));
  Tensor losses = -takeAlong(ends, 1, (2 * lengths).unsqueeze(1)).squeeze(1);
  if (zeroesInfinity)
    losses = where(eq(losses, INFINITY), 0, losses);
  if (reduction == kMean)
    losses = losses / maximum(lengths, 1).to(losses.dtype());
  return reduced(input.rank() == 2 ? losses.squeeze(0) : losses, reduction);
}

void defineClassification(OperatorTable &table) {
  table.define("ctc_loss.{Tensor,IntList}", Promotion::Arithmetic, temporalLoss);
  table.define("binary_cross_entropy", Promotion::Arithmetic, binaryCrossEntropy);
  table.define("binary_cross_entropy_with_logits", Promotion::Arithmetic,
               binaryCrossEntropyOfLogits);
  table.define("nll_loss{,2d}_forward", Promotion::Arithmetic, lossAndTotalWeight);
  table.define(
      "nll_loss{,2d,_nd}", Promotion::Arithmetic,
      [](Operand input, Tensor target, OptionalTensor weight, int64_t reduction, Size ignored) {
        return negativeLogLikelihood({input, weight}, target, reduction, ignored, 0);
      });
  table.define("cross_entropy_loss", Promotion::Arithmetic, crossEntropy);
}

Tensor cosineEmbedding(const Operand &a, const Operand &b, const Tensor &target, double margin,
                       int64_t reduction) {
  constexpr double kEpsilon = 1e-12;
  requireRank(a, target.rank() + 1, "the first input");
  requireRank(b, target.rank() + 1, "the second input");
  auto dot = [](const Tensor &x, const Tensor &y) { return (x * y).sum({-1}, false); };
  Tensor cosine = dot(a, b) / sqrt((dot(a, a) + kEpsilon) * (dot(b, b) + kEpsilon));
  Tensor sign = target.to(a.dtype());
  return reduced(
      where(eq(sign, 1), 1 - cosine, where(eq(sign, -1), maximum(cosine - margin, 0), 0)),
      reduction);
}

Tensor tripletMargin(const Operand &anchor, const Operand &positive, const Operand &negative,
                     double margin, double p, double epsilon, bool swaps, int64_t reduction) {
  auto distance = [&](const Tensor &a, const Tensor &b) {
    return call("pairwise_distance", a, b, p, epsilon, false);
  };
  Tensor far = distance(anchor, negative);
  if (swaps)
    far = minimum(far, distance(positive, negative));
  return reduced(maximum(margin + distance(anchor, positive) - far, 0), reduction);
}

Tensor multiMargin(const Operand &input, const Tensor &target, int64_t power, double margin,
                   const OptionalTensor &weight, int64_t reduction) {
  if ((power != 1 && power != 2) || input.rank() > 2)
    reject("expected a p of 1 or 2, and at most 2 dimensions");
  Classification task(atLeastVector(input), weight);
  Tensor labels = task.labelsOf(target);
  Tensor excess = margin - task.scoresOf(labels).unsqueeze(-1) + task.scores;
  Tensor counts = gt(excess, 0) & ne(arange(task.classes()), labels.unsqueeze(-1));
  Tensor losses = where(counts, power == 1 ? excess : excess * excess, 0).mean({-1}, false);
  losses = losses * task.weights.take(0, labels);
  return reduced(losses.reshape(target.rank() == 0 ? Shape() : target.shape()), reduction);
}

/// Each row of `target` lists classes, up to its first negative entry.
Tensor multiLabelMargin(const Operand &input, const Tensor &target, int64_t reduction) {
  if (input.rank() > 2 || target.dtype() != DType::I64)
    reject("expected at most 2 dimensions, and an i64 target");
  Tensor x = atLeastVector(input);
  Tensor labels = withShape(atLeastVector(target), x.shape(), "the target");
  Tensor isListed = scan(Combiner::Min, ge(labels, 0), -1);
  labels = where(isListed, labels, 0);
  Tensor isTarget = putAlong(full(x.shape(), 0, DType::Bool), -1, labels, isListed, Combiner::Max);
  Tensor excess = 1 - takeAlong(x, -1, labels).unsqueeze(-1) + x.unsqueeze(-2);
  Tensor counts = gt(excess, 0) & isListed.unsqueeze(-1) & ~isTarget.unsqueeze(-2);
  return reduced(where(counts, excess, 0).sum({-1}, false).mean({-1}, false), reduction);
}

void defineMargins(OperatorTable &table) {
  table.define("soft_margin_loss", Promotion::Filling,
               [](Operand x, Operand target, int64_t reduction) {
                 return reduced(map(Function::Log1p, exp(-x.widen() * target.widen())), reduction)
                     .to(x.dtype());
               });
  table.define("hinge_embedding_loss", Promotion::Arithmetic,
               [](Operand x, Tensor target, double margin, int64_t reduction) {
                 Tensor sign = target.to(x.dtype());
                 return reduced(where(ne(sign, 1), maximum(margin - x, 0), 0) +
                                    where(ne(sign, -1), x, 0),
                                reduction);
               });
  table.define("margin_ranking_loss", Promotion::Float,
               [](Operand a, Operand b, Operand target, double margin, int64_t reduction) {
                 return reduced(maximum(-target * (a - b) + margin, 0), reduction);
               });
  table.define("cosine_embedding_loss", Promotion::Float, cosineEmbedding);
  table.define("triplet_margin_loss", Promotion::Float, tripletMargin);
  table.define("multi_margin_loss", Promotion::Arithmetic, multiMargin);
  table.define("multilabel_margin_loss", Promotion::Arithmetic, multiLabelMargin);
}

} // namespace

void defineLosses(OperatorTable &table) {
  defineRegression(table);
  defineClassification(table);
  defineMargins(table);
}

} // namespace kiln::ts
