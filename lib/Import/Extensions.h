#pragma once

namespace kiln {

/// Tells LibTorch of the operators that plugins added, so that it loads files that call them.
void declareAddedOperators();

} // namespace kiln
