// Adds operators, passes, dialects and accelerators to Kiln, from a shared library that `--plugin`
// loads:
//
//   KILN_PLUGIN() { kiln::addOperator("demo::twice(Tensor x) -> Tensor", ...); }
//
// A program that links Kiln's libraries calls the same functions before it imports a model.
#pragma once

#include "dialects/ts/expansion/Operator.h"
#include "kiln/accelerator.h"
#include "kiln/dialects.h"
#include "kiln/version.h"

#include "mlir/Pass/PassRegistry.h"

namespace kiln {

/// `schema` is in PyTorch's notation, and lets a file that calls the operator load without the
/// operator's own library. Throws `std::invalid_argument` unless its name has a namespace.
ts::Operator &addOperator(llvm::StringRef schema, ts::Promotion promotion,
                          ts::Definition definition);

/// `kiln-compile` runs the pass on the simplified `kiln` dialect, before mixed precision.
/// The pass's argument becomes a flag, which runs it in `kiln-opt`, and in both takes its options.
/// Throws `std::invalid_argument` if that starts
/// with `kiln-`.
void addGraphPass(const mlir::PassAllocatorFunction &create);

/// Lets a PDLL file that declares `name`, as in `Constraint FitsChip(x: Value, limit: Attr);`, use
/// it. `holds` gets the values, with an op's results in its place, and then the attributes. Throws
/// `std::invalid_argument` if the name has been added already.
void addConstraint(llvm::StringRef name,
                   std::function<bool(mlir::ValueRange, llvm::ArrayRef<mlir::Attribute>)> holds);

/// The tools can then read these dialects, and a graph may have their ops until an accelerator
/// takes them. Throws `std::invalid_argument` for the name of one of Kiln's own.
void addDialects(const mlir::DialectRegistry &dialects);

template <typename Dialect>
void addDialect() {
  mlir::DialectRegistry dialects;
  dialects.insert<Dialect>();
  addDialects(dialects);
}

} // namespace kiln

#define KILN_PLUGIN()                                                                              \
  extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT const char *kilnPluginRelease() {                   \
    return KILN_RELEASE;                                                                           \
  }                                                                                                \
  extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT void kilnPluginInit()
