#include "dialects/ts/expansion/Complex.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

constexpr StringRef kPairs = "complex pairs", kReal = "real part", kImaginary = "imaginary part";

constexpr std::array<std::pair<int64_t, DType>, 3> kComplexCodes = {
    {{8, DType::F16}, {9, DType::F32}, {10, DType::F64}}};

bool startsWithField(const Datum &datum, StringRef field) {
  return !datum.fields().empty() && datum.fields().front() == field;
}

Datum partOf(const Datum &given, int64_t part) {
  auto datum = as<Datum>(given);
  if (isComplexTensor(datum))
    return pairsOf(datum).at(-1, part);
  if (isComplexNumber(datum))
    return datum.parts()[part];
  if (datum.is(Kind::List)) {
    std::vector<Datum> items;
    for (const Datum &item : datum.items())
      items.push_back(partOf(item, part));
    return Datum::list(std::move(items));
  }
  if (part == 0 || datum.is(Kind::None))
    return datum;
  if (datum.isNumber())
    return Datum::boxed(Scalar::integer(0));
  return full(datum.tensor().shape(), 0, datum.tensor().dtype());
}

} // namespace

bool isComplexTensor(const Datum &datum) { return startsWithField(datum, kPairs); }
bool isComplexNumber(const Datum &datum) { return startsWithField(datum, kReal); }

bool holdsComplex(const Datum &datum) {
  if (datum.is(Kind::List))
    return holdsComplex(datum.cell()->contents);
  return isComplex(datum) || llvm::any_of(datum.parts(), holdsComplex);
}

Datum complexTensor(const Tensor &pairs) {
  complexCodeOf(pairs.dtype());
  return Datum::tuple({pairs}, {kPairs.str()});
}

// Boxed, since a trace or an export passes a number where the schema has a tensor.
Datum complexNumber(const Scalar &re, const Scalar &im) {
  return Datum::tuple({Datum::boxed(re.toFloat()), Datum::boxed(im.toFloat())},
                      {kReal.str(), kImaginary.str()});
}

Tensor pairsOf(const Datum &tensor) {
  if (isComplexNumber(tensor))
    unsupported("a complex number in place of a tensor");
  if (!isComplexTensor(tensor))
    reject("expected a complex tensor");
  return as<Tensor>(tensor.parts().front());
}

Datum realPart(const Datum &datum) { return partOf(datum, 0); }
Datum imaginaryPart(const Datum &datum) { return partOf(datum, 1); }

int64_t complexCodeOf(DType dtype) {
  for (auto [code, part] : kComplexCodes)
    if (part == dtype)
      return code;
  reject("the parts of a complex tensor cannot be " + nameOf(dtype));
}

std::optional<DType> partDTypeOf(const Datum &code) {
  if (code.is(Kind::Scalar))
    for (auto [known, part] : kComplexCodes)
      if (code.scalar().constant() == known)
        return part;
  return std::nullopt;
}

Complex Complex::of(const Datum &datum, DType dtype) {
  return {realPart(datum).to(dtype), imaginaryPart(datum).to(dtype)};
}

Complex::operator Datum() const {
  Shape shape = broadcastShapes(re.shape(), im.shape());
  return complexTensor(stack({re.expand(shape), im.expand(shape)}, -1));
}

std::string complexFormOf(StringRef name) {
  if (!name.consume_front("aten::"))
    name.consume_front("prim::");
  return ("kiln::complex_" + name).str();
}

Operator &defineComplexForm(OperatorTable &table, StringRef names, Definition definition) {
  auto forms = llvm::map_to_vector(llvm::split(names, ' '), complexFormOf);
  return table.define(llvm::join(forms, " "), std::move(definition));
}

llvm::StringMap<size_t> &dtypeArguments() {
  static llvm::StringMap<size_t> byName;
  return byName;
}

} // namespace kiln::ts
