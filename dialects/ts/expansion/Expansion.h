// What an operator's definition can ask of the pass that runs it.
#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln::ts {

class Datum;
struct Cell;

/// How an operator's results share memory with its arguments.
enum class Aliasing : uint8_t {
  /// Not at all.
  None,
  /// They are views of the first argument.
  View,
  /// As `reshape`: a view where the first argument's strides allow one, else a copy.
  IfViewable,
  /// As `contiguous`: the first argument if it is contiguous, else a copy.
  IfContiguous,
  /// As `as_strided`: they may show any of the first argument's memory, which must be contiguous
  /// from the start of its storage.
  OfStorage,
  /// They may share memory with any argument.
  Unknown,
};

/// Thrown by a definition, and caught by the pass that runs it.
struct Refusal {
  enum class Kind : uint8_t {
    /// PyTorch fails here too. In a run-time branch this becomes a run-time error.
    Invalid,
    /// PyTorch would go on, and Kiln cannot.
    Unsupported,
  };

  Kind kind;
  /// `{N}` stands for `values[N]`.
  std::string message;
  Shape values;

  std::string str() const;
};

/// One run of one operator's definition. Definitions reach the innermost live expansion of their
/// thread through the functions below.
class Expansion {
public:
  Expansion(mlir::OpBuilder &builder, mlir::Location location, DType defaultDType);
  Expansion(const Expansion &) = delete;
  Expansion &operator=(const Expansion &) = delete;
  virtual ~Expansion();

  static Expansion &current();

  /// The core tensor that stands for a `ts` tensor or run-time float.
  virtual mlir::Value import(mlir::Value value) = 0;
  virtual std::string freshSymbol(bool nonNegative) = 0;
  virtual bool decide(const Size &condition) = 0;
  /// The one value that `datum` is here, where it could be one of several.
  virtual Datum resolve(const Datum &datum);
  virtual void write(const std::shared_ptr<Cell> &cell, const Datum &contents);
  virtual void note(const llvm::Twine &text) {}
  /// Whether earlier checks, branches or declared bounds prove `condition`.
  virtual bool knows(const Size &condition) { return false; }

  Graph graph;
  DType defaultDType;
  /// The operator's name, which starts its error messages.
  llvm::StringRef name;
  Aliasing aliasing = Aliasing::None;
  /// Whether PyTorch's results are contiguous, given that the arguments are row-major.
  bool dense = false;

private:
  Expansion *enclosing;
};

inline Graph &graph() { return Expansion::current().graph; }
inline DType defaultDType() { return Expansion::current().defaultDType; }

/// Refuses what PyTorch refuses.
[[noreturn]] void reject(const llvm::Twine &message, llvm::ArrayRef<Size> values = {});
/// Refuses what PyTorch does and Kiln does not. `what` completes "no support for".
[[noreturn]] void unsupported(const llvm::Twine &what);
/// Rejects now if `condition` is provably false, else at run time if it is false then. `{N}` in the
/// message stands for `values[N]`.
void require(const Size &condition, const llvm::Twine &message, llvm::ArrayRef<Size> values = {});

/// Whether `condition` holds. If only the running program can tell, the operator is compiled once
/// for each answer, and its results may differ in rank. Prefer `select` and `require`.
bool decide(const Size &condition);
/// Whether `condition` is known to hold here. A "no" says nothing, so both answers must lead to
/// results of equal value.
bool isKnown(const Size &condition);
/// As `less`, `min` and `max`, but simplified by what is known here.
Size lessHere(const Size &a, const Size &b);
Size minHere(const Size &a, const Size &b);
Size maxHere(const Size &a, const Size &b);

/// A new symbol for the value of a 0-dim `i64` tensor.
Size bindInteger(mlir::Value tensor);
/// The same, for a value that is never negative, such as a count.
Size bindCount(mlir::Value tensor);

} // namespace kiln::ts
