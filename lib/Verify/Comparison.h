// Runs an artifact beside LibTorch, and looks into the results that differ. Failures are thrown.
#pragma once

#include "lib/Compiler/Compiler.h"
#include "lib/Compiler/LoadedArtifact.h"
#include "lib/Import/Reference.h"
#include "lib/Verify/Example.h"
#include "lib/Verify/RandomResults.h"

namespace kiln::verify {

/// What is being compiled, and how.
struct Subject {
  llvm::StringRef path;
  const ImportOptions &importOptions;
  const CompileOptions &options;
  mlir::MLIRContext &context;
  RandomResults random;

  std::unique_ptr<Reference> load() const;
  /// The error that a result has, and that it may have.
  double errorOf(const HostTensor &actual, const HostTensor &expected, double leastScale = 0) const;
  double boundFor(const HostTensor &expected) const;
  /// Whether the user has asked that such a result be half.
  bool narrows(const HostTensor &expected) const;

  /// If so, floats that are beyond their bound are compared by their magnitudes.
  bool hasOpenSigns = false;
  /// Whether what is compiled is IR, and not `path` itself.
  bool isEdited = false;
};

/// Whether a model computes eigenvectors or singular vectors, whose signs PyTorch leaves open.
bool leavesSignsOpen(mlir::ModuleOp module);

struct Call {
  size_t method;
  Tensors inputs;
};

/// A call's *results* are its outputs, and then each of its inputs as it left them.
Tensors resultsOf(Reference &reference, const Call &call);
/// A list of run-time length is a result for each item. `sources` gets the output or the input that
/// each result comes from, counted as `RandomResults` counts them.
Tensors resultsOf(LoadedArtifact &artifact, const Call &call,
                  std::vector<size_t> *sources = nullptr);
/// Such as `output0 of 'forward'`, for one of `count` results.
std::string nameOfResult(const manifest::MethodT &method, size_t result, size_t count);
/// These follow such a name.
std::string describeTypes(const HostTensor &actual, const HostTensor &expected);
std::string describeError(double error, double bound);

/// How far each result of the last of `calls` moves in LibTorch itself, when the weights and the
/// inputs move by a few rounding errors.
std::vector<double> driftOf(const Subject &subject, llvm::ArrayRef<Call> calls);

/// A sentence on where the last of `calls` first goes wrong, or nothing. It compiles the model
/// again, with the result of each submodule as an output.
std::string findCulprit(const Subject &subject, llvm::ArrayRef<Call> calls);

} // namespace kiln::verify
