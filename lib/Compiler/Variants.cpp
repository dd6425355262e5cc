#include "lib/Compiler/Variants.h"

#include "lib/Compiler/MachineCode.h"
#include "lib/Runtime/Execution/Host.h"
#include "lib/Support/Progress.h"
#include "passes/exec/SharedWeights.h"
#include "passes/targets/common/Modules.h"
#include "passes/targets/common/Program.h"
#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/Variants.h"

using namespace mlir;

namespace kiln {

/// For all but the last, and without their code.
static Variants describeVariants(ArrayRef<ModuleOp> modules) {
  SmallVector<cpu::TargetAttr> targets = llvm::map_to_vector(modules, cpu::requiredBy);
  Variants variants;
  for (auto [i, target] : llvm::enumerate(llvm::drop_end(targets))) {
    manifest::VariantT &variant = *variants.emplace_back(std::make_unique<manifest::VariantT>());
    variant.cpu = target.getName();
    for (StringRef feature : target.getFeatures().getAsValueRange<StringAttr>())
      variant.cpu_features.push_back(feature.str());
    variant.vendor = cpu::reservedFor(target, ArrayRef(targets).drop_front(i + 1));
  }
  return variants;
}

ModuleOp variantUsedHere(ArrayRef<ModuleOp> modules) {
  manifest::ManifestT manifest;
  manifest.architecture = cpu::requiredBy(modules.back()).getArchitecture();
  manifest.variants = describeVariants(modules);
  auto chosen = std::ranges::find(manifest.variants, runtime::chooseVariant(manifest),
                                  &Variants::value_type::get);
  return modules[chosen - manifest.variants.begin()];
}

FailureOr<Variants> generateVariants(ArrayRef<ModuleOp> modules,
                                     function_ref<LogicalResult(ModuleOp)> generate) {
  Variants variants = describeVariants(modules);
  ModuleOp home = modules.back();
  exec::shareWeights(home, modules.drop_back());
  if (failed(generate(home)))
    return failure();
  for (auto [module, variant] : llvm::zip(modules, variants)) {
    handOnTables(home, module);
    if (failed(generate(module)))
      return failure();
    handOnTables(module, home);
    reportStep("generating machine code for " + variant->cpu);
    FailureOr<std::string> code =
        generateCode(codeOf(module, program::kCode), cast<cpu::TargetAttr>(exec::targetOf(module)),
                     CodeForm::SharedObject);
    if (failed(code))
      return failure();
    variant->code.assign(code->begin(), code->end());
  }
  return variants;
}

} // namespace kiln
