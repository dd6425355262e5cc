// What the user asks for.
#pragma once

#include "dialects/kiln/DType.h"
#include "passes/precision/Overrides.h"

namespace kiln::precision {

/// A narrow precision.
struct Format {
  /// The dtype of low ops. Beside integers, of those that have no weights.
  DType half = DType::F16;
  /// 8 or 4 where weights become integers, else 0.
  int bits = 0;

  /// Takes `int8` and `int4` as well as the names of the half dtypes.
  static std::optional<Format> parse(llvm::StringRef name);
  /// `f16`, `bf16`, `int8` or `int4`.
  llvm::StringRef name() const;
};

struct Settings {
  Format format;
  bool keepOutputDType = true;
  Overrides overrides;
};

} // namespace kiln::precision
