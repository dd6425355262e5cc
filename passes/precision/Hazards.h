// Finds the values that half precision is known to endanger.
#pragma once

#include "passes/precision/Range.h"

#include "mlir/IR/BuiltinOps.h"

namespace kiln::precision {

/// In rising order of the harm that they do: where two meet, the later one goes on.
enum class Hazard : uint8_t {
  None,
  /// A value with a tiny constant added, to keep it from zero.
  Epsilon,
  Tiny,
  /// Computed from weights, with a bound that is out of range but may be far too high.
  DoubtfulWeight,
  Integer,
  LongSum,
  Square,
  Exponential,
  LargeWeight,
  HugeConstant
};

/// Such as `a long sum`.
llvm::StringRef describe(Hazard hazard);

/// The steps of a normalisation that is written out by hand.
enum class Form : uint8_t { Plain, Squares, Norm, InverseNorm };

struct Fact {
  Range range;
  Hazard hazard = Hazard::None;
  /// Where the hazard arose.
  mlir::Operation *source = nullptr;
  Form form = Form::Plain;
  /// Whether it comes from parameters and constants alone. Any other value is an activation.
  bool isFixed = false;
};

class Hazards {
public:
  /// No hazard comes out of an op that `isTrusted` accepts. Fails if weights cannot be read.
  static mlir::FailureOr<Hazards> find(mlir::ModuleOp module, DType half,
                                       llvm::function_ref<bool(mlir::Operation *)> isTrusted);

  Fact of(mlir::Value value) const { return facts.lookup(value); }

private:
  llvm::DenseMap<mlir::Value, Fact> facts;
};

/// Whether mixed precision would narrow the operand, if its op went low.
bool isNarrowable(mlir::OpOperand &operand);

} // namespace kiln::precision
