// `kiln.pdll`: what a user's rewrites can call. docs/rewriting.md lists it.
#pragma once

#include "dialects/kiln/Graph.h"

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace kiln::pdll {

/// What a variable of a pattern stands for. An op comes with its results.
struct Entity {
  static Entity of(mlir::Operation *op) { return {.op = op, .values = op->getResults()}; }

  bool operator==(const Entity &) const = default;

  mlir::Operation *op = nullptr;
  llvm::SmallVector<mlir::Value, 1> values;
  llvm::SmallVector<mlir::Type, 1> types;
  mlir::Attribute attribute;
};

/// A library function was given what it cannot take. The text continues the function's name.
struct Misuse : std::invalid_argument {
  explicit Misuse(const llvm::Twine &text) : invalid_argument(text.str()) {}
};

/// The arguments of a call, which fit its declaration. Each way to read one may throw `Misuse`.
class Arguments {
public:
  explicit Arguments(llvm::ArrayRef<Entity> all) : all(all) {}

  mlir::Value tensor(size_t position) const;
  mlir::ValueRange tensors(size_t position) const;
  mlir::Attribute attribute(size_t position) const { return all[position].attribute; }
  double number(size_t position) const;
  int64_t integer(size_t position) const;
  llvm::SmallVector<int64_t> integers(size_t position) const;
  llvm::StringRef text(size_t position) const;
  DType dtype(size_t position) const;
  /// Of the first argument. A negative one counts from the end.
  int64_t dim(size_t position) const { return wrap(integer(position)); }
  llvm::SmallVector<int64_t> dims(size_t position) const;

  llvm::ArrayRef<Entity> all;

private:
  int64_t wrap(int64_t dim) const;
};

/// A function in C++. `parameters` has a letter for each: `v` for a `Value`, `r` for a
/// `ValueRange`, and `a` for an `Attr`.
struct Constraint {
  std::string name;
  std::string parameters;
  std::function<bool(const Arguments &)> holds;
  /// What a near miss says of one that only the library calls, whose name would tell nothing.
  llvm::StringRef otherwise = "";
};

struct Builder {
  std::string name;
  std::string parameters;
  std::function<mlir::Value(const Arguments &, Graph &)> build;
  /// Whether the caller gets the op that defines the value, which has several results.
  bool givesOp = false;
};

const std::vector<Constraint> &constraints();
const std::vector<Builder> &builders();

/// The name by which the library knows a function of `kiln.map`, such as `Add`.
std::string nameOf(Function function);
std::vector<Function> allFunctions();

/// A definition in `kiln.pdll`. None uses another whose name a user might have taken.
struct Definition {
  std::string name;
  std::string text;
};
std::vector<Definition> library();

/// Checks a call from PDL to native code against the library and the plugins' constraints.
mlir::LogicalResult checkCall(mlir::Operation *call, llvm::StringRef name);

/// These two report a `Misuse` at `call`.
mlir::FailureOr<bool> callConstraint(mlir::Operation *call, llvm::StringRef name,
                                     const Arguments &arguments);
mlir::FailureOr<Entity> callBuilder(mlir::Operation *call, llvm::StringRef name,
                                    const Arguments &arguments, Graph &graph);

} // namespace kiln::pdll
