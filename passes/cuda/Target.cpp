#include "passes/cuda/Target.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::cuda {

llvm::Expected<Target> Target::named(llvm::StringRef name) {
  static constexpr Target kTargets[] = {{80, 81, 108},  {86, 81, 82},   {87, 81, 16},
                                        {89, 81, 128},  {90, 81, 132},  {100, 86, 148},
                                        {103, 88, 148}, {120, 87, 170}, {121, 88, 48}};
  std::vector<std::string> names;
  // Also as people write it: `SM_90`, `sm90`, `90` or `9.0`.
  std::string digits = name.trim().lower();
  llvm::erase_if(digits, [](char c) { return c == '_' || c == '.'; });
  for (const Target &target : kTargets) {
    std::string capability = std::to_string(target.capability);
    if (digits == capability || digits == "sm" + capability)
      return target;
    names.push_back(target.name());
  }
  return llvm::createStringError("Kiln has no GPU architecture '" + name + "': choose one of " +
                                 llvm::join(names, ", "));
}

} // namespace kiln::cuda
