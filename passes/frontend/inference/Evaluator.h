// The partial evaluator. It walks imported code, works out what it can, and writes the rest into a
// new block.
#pragma once

#include "dialects/ts/expansion/Writers.h"
#include "passes/frontend/Calls.h"
#include "passes/frontend/inference/Facts.h"
#include "passes/frontend/inference/Report.h"

namespace kiln::ts {

/// Thrown where the program fails for certain. A run-time branch turns it into a check.
struct Failure {
  Refusal refusal;
  mlir::Location location;
};

/// Tells what existed before a branch, a loop or a call began from what was made inside it.
struct Boundary {
  bool sees(const Size &size) const;
  bool sees(mlir::Value value) const { return llvm::is_contained(blocks, value.getParentBlock()); }
  bool sees(const Cell &cell) const { return cell.birth < firstCell; }

  llvm::SmallVector<mlir::Block *> blocks;
  uint64_t firstCell = 0;
  /// The evaluator numbers its symbols from 1, and the user's count as 0.
  unsigned firstSymbol = 0;
};

/// What the evaluators of a module's methods have in common.
struct Setting {
  DType defaultDType;
  Facts facts;
  /// Whether a long loop of fixed length may stay a loop.
  bool mayKeepLoops = true;
  bool hasKeptLoop = false;
  Report report;
};

class Layouts;

class Evaluator {
public:
  using Datums = std::vector<Datum>;

  Evaluator(Setting &setting, mlir::Block &entry, mlir::Location location);

  /// Returns the operands of the block's terminator.
  Datums evaluate(mlir::Block &block, llvm::ArrayRef<Datum> arguments);
  /// Runs an operator, and writes the call if it leaves work for run time.
  Datum call(llvm::StringRef callee, llvm::ArrayRef<Datum> arguments);
  /// `datum`, without the alternatives that cannot be the case here.
  Datum narrow(const Datum &datum) const;
  /// A new symbol, such as `n.3` or `$n.3`.
  std::string freshSymbol(bool nonNegative);

  /// Enables gradients if `method` asks for any. Every other method runs as under `no_grad`.
  void startAutograd(mlir::Operation *method);

  CallBuilder builder;
  /// The value of each `ts.state` is the contents of a cell.
  llvm::DenseMap<mlir::StringAttr, std::shared_ptr<Cell>> states;

private:
  class Trial;
  struct Path;
  using Writes = std::vector<std::pair<std::shared_ptr<Cell>, Datum>>;

  /// What holds along one path through the program, apart from the contents of cells.
  struct Knowledge {
    Facts facts;
    /// The tensors whose shape has been changed in place, as by `unsqueeze_`.
    llvm::DenseMap<mlir::Value, mlir::Value> reshaped;
    /// The tensors of one element whose value is known, each with the `epoch` in which it was.
    llvm::DenseMap<mlir::Value, std::pair<Scalar, unsigned>> numbers;
    /// The symbols that stand for long sizes, by the text of those.
    std::map<std::string, Size> names;
  };

  // Evaluator.cpp
  Datums evaluate(mlir::Operation *op, const Datums &operands);
  Datums evaluateOrReport(mlir::Operation *op);
  /// As `call`, but also for the operators that take more than running a definition.
  Datum callFromProgram(llvm::StringRef name, llvm::ArrayRef<Datum> arguments);
  Datum makeDict(DictOp op, const Datums &entries);
  Datums unpack(const Datum &sequence, size_t count);
  Datum getAttribute(const Datum &object, llvm::StringRef name);
  void setAttribute(const Datum &object, llvm::StringRef name, const Datum &value);
  Datum read(ReadOp op);
  void write(const std::shared_ptr<Cell> &cell, const Datum &contents);
  /// As `write`, for contents that the program has already been allowed to give the cell.
  void store(const std::shared_ptr<Cell> &cell, const Datum &contents);

  // Operators.cpp
  /// Runs `body` in an expansion, once for each answer to what only the running program can tell.
  Datum attempt(llvm::function_ref<Datum(Trial &)> body);
  Datum inspect(llvm::function_ref<Datum()> body);
  Datum expand(Trial &trial, const Callee &callee, llvm::ArrayRef<Datum> arguments);
  Size shortened(const Size &size, const Trial &trial);
  std::optional<Scalar> numberIn(mlir::Value tensor) const;
  bool mayBeAnOlderTensor(mlir::Value tensor) const;
  void requireKnownIdentity(const Datum &a, const Datum &b) const;
  void reshapeInPlace(mlir::Value tensor, mlir::Value view);

  // Autograd.cpp
  /// The result, if `name` is one of the operators that talk to autograd, and that is in use.
  std::optional<Datum> callAutograd(llvm::StringRef name, llvm::ArrayRef<Datum> arguments);
  Datum queryRequiresGrad(const Datum &tensor);
  Datum setRequiresGrad(const Datum &tensor, const Datum &flag);
  Datum takeGradients(llvm::ArrayRef<Datum> arguments);
  /// The arguments to write for a call: under `no_grad`, detached ones.
  Datums seenByAutograd(llvm::StringRef callee, const Datums &arguments, bool writes);

  // RunningStatistics.cpp
  /// The result, if this is a normalisation that updates its running statistics.
  std::optional<Datum> callInTraining(llvm::StringRef name, llvm::ArrayRef<Datum> arguments);

  // ComplexCalls.cpp
  /// Nothing, unless the call is on complex values and its operator has a form for them.
  std::optional<Datum> callOnComplex(const Callee &callee, llvm::StringRef name,
                                     llvm::ArrayRef<Datum> given);

  // WritingCalls.cpp
  Datum callWriter(const Writer &writer, llvm::ArrayRef<Datum> arguments);

  // Draws.cpp
  Datum draw(llvm::StringRef callee, Datums arguments);

  // ControlFlow.cpp
  Boundary boundary() const { return {openBlocks, Cell::now(), symbolCount + 1}; }
  /// An int or a bool. An unknown one is a new symbol, so that evaluation can go on.
  Size integerOf(const Datum &datum, bool asCondition);
  Datum branch(const Size &condition, llvm::function_ref<Datum(bool)> side);
  Datums loop(LoopOp op, const Datums &operands);
  Datums keepLoop(LoopOp op, int64_t done, const Size &trips, const Datums &carried);
  void follow(Path &path, llvm::function_ref<void()> body);
  void explore(Path &path, llvm::function_ref<Datum()> body);
  Datum merge(const Size &condition, llvm::MutableArrayRef<Path> paths);
  /// Returns the first item of `all`, and stores the others in `cells`.
  Datum storeContents(const Datum &all, llvm::ArrayRef<std::shared_ptr<Cell>> cells);
  Datum continueAfterFailure(const Size &fails, Path &dead, Path &live);
  void emitWithoutResults(const Size &condition, llvm::MutableArrayRef<Path> paths);

  Setting &setting;
  Knowledge knowledge;
  /// Made when an operator first needs it.
  std::shared_ptr<Layouts> layouts;
  llvm::DenseMap<mlir::Value, Datum> environment;
  llvm::SmallVector<mlir::Block *> openBlocks;
  llvm::DenseMap<mlir::Attribute, mlir::Value> reads;
  mlir::Operation *lastRead = nullptr;
  /// Holds whether gradients are enabled. Null in a method that takes none.
  std::shared_ptr<Cell> gradMode;
  mlir::Value randomKey;
  std::shared_ptr<Cell> drawCount = std::make_shared<Cell>(Scalar::integer(0));
  /// The earlier contents of each cell that was written inside a branch or a loop.
  Writes journal;
  mlir::Operation *current = nullptr;
  unsigned symbolCount = 0;
  size_t callCount = 0;
  /// Goes up wherever a tensor of one element may change.
  unsigned epoch = 0;
  /// Whether this is inside a loop that could have been unrolled.
  bool inKeptLoop = false;
};

} // namespace kiln::ts
