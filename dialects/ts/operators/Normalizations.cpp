// Batch, instance, layer, group and RMS normalisation.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

using Parameter = OptionalTensor;

/// Normalises over the dimensions from `first` on.
Tensor normalize(const Tensor &x, int64_t first, double epsilon, bool centered) {
  requireFloat(x);
  return Tensor(graph().normalize(x.widen().flatten(first), epsilon, centered)).reshape(x.shape());
}

/// Scales and shifts `x`. The parameters have shape `given`, and broadcast as `aligned`.
Tensor affine(Tensor x, const Parameter &weight, const Parameter &bias, const Shape &given,
              const Shape &aligned) {
  if (weight)
    x = x * withShape(*weight, given, "the weight").to(x.dtype()).reshape(aligned);
  return bias ? x + withShape(*bias, given, "the bias").to(x.dtype()).reshape(aligned) : x;
}

/// `[C, 1, ...]`, which broadcasts along the channels of `x`.
Shape channelShape(const Tensor &x) {
  requireLeastRank(x, 2);
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.size(1);
  return shape;
}

Tensor normalizeTrailing(const Tensor &input, const Shape &trailing, const Parameter &weight,
                         const Parameter &bias, double epsilon, bool centered) {
  int64_t first = input.rank() - std::ssize(trailing);
  if (trailing.empty() || first < 0)
    reject("cannot normalise " + toString(input.shape()) + " over " + toString(trailing));
  Shape shape = input.shape();
  llvm::copy(trailing, shape.begin() + first);
  Tensor x = normalize(withShape(input, shape, "the input"), first, epsilon, centered);
  return affine(x, weight, bias, trailing, trailing).to(input.dtype());
}

Tensor batchNorm(const Tensor &input, const Parameter &weight, const Parameter &bias,
                 const Parameter &runningMean, const Parameter &runningVariance, bool training,
                 Ignored /*momentum*/, const Scalar &epsilon, Ignored /*cudnn*/) {
  requireFloat(input);
  if (input.rank() == 1 && decide(equal(input.size(0), 0)))
    return input;
  // Type inference takes the statistics out of a call that updates them.
  if (training && (runningMean || runningVariance))
    refuseTraining("batch norm");
  Shape aligned = channelShape(input);
  Tensor x = input.widen();
  auto perChannel = [&](const Tensor &vector) {
    return withShape(vector, {input.size(1)}, "a parameter").to(x.dtype());
  };
  if (training) {
    Tensor normal = normalize(x.transpose(0, 1), 1, as<double>(epsilon), true).transpose(0, 1);
    return affine(normal, weight, bias, {input.size(1)}, aligned).to(input.dtype());
  }
  if (!runningMean || !runningVariance)
    reject("evaluation needs a running mean and variance");
  Tensor scale = 1 / sqrt(perChannel(*runningVariance) + epsilon.to(x.dtype()));
  if (weight)
    scale = scale * perChannel(*weight);
  Tensor shift = perChannel(*runningMean) * scale;
  shift = bias ? perChannel(*bias) - shift : -shift;
  return (x * scale.reshape(aligned) + shift.reshape(aligned)).to(input.dtype());
}

Tensor groupNorm(const Tensor &input, const Size &groups, const Parameter &weight,
                 const Parameter &bias, double epsilon, Ignored /*cudnn*/) {
  Shape aligned = channelShape(input);
  require(both(less(0, groups), equal(mod(input.size(1), groups), 0)),
          "{0} channels cannot form {1} groups", {input.size(1), groups});
  Size members = floorDiv(input.size(1), groups) * product(llvm::ArrayRef(input.shape()).slice(2));
  Tensor x = normalize(input.reshape({input.size(0), groups, members}), 2, epsilon, true);
  return affine(x.reshape(input.shape()), weight, bias, {input.size(1)}, aligned).to(input.dtype());
}

Tensor instanceNorm(const Tensor &input, const Parameter &weight, const Parameter &bias,
                    const Parameter &runningMean, const Parameter &runningVariance,
                    bool usesOwnStatistics, Ignored /*momentum*/, const Scalar &epsilon, Ignored) {
  if (!usesOwnStatistics)
    return batchNorm(input, weight, bias, runningMean, runningVariance, false, {}, epsilon, {});
  if (runningMean || runningVariance)
    refuseTraining("instance norm");
  return groupNorm(input, max(input.size(1), 1), weight, bias, as<double>(epsilon), {});
}

/// A result, with the mean and the inverse deviation of the `rows` that it normalised.
std::tuple<Tensor, Tensor, Tensor> withStatistics(const Tensor &result, const Tensor &rows,
                                                  double epsilon, const Shape &shape) {
  Tensor x = rows.widen();
  Tensor count = tensorOf(max(x.size(-1), 1), x.dtype());
  Tensor mean = x.sum({-1}) / count;
  Tensor inverse = 1 / sqrt(((x - mean) * (x - mean)).mean({-1}) + epsilon);
  return {result, mean.reshape(shape).to(rows.dtype()), inverse.reshape(shape).to(rows.dtype())};
}

std::tuple<Tensor, Tensor, Tensor> nativeBatchNorm(const Tensor &input, const Parameter &weight,
                                                   const Parameter &bias, const Parameter &mean,
                                                   const Parameter &variance, bool training,
                                                   Ignored /*momentum*/, const Scalar &epsilon) {
  Tensor result = batchNorm(input, weight, bias, mean, variance, training, {}, epsilon, {});
  if (training)
    return withStatistics(result, input.transpose(0, 1).flatten(1), as<double>(epsilon),
                          {input.size(1)});
  return {result, full({0}, 0, mean->dtype()), full({0}, 0, mean->dtype())};
}

void defineNativeForms(OperatorTable &table) {
  table.defineDense("native_layer_norm", [](Tensor input, Shape trailing, Parameter weight,
                                            Parameter bias, double epsilon) {
    Tensor result = normalizeTrailing(input, trailing, weight, bias, epsilon, true);
    Shape shape = input.shape();
    std::fill(shape.end() - trailing.size(), shape.end(), 1);
    return withStatistics(result, input.flatten(-std::ssize(trailing)), epsilon, shape);
  });
  table.defineDense("native_group_norm", [](Tensor input, Parameter weight, Parameter bias,
                                            Size batch, Size channels, Size pixels, Size groups,
                                            double epsilon) {
    Tensor result = groupNorm(input, groups, weight, bias, epsilon, {});
    Tensor rows = call("reshape", input, Shape{batch, groups, floorDiv(channels, groups) * pixels});
    return withStatistics(result, rows, epsilon, {batch, groups});
  });
  table.defineDense("native_batch_norm _native_batch_norm_legit", nativeBatchNorm);
  table.defineDense(
      "_native_batch_norm_legit.no_stats",
      [](Tensor input, Parameter weight, Parameter bias, bool training, Ignored, Scalar epsilon) {
        return nativeBatchNorm(input, weight, bias, {}, {}, training, {}, epsilon);
      });
  table.defineDense("_native_batch_norm_legit_no_training",
                    [](Tensor input, Parameter weight, Parameter bias, Tensor mean, Tensor variance,
                       Ignored, Scalar epsilon) {
                      return nativeBatchNorm(input, weight, bias, mean, variance, false, {},
                                             epsilon);
                    });
}

/// The running mean and variance after a step of training. With `isInstance`, each sample has
/// statistics of its own, which are averaged.
std::pair<Parameter, Parameter> runningStatistics(const Tensor &input, const Parameter &mean,
                                                  const Parameter &variance, const Scalar &momentum,
                                                  bool isInstance) {
  // Batch norm takes a vector only if that is empty.
  if (input.rank() < 2)
    return {mean, variance};
  Tensor x = input.widen().transpose(0, 1);
  x = x.reshape({x.size(0), isInstance ? x.size(1) : 1,
                 product(llvm::ArrayRef(x.shape()).drop_front(isInstance ? 2 : 1))});
  Tensor centre = x.mean({2});
  Tensor spread = ((x - centre) * (x - centre)).sum({2}) / tensorOf(x.size(2) - 1, x.dtype());
  Tensor share = momentum.to(x.dtype());
  auto blend = [&](const Parameter &running, const Tensor &seen) -> Parameter {
    if (!running)
      return std::nullopt;
    Tensor old = withShape(*running, {x.size(0)}, "a running statistic").to(x.dtype());
    Tensor blended = share * seen.mean({1, 2}, false) + (1 - share) * old;
    return where(eq(tensorOf(x.numel()), 0), old, blended).to(running->dtype());
  };
  return {blend(mean, centre), blend(variance, spread)};
}

/// The forms that training graphs use. What they reserve for a GPU's library is empty.
void defineTrainingForms(OperatorTable &table) {
  auto reserve = [] { return std::tuple(full({0}, 0, DType::U8)); };
  auto functional = [](const Tensor &input, const Parameter &weight, const Parameter &bias,
                       const Tensor &mean, const Tensor &variance, bool training,
                       const Scalar &momentum, const Scalar &epsilon) {
    Parameter none;
    return std::pair(nativeBatchNorm(input, weight, bias, training ? none : mean,
                                     training ? none : variance, training, {}, epsilon),
                     training ? runningStatistics(input, mean, variance, momentum, false)
                              : std::pair<Parameter, Parameter>(mean, variance));
  };
  table.defineDense("kiln::running_statistics", runningStatistics);
  table.defineDense("_native_batch_norm_legit_functional",
                    [=](Tensor input, Parameter weight, Parameter bias, Tensor mean,
                        Tensor variance, bool training, Scalar momentum, Scalar epsilon) {
                      auto [results, running] = functional(input, weight, bias, mean, variance,
                                                           training, momentum, epsilon);
                      return std::tuple_cat(results, running);
                    });
  table.defineDense("_batch_norm_with_update_functional",
                    [=](Tensor input, Parameter weight, Parameter bias, Tensor mean,
                        Tensor variance, Scalar momentum, Scalar epsilon) {
                      auto [results, running] =
                          functional(input, weight, bias, mean, variance, true, momentum, epsilon);
                      return std::tuple_cat(results, reserve(), running);
                    });
  for (bool training : {false, true})
    table.defineDense(training ? "_batch_norm_with_update" : "_batch_norm_no_update",
                      [=](Tensor input, Parameter weight, Parameter bias, Parameter mean,
                          Parameter variance, Ignored, Scalar epsilon) {
                        return std::tuple_cat(nativeBatchNorm(input, weight, bias, mean, variance,
                                                              training, {}, epsilon),
                                              reserve());
                      });
  table.defineDense("_batch_norm_impl_index",
                    [=](Tensor input, Parameter weight, Parameter bias, Parameter mean,
                        Parameter variance, bool training, Ignored, Scalar epsilon, Ignored) {
                      return std::tuple_cat(nativeBatchNorm(input, weight, bias, mean, variance,
                                                            training, {}, epsilon),
                                            reserve(), std::tuple(0));
                    });
}

} // namespace

void defineNormalizations(OperatorTable &table) {
  table.defineDense("batch_norm", batchNorm);
  table.defineDense("instance_norm", instanceNorm);
  table.defineDense("group_norm", groupNorm);
  table.defineDense("layer_norm", [](Tensor input, Shape shape, Parameter weight, Parameter bias,
                                     double epsilon, Ignored) {
    return normalizeTrailing(input, shape, weight, bias, epsilon, true);
  });
  table.defineDense("rms_norm", [](Tensor input, Shape shape, Parameter weight,
                                   std::optional<double> epsilon) {
    double smallest = input.dtype() == DType::F64 ? 0x1p-52 : 0x1p-23;
    return normalizeTrailing(input, shape, weight, std::nullopt, epsilon.value_or(smallest), false);
  });
  defineNativeForms(table);
  defineTrainingForms(table);
}

} // namespace kiln::ts
