#pragma once

namespace c10 {
struct FunctionSchema;
} // namespace c10

namespace kiln {

/// Tells LibTorch of the operators that plugins and `--extern` added, so that it loads files that
/// call them.
void declareAddedOperators();

/// Whether a plugin added this very overload.
bool isAdded(const c10::FunctionSchema &schema);

/// Whether an operator's name would have it taken for the in-place form of another, though it does
/// not write to its first argument alone.
bool onlyLooksInPlace(const c10::FunctionSchema &schema);

} // namespace kiln
