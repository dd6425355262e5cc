#include "passes/precision/Settings.h"

namespace kiln::precision {

std::optional<Format> Format::parse(llvm::StringRef name) {
  std::optional<DType> dtype = parseDType(name);
  if (dtype == DType::I8)
    return Format{DType::BF16, 8};
  if (name.trim().equals_insensitive("int4") || name.trim().equals_insensitive("i4"))
    return Format{DType::BF16, 4};
  return dtype && isHalf(*dtype) ? std::optional(Format{*dtype}) : std::nullopt;
}

llvm::StringRef Format::name() const {
  return bits == 8 ? "int8" : bits == 4 ? "int4" : nameOf(half);
}

} // namespace kiln::precision
