#include "lib/Import/TorchScript/MobileLayers.h"

#include "lib/Import/TorchScript/Torch.h"

#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/linear.h>
#include <torch/custom_class.h>
#include <torch/library.h>

namespace kiln {
namespace {

using Bias = std::optional<at::Tensor>;
using Limit = std::optional<at::Scalar>;
using Ints = std::vector<int64_t>;

/// A layer is saved as its weight, its bias, its options, and the two limits of its result.
template <typename... Options>
struct Layer : torch::CustomClassHolder {
  using State = std::tuple<at::Tensor, Bias, Options..., Limit, Limit>;
  using Pointer = c10::intrusive_ptr<Layer>;

  explicit Layer(State state) : state(std::move(state)) {}

  static void declare(const std::string &name) {
    torch::class_<Layer>("xnnpack", name)
        .def_pickle([](const Pointer &layer) { return layer->state; },
                    [](State state) { return c10::make_intrusive<Layer>(std::move(state)); });
  }

  static Pointer pack(at::Tensor weight, Bias bias, Options... options, const Limit &low,
                      const Limit &high) {
    return c10::make_intrusive<Layer>(
        State(std::move(weight), std::move(bias), std::move(options)..., low, high));
  }

  at::Tensor limited(const at::Tensor &result) const {
    const Limit &low = std::get<sizeof...(Options) + 2>(state);
    const Limit &high = std::get<sizeof...(Options) + 3>(state);
    return low || high ? result.clamp(low, high) : result;
  }

  State state;
};

using Linear = Layer<>;
using Convolution = Layer<Ints, Ints, Ints, int64_t>;
using Transposed = Layer<Ints, Ints, Ints, Ints, int64_t>;

at::Tensor runLinear(const at::Tensor &x, const Linear::Pointer &layer) {
  return layer->limited(at::linear(x, std::get<0>(layer->state), std::get<1>(layer->state)));
}

at::Tensor runConvolution(const at::Tensor &x, const Convolution::Pointer &layer) {
  const auto &[weight, bias, strides, padding, dilations, groups, low, high] = layer->state;
  return layer->limited(at::conv2d(x, weight, bias, strides, padding, dilations, groups));
}

at::Tensor runTransposed(const at::Tensor &x, const Transposed::Pointer &layer) {
  const auto &[weight, bias, strides, padding, extra, dilations, groups, low, high] = layer->state;
  return layer->limited(
      at::conv_transpose2d(x, weight, bias, strides, padding, extra, groups, dilations));
}

} // namespace

void declareMobileLayers() {
  if (torch::getCustomClass("__torch__.torch.classes.xnnpack.LinearOpContext"))
    return;
  Linear::declare("LinearOpContext");
  Convolution::declare("Conv2dOpContext");
  Transposed::declare("TransposeConv2dOpContext");
  // The operators last as long as this does, and LibTorch may be gone before a static would be.
  static auto *const library =
      new torch::Library(torch::Library::FRAGMENT, "prepacked", std::nullopt, __FILE__, __LINE__);
  library->def("linear_clamp_prepack", &Linear::pack)
      .def("conv2d_clamp_prepack", &Convolution::pack)
      .def("conv2d_transpose_clamp_prepack", &Transposed::pack)
      .def("linear_clamp_run", &runLinear)
      .def("conv2d_clamp_run", &runConvolution)
      .def("conv2d_transpose_clamp_run", &runTransposed);
}

} // namespace kiln
