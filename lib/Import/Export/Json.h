// JSON as PyTorch writes it, with every access checked.
#pragma once

#include "llvm/Support/JSON.h"

namespace kiln::pt2 {

/// Refuses text that is above the limits on size and nesting. `what` names it in errors.
llvm::json::Value parseJson(llvm::StringRef text, llvm::StringRef what);

/// A part of a parsed document. Asking for what it does not hold throws, and names the field.
class Json {
public:
  using Field = std::pair<llvm::StringRef, Json>;

  Json(const llvm::json::Value &value, llvm::StringRef name) : value(&value), name(name) {}

  /// A field that is null counts as absent.
  std::optional<Json> find(llvm::StringRef key) const;
  Json operator[](llvm::StringRef key) const;
  /// Sorted by name.
  std::vector<Field> fields() const;
  /// The one field that a union has.
  Field choice() const;
  /// An array's. `count` is checked if it is given.
  std::vector<Json> items(std::optional<size_t> count = std::nullopt) const;

  bool is(llvm::json::Value::Kind kind) const { return value->kind() == kind; }
  bool boolean() const;
  int64_t integer() const;
  double real() const;
  llvm::StringRef string() const;

private:
  template <typename Found>
  auto expect(Found found, llvm::StringRef what) const -> std::decay_t<decltype(*found)>;
  const llvm::json::Object &object() const;
  [[noreturn]] void refuse(const llvm::Twine &expected) const;

  const llvm::json::Value *value;
  llvm::StringRef name;
};

} // namespace kiln::pt2
