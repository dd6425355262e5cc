// Other names for what Kiln has: those that PyTorch uses inside, and the factories' `out=` forms.

#include "dialects/ts/operators/InternalForms.h"

#include "dialects/ts/operators/Composites.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace kiln::ts {
namespace {

/// Each is `name=operator`. They take the same arguments.
constexpr StringRef kRenamed =
    "_logcumsumexp=logcumsumexp _is_all_true=all _is_any_true=any _stack=stack "
    "_aminmax.dim=aminmax _efficientzerotensor=zeros _reshape_copy=reshape";

/// Each is `name.overload=overload`, or just `name` for `name.out=`.
constexpr StringRef kFactories =
    "arange arange.start_out=start_step bartlett_window bartlett_window.periodic_out=periodic "
    "blackman_window blackman_window.periodic_out=periodic hamming_window "
    "hamming_window.periodic_out=periodic hann_window hann_window.periodic_out=periodic eye "
    "eye.m_out=m full linspace logspace new_full new_ones new_zeros ones scalar_tensor "
    "tril_indices triu_indices zeros empty.out=memory_format empty_like full_like ones_like "
    "zeros_like";

/// An `out=` tensor takes the place of the four options. The importer assigns the result to it.
void defineFactoriesWithOut(OperatorTable &table) {
  for (StringRef entry : llvm::split(kFactories, ' ')) {
    auto [name, overload] = entry.split('=');
    StringRef base = name.split('.').first;
    std::string plain = (overload.empty() ? base : base + "." + overload).str();
    bool endsWithFormat = base.ends_with("_like") || base == "empty";
    table.define((overload.empty() ? name + ".out" : name).str(), [=](Rest arguments) {
      if (arguments.size() < 2)
        reject("expected an out= tensor");
      Datum dtype = toDatum(codeOf(as<Tensor>(arguments.back()).dtype()));
      arguments.pop_back();
      arguments.insert(arguments.end() - endsWithFormat, {dtype, Datum(), Datum(), Datum()});
      return callOperator(plain, arguments);
    });
  }
}

void defineCopiesAndViews(OperatorTable &table) {
  table.defineDense("_lazy_clone _pin_memory", [](Tensor self, Rest) { return self; });
  table.define("_grad_sum_to_size", [](Datum self, std::optional<Shape> shape) {
    return shape ? call<Datum>("sum_to_size", self, *shape) : self;
  });
  table.defineDense("_pad_enum", [](Tensor self, Datum amounts, int64_t mode, Datum value) {
    constexpr const char *kModes[] = {"reflect", "replicate", "circular", "constant"};
    if (mode < 0 || mode >= std::ssize(kModes))
      reject("{0} is not the number of a mode", {mode});
    return call("pad", self, amounts, kModes[mode], value);
  });
}

void defineProducts(OperatorTable &table) {
  table.defineDense("_addmm_activation",
                    [](Datum self, Datum a, Datum b, Datum beta, Datum alpha, bool usesGelu) {
                      Tensor sum = call("addmm", self, a, b, beta, alpha);
                      return usesGelu ? call("gelu", sum, "none") : call("relu", sum);
                    });
  for (int64_t rank : {2, 3})
    table.defineDense(rank == 2 ? "mm.dtype" : "bmm.dtype", [=](Tensor a, Tensor b, DType dtype) {
      requireRank(a, rank, "the first operand");
      requireRank(b, rank, "the second operand");
      return matmul(a, b).to(dtype);
    });
  table.defineDense("_euclidean_dist", [](Tensor a, Tensor b) {
    constexpr int64_t kAlwaysByMatmul = 1;
    return call("cdist", a, b, 2.0, kAlwaysByMatmul);
  });
  table.defineDense("_slow_conv2d_forward",
                    [](Datum x, Datum weight, Ignored, Datum bias, Datum strides, Datum padding) {
                      return call("conv2d", x, weight, bias, strides, padding, Ints{1}, 1);
                    });
}

/// They also return what their gradient needs.
void defineWithSavedResults(OperatorTable &table) {
  table.defineDense("_weight_norm_interface", [](Tensor direction, Tensor length, int64_t dim) {
    Tensor norms = call("norm_except_dim", direction.widen(), 2, direction.dim(dim));
    return std::pair(call("_weight_norm", direction, length, direction.dim(dim)),
                     call("reshape", norms, length.shape()));
  });
  table.defineDense("_fused_rms_norm",
                    [](Tensor input, Shape trailing, Datum weight, std::optional<double> epsilon) {
                      Tensor result = call("rms_norm", input, trailing, weight, epsilon);
                      Tensor x = input.widen();
                      double smallest = x.dtype() == DType::F64 ? 0x1p-52 : 0x1p-23;
                      Tensor squares = (x * x).mean(dimRange(-std::ssize(trailing), 0));
                      return std::pair(result, 1 / sqrt(squares + epsilon.value_or(smallest)));
                    });
  for (std::string name : {"fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"})
    table.defineDense(name + "_cachemask", [name](Rest arguments) {
      Tensor result = callOperator(name, arguments).tensor();
      arguments.end()[-2] = Scalar::real(-INFINITY);
      arguments.back() = Scalar::real(INFINITY);
      return std::pair(result, eq(result, callOperator(name, arguments).tensor()));
    });
}

} // namespace

void defineInternalForms(OperatorTable &table) {
  for (StringRef entry : llvm::split(kRenamed, ' '))
    table.defineDense(entry.split('=').first, [plain = entry.split('=').second](Rest arguments) {
      Datum result = callOperator(plain, arguments);
      return result.is(Datum::Kind::Tensor) ? Datum(result.tensor()) : result;
    });
  table.defineDense("_aminmax",
                    [](Datum self) { return call<Datum>("aminmax", self, Datum(), false); });
  defineFactoriesWithOut(table);
  defineCopiesAndViews(table);
  defineProducts(table);
  defineWithSavedResults(table);
}

} // namespace kiln::ts
