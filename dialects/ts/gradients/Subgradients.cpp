// The operators for which PyTorch chooses a gradient of its own. Each has a function here whose
// plain derivative is that choice.

#include "dialects/ts/gradients/Subgradients.h"

#include "dialects/ts/expansion/Operator.h"
#include "dialects/ts/gradients/Derivatives.h"
#include "dialects/ts/gradients/MatrixGradients.h"
#include "dialects/ts/operators/Composites.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numbers>

using llvm::StringRef;

namespace kiln::ts {
namespace {

/// A call, and what its definition returned.
struct Call {
  StringRef name;
  llvm::ArrayRef<Datum> arguments;
  Datum result;

  Tensor y() const { return result.tensor(); }
  /// An argument in the result's dtype.
  Tensor operand(size_t index) const { return arguments[index].to(y().dtype()); }
  bool has(size_t index) const { return !arguments[index].is(Datum::Kind::None); }
};

Tensor inside(const Tensor &x, const Element &low, const Element &high) {
  return where(le(x, low) | ge(x, high), 0, x);
}

Tensor atLeast(const Tensor &x, const Tensor &low) {
  return where(ge(x, low), x, where(lt(x, low), low, 0));
}

Tensor atMost(const Tensor &x, const Tensor &high) {
  return where(le(x, high), x, where(gt(x, high), high, 0));
}

Datum clamped(const Call &call) {
  Tensor x = call.has(1) ? atLeast(call.operand(0), call.operand(1)) : call.operand(0);
  return call.has(2) ? atMost(x, call.operand(2)) : x;
}

Datum hardSwish(const Call &call) {
  Tensor x = call.operand(0);
  return where(le(x, -3), 0, where(lt(x, 3), x * (x + 3) / 6, x));
}

Datum extremeOfNumbers(const Call &call) {
  Tensor a = call.operand(0), b = call.operand(1);
  return where((call.name.contains("fmax") ? ge(a, b) : le(a, b)) | isNan(b), a, b);
}

/// Of equal extremes, only the one at the returned index counts.
Datum atIndices(const Call &call) {
  Tensor x = call.arguments[0].tensor();
  if (!call.result.is(Datum::Kind::Tuple) || x.rank() == 0)
    return call.result;
  Tensor indices = call.result.parts()[1].tensor();
  auto dim = as<int64_t>(call.arguments[1]);
  Tensor kept = indices.rank() < x.rank() ? indices.unsqueeze(dim) : indices;
  return toDatum(std::pair(takeAlong(x, dim, kept).reshape(indices.shape()), indices));
}

Datum atPooledIndices(const Call &call) {
  bool hasIndices = call.result.is(Datum::Kind::Tuple);
  Datum both =
      hasIndices ? call.result : callOperator((call.name + "_with_indices").str(), call.arguments);
  int64_t dims = call.name.split("pool").second.front() - '0';
  Tensor indices = both.parts()[1].tensor();
  Tensor values = takeAlong(call.arguments[0].tensor().flatten(-dims), -1, indices.flatten(-dims))
                      .reshape(indices.shape());
  return hasIndices ? toDatum(std::pair(values, indices)) : Datum(values);
}

Tensor flatAtZero(const Tensor &y) { return where(eq(y, 0), 0, y); }

Datum embedding(const Call &call) {
  Tensor indices = call.arguments[1].tensor().to(DType::I64), rows = call.y();
  if (as<bool>(call.arguments[3])) {
    Tensor counts =
        putAlong(full({call.arguments[0].tensor().size(0)}, 0, rows.dtype()), 0, indices.flatten(),
                 full({indices.numel()}, 1, rows.dtype()), Combiner::Sum);
    rows = rows / counts.take(0, indices).unsqueeze(-1);
  }
  Size padding = as<Size>(call.arguments[2]);
  return padding == -1 ? rows : where(eq(indices, tensorOf(padding)).unsqueeze(-1), 0, rows);
}

Datum embeddingBag(const Call &call) {
  if (as<bool>(call.arguments[3]))
    unsupported("scale_grad_by_freq in a bag of embeddings");
  return call.result;
}

/// The gradient passes straight through the rounding, where nothing is clipped.
Datum fakeQuantized(const Call &call) {
  std::vector<Datum> unlimited = call.arguments.drop_back(2).vec();
  unlimited.insert(unlimited.end(), {Scalar::real(-INFINITY), Scalar::real(INFINITY)});
  return where(eq(call.y(), callOperator(call.name, unlimited).tensor()), call.operand(0), 0);
}

/// A zero factor has the logarithm as its gradient, wherever there is one.
template <Function Logarithm>
Datum timesLogarithm(const Call &call) {
  Tensor x = call.operand(0).widen(), y = call.operand(1).widen();
  return where(eq(x, 0) & le(y, Logarithm == Function::Log ? 0 : -1), 0, x * map(Logarithm, y));
}

Datum entropy(const Call &call) {
  Tensor x = call.operand(0).widen();
  return where(eq(x, 0), x * INFINITY, -x * log(x));
}

Datum logit(const Call &call) {
  Tensor x = call.operand(0).widen();
  double margin = as<std::optional<double>>(call.arguments[1]).value_or(-1);
  double least = std::max(margin, 0.0);
  return where(lt(x, least) | gt(x, 1 - least), x * (margin < 0 ? NAN : 0),
               log(x) - map(Function::Log1p, -x));
}

/// The definition has kinks at a tie that cancel in the first derivative, but not in the second.
Datum softMaximum(const Call &call) {
  double rate = call.name.contains("logaddexp2") ? std::numbers::ln2 : 1;
  Tensor a = call.operand(0), b = call.operand(1);
  return where(eq(a - b, 0), b + map(Function::Log1p, exp((a - b) * rate)) / rate, call.y());
}

/// The result of a relative of the gamma function, whose definition is constant at its poles.
Tensor steepAtPoles(const Call &call, const Tensor &x, const Tensor &slope) {
  return where(le(x, 0) & eq(x, floor(x)), x * detached(slope), call.y());
}

Datum polygamma(const Call &call) {
  Tensor x = call.operand(call.arguments.size() - 1);
  int64_t order = call.arguments.size() > 1 ? as<int64_t>(call.arguments[0]) : 0;
  return steepAtPoles(call, x, ts::call("polygamma", order + 1, x));
}

Datum zeta(const Call &call) {
  return steepAtPoles(call, call.operand(1), full({}, -INFINITY, call.y().dtype()));
}

/// PyTorch takes the length for the result's magnitude, so its slope is the length's sign.
Datum polar(const Call &call) {
  Tensor length = call.arguments[0].tensor();
  return callOperator(call.name,
                      {abs(length) + detached(2 * minimum(length, 0)), call.arguments[1]});
}

using Rule = Datum (*)(const Call &);

/// By the operators' names, without their overloads.
constexpr std::pair<StringRef, Rule> kRules[] = {
    {"relu", [](const Call &c) -> Datum { return where(le(c.operand(0), 0), 0, c.operand(0)); }},
    {"relu6", [](const Call &c) -> Datum { return inside(c.operand(0), 0, 6); }},
    {"hardtanh",
     [](const Call &c) -> Datum { return inside(c.operand(0), c.operand(1), c.operand(2)); }},
    {"hardsigmoid", [](const Call &c) -> Datum { return inside(c.operand(0), -3, 3) / 6; }},
    {"hardswish", hardSwish},
    {"softshrink", [](const Call &c) -> Datum { return flatAtZero(c.y()); }},
    {"clamp clip", clamped},
    {"clamp_min", [](const Call &c) -> Datum { return atLeast(c.operand(0), c.operand(1)); }},
    {"clamp_max", [](const Call &c) -> Datum { return atMost(c.operand(0), c.operand(1)); }},
    {"fmax fmin", extremeOfNumbers},
    {"max min cummax cummin", atIndices},
    {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
     "max_pool3d_with_indices adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
     atPooledIndices},
    {"norm linalg_norm linalg_vector_norm linalg_matrix_norm frobenius_norm dist cdist "
     "_cdist_forward pdist _pdist_forward pairwise_distance std kiln::complex_abs "
     "kiln::complex_absolute",
     [](const Call &c) -> Datum { return flatAtZero(c.y()); }},
    {"xlogy special_xlogy", timesLogarithm<Function::Log>},
    {"special_xlog1py", timesLogarithm<Function::Log1p>},
    {"special_entr", entropy},
    {"special_i0e", [](const Call &c) -> Datum { return where(eq(c.operand(0), 0), 0, c.y()); }},
    {"logit special_logit", logit},
    {"logaddexp logaddexp2", softMaximum},
    {"digamma special_digamma special_psi polygamma special_polygamma", polygamma},
    {"special_zeta", zeta},
    {"polar", polar},
    {"normal poisson", [](const Call &c) -> Datum { return detached(c.y()); }},
    {"_standard_gamma _sample_dirichlet",
     [](const Call &) -> Datum { unsupported("the gradient of a gamma or Dirichlet sample"); }},
    {"embedding", embedding},
    {"embedding_bag _embedding_bag", embeddingBag},
    {"fake_quantize_per_tensor_affine fake_quantize_per_channel_affine", fakeQuantized},
};

} // namespace

Datum callForGradient(StringRef name, llvm::ArrayRef<Datum> arguments) {
  // The gradient of a gradient comes here from within the first one's call.
  thread_local int order = 0;
  llvm::SaveAndRestore deeper(order, order + 1);
  StringRef base = name.split('.').first;
  base.consume_front("aten::");
  if (std::optional<Datum> series = callMatrixFunctionForGradient(base, arguments, order))
    return *series;
  Call call{name, arguments, callOperator(name, arguments)};
  for (auto [names, rule] : kRules)
    if (llvm::is_contained(llvm::split(names, ' '), base))
      return rule(call);
  return call.result;
}

} // namespace kiln::ts
