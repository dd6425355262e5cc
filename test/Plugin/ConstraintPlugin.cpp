// A plugin that gives PDLL two constraints.

#include "kiln/plugin.h"

KILN_PLUGIN() {
  kiln::addConstraint(
      "FitsIn", [](mlir::ValueRange values, llvm::ArrayRef<mlir::Attribute> limits) {
        std::optional<int64_t> bytes = kiln::bytesOf(values[0].getType()).constant();
        return bytes && *bytes <= mlir::cast<mlir::IntegerAttr>(limits[0]).getInt();
      });
  kiln::addConstraint("Throws", [](auto, auto) -> bool { throw std::runtime_error("oops"); });
}
