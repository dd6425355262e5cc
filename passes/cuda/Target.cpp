#include "passes/cuda/Target.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::cuda {

llvm::Expected<Target> Target::named(llvm::StringRef name) {
  static constexpr Target kTargets[] = {{80, 81, 108},  {86, 81, 82},   {87, 81, 16},
                                        {89, 81, 128},  {90, 81, 132},  {100, 86, 148},
                                        {103, 88, 148}, {120, 87, 170}, {121, 88, 48}};
  std::vector<std::string> names;
  for (const Target &target : kTargets)
    if (names.emplace_back(target.name()) == name)
      return target;
  return llvm::createStringError("Kiln has no GPU architecture '" + name + "': choose one of " +
                                 llvm::join(names, ", "));
}

} // namespace kiln::cuda
