#include "dialects/ts/expansion/Expansion.h"

#include "dialects/ts/expansion/Datum.h"

namespace kiln::ts {
namespace {

thread_local Expansion *innermost = nullptr;

std::string withOperatorName(const llvm::Twine &message) {
  llvm::StringRef name = Expansion::current().name.split('.').first;
  return name.empty() ? message.str() : (name + ": " + message).str();
}

} // namespace

std::string Refusal::str() const {
  std::string text = message;
  for (auto [index, value] : llvm::enumerate(values)) {
    std::string marker = "{" + std::to_string(index) + "}";
    for (size_t at = text.find(marker); at != std::string::npos; at = text.find(marker, at))
      text.replace(at, marker.size(), value.str());
  }
  return text;
}

Expansion::Expansion(mlir::OpBuilder &builder, mlir::Location location, DType defaultDType)
    : graph(builder, location), defaultDType(defaultDType),
      enclosing(std::exchange(innermost, this)) {}

Expansion::~Expansion() { innermost = enclosing; }

Expansion &Expansion::current() {
  assert(innermost && "no operator is being expanded");
  return *innermost;
}

Datum Expansion::resolve(const Datum &datum) { return datum; }

void Expansion::write(const std::shared_ptr<Cell> &cell, const Datum &contents) {
  unsupported("changing a list or a dict after type inference");
}

void reject(const llvm::Twine &message, llvm::ArrayRef<Size> values) {
  throw Refusal{Refusal::Kind::Invalid, withOperatorName(message), Shape(values)};
}

void unsupported(const llvm::Twine &what) {
  throw Refusal{Refusal::Kind::Unsupported, what.str(), {}};
}

void require(const Size &condition, const llvm::Twine &message, llvm::ArrayRef<Size> values) {
  if (condition == 0)
    reject(message, values);
  if (!condition.isConstant())
    graph().check(condition, withOperatorName(message), values);
}

bool decide(const Size &condition) {
  return condition.isConstant() ? condition != 0 : Expansion::current().decide(condition);
}

bool isKnown(const Size &condition) {
  return condition.isConstant() ? condition != 0 : Expansion::current().knows(condition);
}

Size lessHere(const Size &a, const Size &b) {
  Size condition = less(a, b);
  return isKnown(negate(condition)) ? 0 : isKnown(condition) ? 1 : condition;
}

Size minHere(const Size &a, const Size &b) {
  return isKnown(lessOrEqual(a, b)) ? a : isKnown(lessOrEqual(b, a)) ? b : min(a, b);
}

Size maxHere(const Size &a, const Size &b) {
  return isKnown(lessOrEqual(b, a)) ? a : isKnown(lessOrEqual(a, b)) ? b : max(a, b);
}

Size bindInteger(mlir::Value tensor) {
  return graph().bind(Expansion::current().freshSymbol(/*nonNegative=*/false), tensor);
}

Size bindCount(mlir::Value tensor) {
  return graph().bind(Expansion::current().freshSymbol(/*nonNegative=*/true), tensor);
}

} // namespace kiln::ts
