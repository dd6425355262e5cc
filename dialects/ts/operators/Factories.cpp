// Operators that make a tensor from numbers.

#include "dialects/ts/operators/Families.h"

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
    table.define(base, [value](Shape shape, Options options) {
      return filled(shape, value, options.dtype.value_or(defaultDType()));
    });
    table
        .define(base + "_like",
                [value](Tensor self, Options options, Format) {
                  return filled(self.shape(), value, options.dtype.value_or(self.dtype()));
                })
        .dense();
    table
        .define("new_" + base,
                [value](Tensor self, Shape shape, Options options) {
                  return filled(shape, value, options.dtype.value_or(self.dtype()));
                })
        .dense();
  }
  table
      .define("empty.memory_format",
              [](Shape shape, Options options, Format) {
                return filled(shape, Scalar(), options.dtype.value_or(defaultDType()));
              })
      .dense();
  table.define("full", [](Shape shape, Scalar value, Options options) {
    return filled(shape, value, options.dtype.value_or(value.inferredDType()));
  });
  table
      .define("full_like",
              [](Tensor self, Scalar value, Options options, Format) {
                return filled(self.shape(), value, options.dtype.value_or(self.dtype()));
              })
      .dense();
  table
      .define("new_full",
              [](Tensor self, Shape shape, Scalar value, Options options) {
                return filled(shape, value, options.dtype.value_or(self.dtype()));
              })
      .dense();
  table.define("scalar_tensor", [](Scalar value, Options options) {
    return value.toChecked(options.dtype.value_or(defaultDType()));
  });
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
  table.define("arange", [](Scalar end, Options options) {
    return range(Scalar::integer(0), end, Scalar::integer(1), options);
  });
  table.define("arange.start", [](Scalar start, Scalar end, Options options) {
    return range(start, end, Scalar::integer(1), options);
  });
  table.define("arange.start_step", range);
  table.define("linspace", linspace);
  table.define("tensor{,.int,.float,.bool}",
               [](Datum data, std::optional<DType> dtype, Ignored device, Ignored) {
                 return asTensor(data, dtype, device);
               });
  table.define("as_tensor{,.int,.float,.bool,.list}", asTensor);
  table.define("prim::NumToTensor.{Scalar,bool}", [](Scalar value) { return Datum::boxed(value); });
}

} // namespace kiln::ts
