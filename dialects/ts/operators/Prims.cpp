// PyTorch's `prims::` operators, into which its reference implementations decompose.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace kiln::ts {
namespace {

/// Each is `prim=operator`, or one name for both. They take the same arguments.
constexpr StringRef kRenamed =
    "abs acos acosh asin asinh atan atan2 atanh bitwise_not cat ceil clone cos cosh digamma erf "
    "erfc exp exp2 expm1 floor fmax fmin gcd hypot isfinite item lgamma log log10 log1p log2 "
    "maximum minimum neg nextafter reciprocal round rsqrt sign signbit sin sinh sqrt tan tanh "
    "trunc as_strided_scatter bessel_i0=i0 bessel_i0e=special_i0e bessel_i1=special_i1 "
    "bessel_i1e=special_i1e bessel_j0=special_bessel_j0 bessel_j1=special_bessel_j1 "
    "spherical_bessel_j0=special_spherical_bessel_j0 erf_inv=erfinv erfcx=special_erfcx "
    "ndtri=special_ndtri zeta=special_zeta bitwise_and=bitwise_and.Tensor "
    "bitwise_or=bitwise_or.Tensor bitwise_xor=bitwise_xor.Tensor eq=eq.Tensor ne=ne.Tensor "
    "lt=lt.Tensor le=le.Tensor gt=gt.Tensor ge=ge.Tensor mul=mul.Tensor pow=pow.Tensor_Tensor "
    "fmod=fmod.Tensor remainder=remainder.Tensor frexp=frexp.Tensor fill=fill.Scalar rev=flip "
    "shift_left=bitwise_left_shift.Tensor shift_right_arithmetic=bitwise_right_shift.Tensor "
    "where=where.self reshape";

void defineElementwise(OperatorTable &table) {
  for (StringRef entry : llvm::split(kRenamed, ' ')) {
    auto [prim, other] = entry.split('=');
    table.defineDense(("prims::" + prim).str(),
                      [name = other.empty() ? prim : other](Rest arguments) {
                        return callOperator(name, arguments);
                      });
  }
  table.defineDense("prims::add",
                    [](Datum a, Datum b) { return call<Datum>("add.Tensor", a, b, 1); });
  table.defineDense("prims::sub",
                    [](Datum a, Datum b) { return call<Datum>("sub.Tensor", a, b, 1); });
  table.define("prims::div", Promotion::Scaling, [](Operand a, Operand b) { return a / b; });
  table.define("prims::cbrt", Promotion::Float, [](Operand x) {
    return map(Function::Copysign, map(Function::Pow, abs(x), 1.0 / 3), x);
  });
  table.defineDense("prims::convert_element_type",
                    [](Tensor x, DType dtype) { return x.to(dtype); });
  table.defineDense("prims::device_put prims::copy_strided", [](Tensor x, Rest) { return x; });
}

Tensor broadcastInDim(const Tensor &x, const Shape &shape, const Ints &dims) {
  Ints places = wrapDims(dims, std::ssize(shape));
  if (std::ssize(places) != x.rank() || !llvm::is_sorted(places))
    reject("expected {0} ascending dimensions", {x.rank()});
  Shape aligned(shape.size(), 1);
  for (auto [place, size] : llvm::zip_equal(places, x.shape()))
    aligned[place] = size;
  return x.reshape(aligned).expand(checkedShape(shape));
}

Tensor splitDim(const Tensor &x, int64_t dim, const Size &outer) {
  require(both(less(0, outer), equal(mod(x.size(dim), outer), 0)),
          "a size of {0} cannot form {1} parts", {x.size(dim), outer});
  return x.reshape(shapeWith(x, dim, {outer, floorDiv(x.size(dim), outer)}));
}

void defineLayouts(OperatorTable &table) {
  auto collapse = [](Tensor x, int64_t first, int64_t last) { return x.flatten(first, last); };
  table.defineView("prims::broadcast_in_dim", broadcastInDim);
  table.defineView("prims::split_dim", splitDim);
  table.defineView("prims::collapse_view", collapse);
  table.defineDense("prims::collapse", collapse);
  table.defineView("prims::view_of", [](Tensor x) { return x; });
  table.defineView("prims::transpose", [](Tensor x, Ints order) { return x.permute(order); });
  table.defineView("prims::squeeze",
                   [](Tensor x, Ints dims) { return call("squeeze.dims", x, dims); });
}

/// They keep the dtype, and reduce nothing where no dimension is listed.
void defineReducing(OperatorTable &table) {
  auto dimsOf = [](const Tensor &x, const Dims &dims) { return dims.value_or(reducedDims(x)); };
  for (auto [name, combiner] : {std::pair{"prims::sum", Combiner::Sum},
                                {"prims::prod", Combiner::Product},
                                {"prims::amin", Combiner::Min},
                                {"prims::amax", Combiner::Max}})
    table.defineDense(name, [=](Tensor x, Dims dims, OptionalDType dtype) {
      return x.widen().reduce(combiner, dimsOf(x, dims), false).to(dtype.value_or(x.dtype()));
    });
  table.defineDense("prims::var", [](Tensor x, Datum dims, Datum correction, OptionalDType dtype) {
    return call("var.correction", x, dims, correction, false).to(dtype.value_or(x.dtype()));
  });
}

void defineSources(OperatorTable &table) {
  table.defineDense("prims::full", [](Shape shape, Scalar value, DType dtype, Rest) {
    return value.toChecked(dtype).expand(checkedShape(shape));
  });
  table.defineDense("prims::full_like", [](Tensor like, Scalar value, DType dtype, Rest) {
    return value.toChecked(dtype).expand(like.shape());
  });
  table.defineDense("prims::empty", [](Shape shape, DType dtype, Rest) {
    return full(checkedShape(shape), 0, dtype);
  });
  table.define("prims::empty_{strided,permuted}", [](Shape shape, Ignored, DType dtype, Rest) {
    return full(checkedShape(shape), 0, dtype);
  });
  table.defineDense("prims::iota", [](Size count, Size start, Size step, DType dtype, Rest) {
    return (arange(checkedShape(count)[0]) * tensorOf(step) + tensorOf(start)).to(dtype);
  });
  table.defineDense("prims::scalar_tensor", [](Scalar value, OptionalDType dtype, Ignored) {
    return value.toChecked(dtype.value_or(value.inferredDType()));
  });
}

} // namespace

void definePrims(OperatorTable &table) {
  defineElementwise(table);
  defineLayouts(table);
  defineReducing(table);
  defineSources(table);
}

} // namespace kiln::ts
