// Kiln's passes and pipelines.
#pragma once

namespace kiln {

/// Lets `mlir::parsePassPipeline` find each by its `kiln-opt` flag, as in
/// "kiln-frontend,kiln-simplify".
void registerAllPasses();

} // namespace kiln
