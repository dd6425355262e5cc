#include "dialects/ts/expansion/Datum.h"

#include "dialects/ts/expansion/Complex.h"

namespace kiln::ts {
namespace {

thread_local uint64_t cellsMade = 0;

} // namespace

struct Datum::Payload {
  Scalar scalar;
  Text text;
  Tensor tensor;
  std::vector<Datum> parts;
  std::vector<std::string> fields;
  std::shared_ptr<Cell> cell;
  Size tag;
  std::optional<Scalar::Kind> itemKind;
};

Cell::Cell(Datum contents) : contents(std::move(contents)), birth(cellsMade++) {}

uint64_t Cell::now() { return cellsMade; }

Datum::Datum(Kind kind, Payload payload)
    : valueKind(kind), payload(std::make_shared<const Payload>(std::move(payload))) {}

Datum::Datum(Kind kind) : valueKind(kind) {
  static const auto empty = std::make_shared<const Payload>();
  payload = empty;
}

Datum::Datum(const Scalar &scalar) : Datum(Kind::Scalar, {.scalar = scalar}) {}
Datum::Datum(const Tensor &tensor) : Datum(itself(tensor.value())) {}
Datum::Datum(Text text) : Datum(Kind::Text, {.text = std::move(text)}) {}

Datum Datum::itself(const Tensor &tensor) { return {Kind::Tensor, {.tensor = tensor}}; }
Datum Datum::boxed(const Scalar &scalar) { return {Kind::Boxed, {.scalar = scalar}}; }

Datum Datum::tuple(std::vector<Datum> items, std::vector<std::string> fields) {
  return {Kind::Tuple, {.parts = std::move(items), .fields = std::move(fields)}};
}

Datum Datum::container(Kind kind, const Datum &contents) {
  return {kind, {.cell = std::make_shared<Cell>(contents)}};
}

Datum Datum::list(std::vector<Datum> items) {
  return container(Kind::List, tuple(std::move(items)));
}

Datum Datum::rows(const Tensor &tensor, std::optional<Scalar::Kind> itemKind,
                  std::vector<Datum> extents) {
  return {Kind::Rows, {.tensor = tensor, .parts = std::move(extents), .itemKind = itemKind}};
}

Datum Datum::choice(const Size &tag, std::vector<Datum> alternatives) {
  return {Kind::Choice, {.parts = std::move(alternatives), .tag = tag}};
}

llvm::StringRef Datum::describe() const {
  switch (valueKind) {
  case Kind::None:
    return "None";
  case Kind::Scalar:
    return std::array{"a bool", "an int", "a float"}[static_cast<size_t>(scalar().kind())];
  case Kind::Boxed:
  case Kind::Tensor:
    return "a tensor";
  case Kind::Text:
    return "a string";
  case Kind::Tuple:
    return isComplexTensor(*this)   ? "a complex tensor"
           : isComplexNumber(*this) ? "a complex number"
                                    : "a tuple";
  case Kind::List:
    return "a list";
  case Kind::Dict:
    return "a dict";
  case Kind::Object:
    return "an object";
  case Kind::Rows:
    return "a list whose length is known only at run time";
  case Kind::Choice:
    return "a value whose type or rank is known only at run time";
  case Kind::Undefined:
    return "an uninitialised value";
  case Kind::Unknown:
    return "an unknown value";
  }
  llvm_unreachable("unknown kind");
}

void Datum::expect(bool holds, llvm::StringRef what) const {
  if (holds)
    return;
  // Optional values are unwrapped without a check, so None is the program's own fault.
  if (is(Kind::None) || is(Kind::Undefined))
    reject("expected " + what + ", but got " + describe());
  if (isComplex(*this))
    unsupported(describe());
  unsupported(describe() + " in place of " + what);
}

const Scalar &Datum::scalar() const {
  expect(isNumber(), "a number");
  return payload->scalar;
}

const Text &Datum::text() const {
  expect(is(Kind::Text), "a string");
  return payload->text;
}

Tensor Datum::tensor() const {
  if (is(Kind::Boxed))
    return scalar().to(scalar().dtype());
  expect(is(Kind::Tensor) || is(Kind::Rows), "a tensor");
  return payload->tensor;
}

Tensor Datum::to(DType dtype) const { return isNumber() ? scalar().to(dtype) : tensor().to(dtype); }

const std::shared_ptr<Cell> &Datum::cell() const {
  expect(isContainer(), "a list, a dict or an object");
  return payload->cell;
}

std::vector<Datum> Datum::items() const {
  if (isContainer())
    return Expansion::current().resolve(cell()->contents).items();
  expect(is(Kind::Tuple) && !isComplex(*this), "a sequence of known length");
  return payload->parts;
}

void Datum::assign(std::vector<Datum> items) const {
  Expansion::current().write(cell(), tuple(std::move(items)));
}

llvm::ArrayRef<Datum> Datum::parts() const { return payload->parts; }
llvm::ArrayRef<std::string> Datum::fields() const { return payload->fields; }
const Size &Datum::tag() const { return payload->tag; }
std::optional<Scalar::Kind> Datum::itemKind() const { return payload->itemKind; }

bool Datum::isSameAs(const Datum &other) const {
  const Payload &a = *payload;
  const Payload &b = *other.payload;
  return valueKind == other.valueKind && a.scalar.isSameAs(b.scalar) &&
         a.text.characters == b.text.characters && a.text.values == b.text.values &&
         a.tensor.identity() == b.tensor.identity() && a.fields == b.fields && a.cell == b.cell &&
         a.tag == b.tag && llvm::equal(a.parts, b.parts, [](const Datum &x, const Datum &y) {
           return x.isSameAs(y);
         });
}

} // namespace kiln::ts
