#include "dialects/ts/expansion/Arguments.h"

#include "dialects/ts/expansion/Complex.h"

namespace kiln::ts {
namespace {

/// In the order of `DType`.
constexpr std::array<int64_t, 10> kDTypeCodes = {11, 0, 1, 2, 3, 4, 5, 15, 6, 7};

/// A list of sizes may be given as one int.
std::vector<Datum> itemsOrItself(const Datum &datum) {
  return datum.isNumber() ? std::vector{datum} : datum.items();
}

} // namespace

int64_t codeOf(DType dtype) { return kDTypeCodes[static_cast<size_t>(dtype)]; }

DType Operand::givenDType() const {
  return given.isNumber() ? given.scalar().dtype() : given.tensor().dtype();
}

const Operand &Operand::checked() const {
  if (given.isNumber())
    given.scalar().toChecked(promoted);
  return *this;
}

Options ArgumentReader::nextOptions() {
  Options options{next<std::optional<DType>>()};
  if (next<std::optional<int64_t>>().value_or(0) != 0)
    unsupported("a layout other than torch.strided");
  arguments = arguments.drop_front(2);
  return options;
}

void ArgumentReader::convert(const Datum &datum, Scalar &to) {
  to = datum.is(Datum::Kind::Tensor) ? Scalar::item(datum.tensor()) : datum.scalar();
}

void ArgumentReader::convert(const Datum &datum, Size &to) {
  auto scalar = as<Scalar>(datum);
  if (scalar.isFloat())
    reject("expected an int, but got a float");
  to = scalar.toInt();
}

void ArgumentReader::convert(const Datum &datum, int64_t &to) {
  // One of a few values, as a branch chooses, is compiled for each.
  constexpr uint64_t kWidestRange = 3;
  auto size = as<Size>(datum);
  std::optional<int64_t> least = size.lowerBound();
  std::optional<int64_t> greatest = size.upperBound();
  if (!least || !greatest || static_cast<uint64_t>(*greatest) - *least > kWidestRange)
    unsupported("a run-time int where a constant is needed");
  to = *least;
  while (to < *greatest && !decide(equal(size, to)))
    ++to;
}

void ArgumentReader::convert(const Datum &datum, double &to) {
  std::optional<double> value = as<Scalar>(datum).constant();
  if (!value)
    unsupported("a run-time number where a constant is needed");
  to = *value;
}

void ArgumentReader::convert(const Datum &datum, bool &to) { to = decide(datum.scalar().toBool()); }

void ArgumentReader::convert(const Datum &datum, DType &to) {
  auto code = as<Size>(datum);
  for (auto [index, candidate] : llvm::enumerate(kDTypeCodes)) {
    to = static_cast<DType>(index);
    if (decide(equal(code, candidate)))
      return;
  }
  if (!code.isConstant())
    reject("{0} is not the number of a supported dtype", {code});
  unsupported("complex, quantised, 8-bit float and wide unsigned dtypes");
}

void ArgumentReader::convert(const Datum &datum, MemoryFormat &to) {
  auto code = as<int64_t>(datum);
  if (code < 0 || code > static_cast<int64_t>(MemoryFormat::ChannelsLast3d))
    reject("{0} is not the number of a memory format", {code});
  to = static_cast<MemoryFormat>(code);
  if (to >= MemoryFormat::ChannelsLast)
    Expansion::current().dense = false;
}

void ArgumentReader::convert(const Datum &datum, std::string &to) {
  if (!datum.text().exact || !datum.text().values.empty())
    unsupported("a string that is known only at run time");
  to = datum.text().characters;
}

void ArgumentReader::convert(const Datum &datum, Shape &to) {
  for (const Datum &item : itemsOrItself(datum))
    to.push_back(read<Size>(item));
}

void ArgumentReader::convert(const Datum &datum, Ints &to) {
  for (const Datum &item : itemsOrItself(datum))
    to.push_back(read<int64_t>(item));
}

void ArgumentReader::convert(const Datum &datum, Operand &to) {
  if (isComplex(datum))
    unsupported(datum.describe());
  if (!plan || operandsRead == plan->operands.size() ||
      !(datum.isNumber() || datum.is(Datum::Kind::Tensor)))
    reject("expected a tensor or a number, but got " + datum.describe());
  DType first = plan->operands[operandsRead++];
  to = {datum.to(first).to(plan->computation), datum, plan->result};
}

void ArgumentReader::convert(const Datum &datum, Coefficient &to) {
  auto scalar = as<Scalar>(datum);
  if (!plan)
    reject("expected at least one operand");
  if (scalar.isFloat() && !isFloat(plan->computation))
    reject("the coefficient of " + nameOf(plan->computation) + " tensors cannot be a float");
  to = {scalar.toChecked(plan->computation)};
}

} // namespace kiln::ts
