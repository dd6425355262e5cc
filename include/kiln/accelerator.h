// Hands parts of a model to another compiler. The manual is docs/offloading.md.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <functional>
#include <optional>
#include <string>

namespace kiln {

/// On an argument of a region: it depends on weights alone, and is prepared once.
inline constexpr llvm::StringLiteral kWeightArgument = "kiln.weight";
/// On a private function that is a region: the `symbol` of the accelerator that is to compile it.
inline constexpr llvm::StringLiteral kAccelerator = "kiln.accelerator";

struct Accelerator {
  /// The run-time half, which is a `kiln_kernel`. Its inputs are a region's bytes, as a 1-D `u8`
  /// tensor, and then the region's arguments. Its outputs are the region's results.
  std::string symbol;
  /// Whether the accelerator can compute `op`, which this must not change.
  std::function<bool(mlir::Operation *op)> takes;
  /// Gives the bytes to store for a region, or `std::nullopt` to leave that to Kiln. `region` is a
  /// copy, which this may change. An error diagnostic, or a `std::exception`, fails the job.
  std::function<std::optional<std::string>(mlir::func::FuncOp region)> compile;
};

/// Accelerators choose in the order in which they were added. Throws `std::invalid_argument` if
/// a member is missing, or if the symbol is taken.
void addAccelerator(Accelerator accelerator);

} // namespace kiln
