#pragma once

#include "dialects/ts/expansion/Scalar.h"

namespace kiln::ts {

/// A string, in which `{N}` stands for `values[N]`.
struct Text {
  std::string characters;
  Shape values;
  /// False where the real string shows something that this one cannot, such as a tensor.
  bool exact = true;
};

/// What the compiler knows of a TorchScript value. It is immutable, but a list, a dict or an
/// object refers to a `Cell`, whose contents may change.
class Datum {
public:
  enum class Kind : uint8_t {
    None,
    Scalar,
    /// A Python scalar that a trace recorded as a 0-dim tensor.
    Boxed,
    Text,
    Tensor,
    Tuple,
    List,
    Dict,
    Object,
    /// The contents of a list whose length is known only at run time: a tensor, one row per item.
    Rows,
    /// Item number `tag()` of `parts()`, which differ too much to be described as one.
    Choice,
    /// A value that nothing reads.
    Undefined,
    /// A value that depends on something unsupported.
    Unknown,
  };

  Datum(Kind kind = Kind::None);
  Datum(const Scalar &scalar);
  /// A tensor that the current expansion made, even if it only copies an argument.
  Datum(const Tensor &tensor);
  Datum(Text text);

  /// The very tensor that the program already has, where PyTorch returns the same object.
  static Datum itself(const Tensor &tensor);
  static Datum boxed(const Scalar &scalar);
  static Datum tuple(std::vector<Datum> items, std::vector<std::string> fields = {});
  /// A new list, dict or object. A dict holds alternating keys and values, and an object a tuple
  /// with fields.
  static Datum container(Kind kind, const Datum &contents);
  static Datum list(std::vector<Datum> items);
  /// `itemKind` is set where the items are Python scalars. Where they may differ in shape, they are
  /// padded, and the one item of `extents` is an `i64` tensor with the sizes of each.
  static Datum rows(const Tensor &tensor, std::optional<Scalar::Kind> itemKind,
                    std::vector<Datum> extents = {});
  static Datum choice(const Size &tag, std::vector<Datum> alternatives);

  Kind kind() const { return valueKind; }
  bool is(Kind kind) const { return valueKind == kind; }
  bool isNumber() const { return is(Kind::Scalar) || is(Kind::Boxed); }
  bool isContainer() const { return is(Kind::List) || is(Kind::Dict) || is(Kind::Object); }
  /// Such as "a list", for messages.
  llvm::StringRef describe() const;

  // Each of these refuses a value of another kind.
  const Scalar &scalar() const;
  const Text &text() const;
  /// A boxed scalar becomes a 0-dim tensor.
  Tensor tensor() const;
  /// A tensor or a number, as a tensor of `dtype`.
  Tensor to(DType dtype) const;
  const std::shared_ptr<Cell> &cell() const;
  /// The items of a tuple or a container.
  std::vector<Datum> items() const;
  /// Replaces the items of a container.
  void assign(std::vector<Datum> items) const;

  /// The items of a tuple, the alternatives of a choice, or the extents of rows.
  llvm::ArrayRef<Datum> parts() const;
  llvm::ArrayRef<std::string> fields() const;
  const Size &tag() const;
  std::optional<Scalar::Kind> itemKind() const;

  /// Whether two values are provably the same. Tensors and containers must be one object.
  bool isSameAs(const Datum &other) const;

private:
  struct Payload;

  Datum(Kind kind, Payload payload);
  void expect(bool holds, llvm::StringRef what) const;

  Kind valueKind;
  std::shared_ptr<const Payload> payload;
};

struct Cell {
  explicit Cell(Datum contents);

  /// A count that later cells do not fall below, and earlier ones do.
  static uint64_t now();

  Datum contents;
  uint64_t birth;
  /// Whether another cell may stand for the same container, so that neither may change.
  bool frozen = false;
};

} // namespace kiln::ts
