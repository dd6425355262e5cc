#pragma once

namespace kiln {

/// Gives a LibTorch without XNNPACK the classes and the operators that `optimize_for_mobile`
/// writes, so that it can load such a file, and run it for `--verify`.
void declareMobileLayers();

} // namespace kiln
