#include "passes/frontend/inference/Form.h"

#include "passes/frontend/inference/RowLists.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

/// Each operator on a choice is compiled once for each alternative.
constexpr size_t kMostAlternatives = 12;

/// Run-time values in a string are only for messages, and are not passed on.
Text withoutValues(const Text &text) {
  Refusal message{Refusal::Kind::Invalid, text.characters,
                  Shape(text.values.size(), Size::symbol("?"))};
  return {message.str(), {}, text.exact && text.values.empty()};
}

} // namespace

Form Form::outline(const Datum &datum) {
  Form form;
  form.kind = datum.kind();
  if (datum.isNumber()) {
    form.scalarKind = datum.scalar().kind();
    form.sizes.resize(datum.scalar().isFloat() ? 0 : 1);
  } else if (datum.is(Kind::Tensor) || datum.is(Kind::Rows)) {
    form.scalarKind = datum.itemKind();
    form.dtype = datum.tensor().dtype();
    form.sizes.resize(datum.tensor().rank());
  } else if (datum.is(Kind::Text)) {
    form.fixed = withoutValues(datum.text());
  } else if (datum.is(Kind::None) || datum.is(Kind::Unknown)) {
    form.fixed = datum;
  }
  form.parts.resize(datum.isContainer() ? 1 : datum.parts().size());
  form.fields = datum.fields();
  return form;
}

Form::Survey &Form::Survey::noteSharing(const Datum &roots) {
  if (!roots.isContainer())
    for (const Datum &part : roots.parts())
      noteSharing(part);
  else if (++references[roots.cell().get()] == 1 && !boundary.sees(*roots.cell()))
    noteSharing(roots.cell()->contents);
  return *this;
}

Form Form::Survey::of(const Datum &given) {
  Datum datum = evaluator.narrow(given);
  Form form = outline(datum);
  if (datum.isNumber()) {
    const Scalar &scalar = datum.scalar();
    if (scalar.isFloat() ? scalar.constant() || boundary.sees(scalar.runTimeFloat()->identity())
                         : boundary.sees(scalar.toInt()))
      form.fixed = datum;
  } else if (datum.is(Kind::Tensor) || datum.is(Kind::Rows)) {
    for (auto [slot, size] : llvm::zip_equal(form.sizes, datum.tensor().shape()))
      if (boundary.sees(size))
        slot = size;
    if (boundary.sees(datum.tensor().identity()) && datum.parts().empty())
      form.fixed = datum;
  } else if (datum.isContainer()) {
    const std::shared_ptr<Cell> &cell = datum.cell();
    form.parts[0] = of(cell->contents);
    form.isShared = cell->frozen || (!boundary.sees(*cell) && references.lookup(cell.get()) > 1);
    if (boundary.sees(*cell)) {
      form.fixed = datum;
      form.twins = {cell};
    }
    return form;
  }
  for (auto [part, item] : llvm::zip_equal(form.parts, datum.parts()))
    part = of(item);
  if (datum.is(Kind::Choice)) {
    llvm::erase_if(form.parts, [](const Form &part) { return part.kind == Kind::Undefined; });
    form.sizes.resize(1);
    form.mayBeAbsent();
  }
  return form;
}

bool Form::isLike(const Form &other) const {
  if (kind != other.kind || scalarKind != other.scalarKind || dtype != other.dtype ||
      sizes.size() != other.sizes.size() || fields != other.fields)
    return false;
  if (kind == Kind::Text)
    return fixed->isSameAs(*other.fixed);
  return kind != Kind::Tuple || parts.size() == other.parts.size();
}

// A tensor that nothing reads is still passed on, so its sizes must be valid on every path.
void Form::mayBeAbsent() {
  for (std::optional<Size> &size : sizes)
    if (size && !provablyNonNegative(*size))
      size.reset();
  for (Form &part : parts)
    part.mayBeAbsent();
}

void Form::joinAlike(const Form &other, size_t mostLengths) {
  if (fixed && !(other.fixed && fixed->isSameAs(*other.fixed)))
    fixed.reset();
  for (auto [size, theirs] : llvm::zip_equal(sizes, other.sizes))
    if (size != theirs)
      size.reset();
  for (auto [part, theirs] : llvm::zip(parts, other.parts))
    part.join(theirs, mostLengths);
  twins.insert(other.twins.begin(), other.twins.end());
  isShared |= other.isShared;
  // Items that are not known to have one shape need their extents.
  if (kind == Kind::Rows &&
      (!other.parts.empty() || llvm::is_contained(llvm::drop_begin(sizes), std::nullopt))) {
    Form extents;
    extents.kind = Kind::Tensor;
    extents.dtype = DType::I64;
    extents.sizes = {std::nullopt, sizes.size() - 1};
    parts = {extents};
  }
}

void Form::join(const Form &other, size_t mostLengths) {
  if (kind == Kind::Unknown || other.kind == Kind::Unknown) {
    *this = outline(Kind::Unknown);
    return;
  }
  if (kind == Kind::Undefined || other.kind == Kind::Undefined) {
    if (kind == Kind::Undefined)
      *this = other;
    return mayBeAbsent();
  }
  std::vector<Form> alternatives = kind == Kind::Choice ? parts : std::vector{*this};
  for (const Form &added : other.kind == Kind::Choice ? ArrayRef(other.parts) : ArrayRef(other)) {
    auto like = llvm::find_if(alternatives, [&](const Form &form) { return form.isLike(added); });
    if (like == alternatives.end())
      alternatives.push_back(added);
    else
      like->joinAlike(added, mostLengths);
  }
  if (alternatives.size() == 1) {
    *this = alternatives.front();
    return;
  }
  *this = outline(Kind::Choice);
  sizes.resize(1);
  parts = std::move(alternatives);
  mayBeAbsent();
  if (parts.size() > mostLengths ||
      llvm::any_of(parts, [](const Form &part) { return part.kind == Kind::Rows; }))
    becomeRows();
  if (kind == Kind::Choice && parts.size() > kMostAlternatives)
    unsupported("a value that may have more than " + Twine(kMostAlternatives) +
                " different types, ranks or lengths; does a loop keep changing one?");
}

void Form::becomeRows() {
  std::vector<Form> candidates;
  for (const Form &alternative : parts) {
    if (alternative.kind == Kind::Rows) {
      candidates.push_back(alternative);
      continue;
    }
    if (alternative.kind != Kind::Tuple || !alternative.fields.empty())
      return;
    for (Form item : alternative.parts) {
      if (item.kind != Kind::Tensor && item.kind != Kind::Scalar)
        return;
      if (item.scalarKind) {
        item.dtype = Scalar::dtypeOf(*item.scalarKind);
        item.sizes.clear();
      }
      item.kind = Kind::Rows;
      item.sizes.emplace(item.sizes.begin());
      candidates.push_back(item);
    }
  }
  Form rows = candidates.front();
  for (const Form &candidate : candidates) {
    if (!rows.isLike(candidate))
      return;
    rows.joinAlike(candidate, /*mostLengths=*/1);
  }
  rows.fixed.reset();
  rows.sizes.front().reset();
  *this = rows;
}

bool Form::operator==(const Form &other) const {
  if (fixed || other.fixed)
    return fixed && other.fixed && fixed->isSameAs(*other.fixed);
  return isLike(other) && sizes == other.sizes && parts == other.parts && twins == other.twins &&
         isShared == other.isShared;
}

bool Form::hasTensor() const {
  return kind == Kind::Tensor || kind == Kind::Rows || scalarKind == Scalar::Kind::Float;
}

Form::Use Form::sizeUse() const {
  if (hasTensor())
    return Use::Dimension;
  return kind == Kind::Choice ? Use::Tag : scalarKind == Scalar::Kind::Int ? Use::Int : Use::Bool;
}

void Form::flattenTensor(Value tensor, Evaluator &evaluator, Slots &slots) const {
  if (!tensor) {
    auto shape = llvm::map_to_vector(sizes, [](const auto &size) { return size.value_or(0); });
    tensor = UninitializedOp::create(evaluator.builder,
                                     TensorType::get(evaluator.builder.getContext(), shape, dtype));
  }
  for (auto [slot, size] : llvm::zip_equal(sizes, typeOf(tensor).getShape()))
    if (!slot)
      slots.sizes.push_back(size);
  slots.tensors.push_back(tensor);
}

void Form::flattenChoice(const Datum &datum, Evaluator &evaluator, Slots &slots) const {
  bool isChoice = datum.is(Kind::Choice);
  std::vector<Datum> chosen(parts.size(), Kind::Undefined);
  Size tag;
  std::optional<size_t> lastPlace;
  bool keepsTag = isChoice;
  ArrayRef<Datum> alternatives = isChoice ? datum.parts() : ArrayRef(datum);
  for (size_t index : llvm::reverse(llvm::seq(alternatives.size()))) {
    if (alternatives[index].is(Kind::Undefined))
      continue;
    Form like = outline(evaluator.narrow(alternatives[index]));
    size_t place =
        llvm::find_if(parts, [&](auto &part) { return part.isLike(like); }) - parts.begin();
    if (place == parts.size())
      unsupported("a list whose length and kind of items both change at run time");
    chosen[place] = alternatives[index];
    tag += lastPlace ? equal(datum.tag(), index) * (Size(place) - *lastPlace) : Size(place);
    lastPlace = lastPlace.value_or(place);
    keepsTag &= place == index;
  }
  slots.sizes.push_back(keepsTag ? datum.tag() : tag);
  for (auto [part, alternative] : llvm::zip_equal(parts, chosen))
    part.flatten(alternative, evaluator, slots);
}

void Form::flatten(const Datum &given, Evaluator &evaluator, Slots &slots) const {
  if (fixed || kind == Kind::Undefined)
    return;
  Datum datum = evaluator.narrow(given);
  bool isAbsent = datum.is(Kind::Undefined);
  std::vector<Datum> items(parts.size(), Kind::Undefined);
  Value tensor;
  if (kind == Kind::Choice)
    return flattenChoice(datum, evaluator, slots);
  if (kind == Kind::Rows && !isAbsent) {
    Shape empty(
        llvm::map_range(llvm::drop_begin(sizes), [](auto &size) { return size.value_or(0); }));
    Datum rows = toRows(evaluator, datum, dtype, empty, scalarKind);
    tensor = rows.tensor().identity();
    if (!parts.empty())
      items = {extentsOf(evaluator, rows)};
  } else if (datum.is(Kind::Tensor)) {
    tensor = datum.tensor().identity();
  } else if (datum.isNumber() && hasTensor()) {
    tensor = evaluator.builder.tensor(datum.scalar(), dtype);
  } else if (!isAbsent) {
    items = datum.isContainer() ? std::vector{datum.cell()->contents} : datum.parts().vec();
  }
  if (hasTensor())
    flattenTensor(tensor, evaluator, slots);
  else if (scalarKind)
    slots.sizes.push_back(isAbsent ? 0 : datum.scalar().toInt());
  for (auto [part, item] : llvm::zip_equal(parts, items))
    part.flatten(item, evaluator, slots);
}

void Form::describe(function_ref<Size(Use)> fill, MLIRContext *context,
                    SmallVectorImpl<Type> &types) const {
  if (fixed)
    return;
  Shape shape;
  for (const std::optional<Size> &size : sizes)
    shape.push_back(size ? *size : fill(sizeUse()));
  if (hasTensor())
    types.push_back(TensorType::get(context, shape, dtype));
  for (const Form &part : parts)
    part.describe(fill, context, types);
}

struct Form::Reader {
  ArrayRef<Size> sizes;
  ArrayRef<Value> tensors;
  CallBuilder &builder;
};

Datum Form::build(const Slots &slots, CallBuilder &builder) const {
  Reader reader{slots.sizes, slots.tensors, builder};
  return build(reader);
}

Datum Form::build(Reader &reader) const {
  if (fixed)
    return *fixed;
  Size size;
  for (const std::optional<Size> &slot : sizes)
    size = slot ? *slot : reader.sizes.consume_front();
  Value tensor = hasTensor() ? reader.tensors.consume_front() : nullptr;
  std::vector<Datum> items;
  for (const Form &part : parts)
    items.push_back(part.build(reader));

  switch (kind) {
  case Kind::Scalar:
  case Kind::Boxed: {
    Scalar scalar = scalarKind == Scalar::Kind::Int ? Scalar::integer(size) : Scalar::boolean(size);
    if (tensor)
      scalar = Scalar::real(
          Tensor(reader.builder
                     .call("aten::item", Datum::itself(tensor), reader.builder.getType<FloatType>())
                     .getResult(0)));
    return kind == Kind::Boxed ? Datum::boxed(scalar) : Datum(scalar);
  }
  case Kind::Tensor:
    return Datum::itself(tensor);
  case Kind::Rows:
    return Datum::rows(tensor, scalarKind, items);
  case Kind::Tuple:
    return Datum::tuple(items, fields);
  case Kind::Choice:
    return Datum::choice(size, items);
  case Kind::List:
  case Kind::Dict:
  case Kind::Object: {
    Datum container = Datum::container(kind, items.front());
    container.cell()->frozen = isShared || !twins.empty();
    for (const std::shared_ptr<Cell> &twin : twins)
      twin->frozen = true;
    return container;
  }
  default:
    return kind;
  }
}

} // namespace kiln::ts
