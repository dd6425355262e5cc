// Operators that make a tensor from numbers.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numbers>

namespace kiln::ts {
namespace {

using Format = std::optional<MemoryFormat>;

Tensor filled(const Shape &shape, const Scalar &value, DType dtype) {
  return value.toChecked(dtype).expand(checkedShape(shape));
}

void defineFills(OperatorTable &table) {
  // An `empty` tensor may hold anything, and zeros keep results repeatable.
  for (auto [name, number] : {std::pair{"zeros", 0}, {"ones", 1}, {"empty", 0}}) {
    std::string base = name;
    Scalar value = Scalar::integer(number);
    table.defineDense(base == "empty" ? "empty.memory_format" : base,
                      [value](Shape shape, Options options, Rest format) {
                        if (!format.empty())
                          as<Format>(format[0]);
                        return filled(shape, value, options.dtype.value_or(defaultDType()));
                      });
    table.defineDense(base + "_like", [value](Tensor self, Options options, Format) {
      return filled(self.shape(), value, options.dtype.value_or(self.dtype()));
    });
    table.defineDense("new_" + base, [value](Tensor self, Shape shape, Options options) {
      return filled(shape, value, options.dtype.value_or(self.dtype()));
    });
  }
  table.defineDense("full", [](Shape shape, Scalar value, Options options) {
    return filled(shape, value, options.dtype.value_or(value.inferredDType()));
  });
  table.defineDense("full_like", [](Tensor self, Scalar value, Options options, Format) {
    return filled(self.shape(), value, options.dtype.value_or(self.dtype()));
  });
  table.defineDense("new_full", [](Tensor self, Shape shape, Scalar value, Options options) {
    return filled(shape, value, options.dtype.value_or(self.dtype()));
  });
  table.define("empty_{strided,permuted}", [](Shape shape, Ignored /*layout*/, Options options) {
    return filled(shape, Scalar(), options.dtype.value_or(defaultDType()));
  });
  table.define("new_empty_strided", [](Tensor self, Shape shape, Ignored, Options options) {
    return filled(shape, Scalar(), options.dtype.value_or(self.dtype()));
  });
  table.define("scalar_tensor", [](Scalar value, Options options) {
    return value.toChecked(options.dtype.value_or(defaultDType()));
  });
}

Tensor identity(const Size &rows, const Size &columns, const Options &options) {
  Shape shape = checkedShape({rows, columns});
  return eq(iota(shape, 0), iota(shape, 1)).to(options.dtype.value_or(defaultDType()));
}

Size rangeLength(const Scalar &start, const Scalar &end, const Scalar &step) {
  require(step.toBool(), "the step must not be zero");
  Scalar span = python::subtract(end, start);
  Size length;
  if (span.isFloat() || step.isFloat())
    length = python::apply(Function::Ceil, std::ceil, python::divide(span, step)).toInt();
  else
    length = ceilDiv(span.toInt(), step.toInt());
  Scalar direction = python::multiply(span, step.isFloat() ? step.toFloat() : step);
  require(python::ge(direction, Scalar()).toBool(), "the bounds disagree with the step's sign");
  return length;
}

Tensor range(Scalar start, Scalar end, Scalar step, const Options &options) {
  bool anyFloat = start.isFloat() || end.isFloat() || step.isFloat();
  DType dtype = options.dtype.value_or(anyFloat ? defaultDType() : DType::I64);
  if (dtype == DType::Bool)
    reject("not defined for bool tensors");
  // Only for this dtype does PyTorch count the elements in integers.
  if (dtype == DType::I64)
    for (Scalar *bound : {&start, &end, &step})
      *bound = Scalar::integer(bound->toInt());
  Tensor steps = arange(rangeLength(start, end, step));
  DType computation = anyFloat && isFloat(dtype) ? DType::F64 : DType::I64;
  steps = steps.to(computation);
  if (step.constant() != 1)
    steps = steps * step.to(computation);
  return (start.constant() == 0 ? steps : steps + start.to(computation)).to(dtype);
}

/// Each half counts from its own end, so that both ends are exact.
Tensor linspace(const Scalar &start, const Scalar &end, const Size &count, const Options &options) {
  require(lessOrEqual(0, count), "the number of steps must not be negative");
  DType dtype = options.dtype.value_or(defaultDType());
  if (dtype == DType::Bool && count != 0 && count != 1)
    reject("not defined for bool tensors");
  DType computation = isFloat(dtype) ? widened(dtype) : DType::F64;
  Tensor first = start.toChecked(dtype).to(computation);
  Tensor last = end.toChecked(dtype).to(computation);
  Tensor step = (last - first) / tensorOf(max(count - 1, 1), computation);
  Tensor index = arange(count);
  Tensor rising = first + step * index.to(computation);
  Tensor falling = last - step * (tensorOf(count - 1) - index).to(computation);
  return where(lt(index, tensorOf(max(floorDiv(count, 2), 1))), rising, falling).to(dtype);
}

Tensor logspace(Scalar start, Scalar end, const Size &count, double base, const Options &options) {
  DType dtype = options.dtype.value_or(defaultDType());
  if (dtype == DType::Bool && count != 0 && count != 1)
    reject("not defined for bool tensors");
  auto rounded = [&](const Scalar &x) {
    return isFloat(dtype) || !x.isFloat() ? x : Scalar::integer(x.toInt());
  };
  if (count != 1) {
    start = rounded(start);
    end = rounded(end);
  }
  return map(Function::Pow, base, linspace(start, end, count, {DType::F64})).to(dtype);
}

/// `terms[0] + terms[1] * cos(t) + terms[2] * cos(2t) + ...` for `t` from 0 to 2π.
Tensor cosineSum(const Tensor &phase, llvm::ArrayRef<double> terms) {
  Tensor sum = full(phase.shape(), terms[0], phase.dtype());
  for (size_t k = 1; k < terms.size(); ++k)
    sum = sum + terms[k] * map(Function::Cos, phase * (2 * std::numbers::pi * k));
  return sum;
}

/// Defines a window by its values at phases from 0 to 1. Its overloads give any number of
/// `periodic` and the parameters, and the rest keep the values in `defaults`.
void defineWindow(OperatorTable &table, llvm::StringRef names, std::vector<double> defaults,
                  Tensor (*shape)(const Tensor &phase, llvm::ArrayRef<double> parameters)) {
  table.defineDense(names, [=](Size length, Rest rest) {
    constexpr size_t kOptionCount = 4;
    llvm::ArrayRef<Datum> given =
        llvm::ArrayRef<Datum>(rest).drop_back(std::min(kOptionCount, rest.size()));
    if (rest.size() < kOptionCount || given.size() > defaults.size() + 1)
      unsupported("this form of a window");
    DType dtype = as<std::optional<DType>>(rest[given.size()]).value_or(defaultDType());
    if (!isFloat(dtype))
      reject("a window must have a floating-point dtype");
    bool periodic = given.empty() || as<bool>(given.consume_front());
    std::vector<double> parameters = defaults;
    llvm::transform(given, parameters.begin(), as<double>);
    Tensor phase = arange(checkedShape({length})[0]).to(DType::F64) /
                   tensorOf(periodic ? length : length - 1, DType::F64);
    return where(tensorOf(equal(length, 1), DType::Bool), 1, shape(phase, parameters)).to(dtype);
  });
}

void defineWindows(OperatorTable &table) {
  using Parameters = llvm::ArrayRef<double>;
  defineWindow(table, "hann_window{,.periodic}", {},
               [](const Tensor &t, Parameters) { return cosineSum(t, {0.5, -0.5}); });
  defineWindow(table, "hamming_window{,.periodic,.periodic_alpha,.periodic_alpha_beta}",
               {0.54, 0.46},
               [](const Tensor &t, Parameters p) { return cosineSum(t, {p[0], -p[1]}); });
  defineWindow(table, "blackman_window{,.periodic}", {},
               [](const Tensor &t, Parameters) { return cosineSum(t, {0.42, -0.5, 0.08}); });
  defineWindow(table, "bartlett_window{,.periodic}", {},
               [](const Tensor &t, Parameters) { return 1 - abs(2 * t - 1); });
  defineWindow(table, "kaiser_window{,.periodic,.beta}", {12}, [](const Tensor &t, Parameters p) {
    return call("i0", p[0] * 2 * sqrt(t * (1 - t))) / call("i0", full({}, p[0], t.dtype()));
  });
}

/// The dtype of `torch.tensor(data)`.
DType dtypeOfData(const Datum &data) {
  if (data.isNumber())
    return data.scalar().inferredDType();
  auto items = as<std::vector<Datum>>(data);
  return items.empty() ? defaultDType() : dtypeOfData(items.front());
}

Tensor tensorOfData(const Datum &data, DType dtype) {
  if (data.isNumber())
    return data.scalar().to(dtype);
  std::vector<Tensor> rows;
  for (const Datum &item : as<std::vector<Datum>>(data))
    rows.push_back(tensorOfData(item, dtype));
  return rows.empty() ? full({0}, 0, dtype) : stack(rows, 0);
}

Datum asTensor(const Datum &data, std::optional<DType> dtype, Ignored /*device*/) {
  if (!data.is(Datum::Kind::Tensor) && !data.is(Datum::Kind::Boxed))
    return tensorOfData(data, dtype.value_or(dtypeOfData(data)));
  Tensor tensor = data.tensor();
  return Datum::itself(tensor.to(dtype.value_or(tensor.dtype())));
}

} // namespace

void defineFactories(OperatorTable &table) {
  defineFills(table);
  defineWindows(table);
  table.defineDense("arange", [](Scalar end, Options options) {
    return range(Scalar::integer(0), end, Scalar::integer(1), options);
  });
  table.defineDense("arange.start", [](Scalar start, Scalar end, Options options) {
    return range(start, end, Scalar::integer(1), options);
  });
  table.defineDense("arange.start_step", range);
  table.defineDense("_dim_arange", [](Tensor like, int64_t dim) { return arange(like.size(dim)); });
  table.defineDense("linspace{,.Tensor_Tensor,.Tensor_Scalar,.Scalar_Tensor}", linspace);
  table.defineDense("logspace{,.Tensor_Tensor,.Tensor_Scalar,.Scalar_Tensor}", logspace);
  table.defineDense("eye",
                    [](Size size, Options options) { return identity(size, size, options); });
  table.defineDense("eye.m", identity);
  table.defineDense("_shape_as_tensor",
                    [](Tensor self) { return tensorOfData(toDatum(self.shape()), DType::I64); });
  table.define("tensor{,.int,.float,.bool}",
               [](Datum data, std::optional<DType> dtype, Ignored device, Ignored) {
                 return asTensor(data, dtype, device);
               });
  table.define("as_tensor{,.int,.float,.bool,.list}", asTensor);
  table.define("prim::NumToTensor.{Scalar,bool}", [](Scalar value) { return Datum::boxed(value); });
}

} // namespace kiln::ts
