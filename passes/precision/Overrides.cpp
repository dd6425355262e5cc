#include "passes/precision/Overrides.h"

#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Functions.h"
#include "dialects/kiln/Ops.h"
#include "lib/Support/CommandLine.h"
#include "passes/graph/ModulePaths.h"

using namespace mlir;

namespace kiln::precision {
namespace {

int longestMatch(ArrayRef<std::string> patterns, StringRef path) {
  int longest = 0;
  for (const std::string &pattern : patterns)
    longest = std::max(longest, matchedParts(pattern, path));
  return longest;
}

/// The kinds that have a class to override.
std::vector<std::string> allKinds(MLIRContext *context) {
  std::vector<std::string> kinds = {ReduceOp::getOperationName().split('.').second.str()};
  for (uint32_t number = 0; number <= getMaxEnumValForFunction(); ++number)
    if (auto function = Function(number); rulesOf(function).precision != PrecisionClass::None)
      kinds.push_back(stringifyEnum(function).str());
  for (RegisteredOperationName name : context->getRegisteredOperationsByDialect("kiln"))
    if (name.hasTrait<trait::AlwaysLow>() || name.hasTrait<trait::FollowsOperands>() ||
        name.hasTrait<trait::NeverLow>())
      kinds.push_back(name.stripDialect().str());
  return kinds;
}

std::vector<std::string> allPaths(ModuleOp module) {
  std::set<std::string> paths;
  module.walk([&](Operation *op) {
    StringRef path = modulePathOf(op->getLoc());
    while (!path.empty() && paths.insert(path.str()).second)
      path = path.contains('.') ? path.rsplit('.').first : "";
  });
  return {paths.begin(), paths.end()};
}

} // namespace

StringRef kindOf(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map ? stringifyEnum(map.getFunction()) : op->getName().stripDialect();
}

LogicalResult Overrides::verify(ModuleOp module) const {
  auto refuse = [&] { return emitError(UnknownLoc::get(module.getContext())); };
  std::vector<std::string> kinds = allKinds(module.getContext());
  for (const std::string &kind : llvm::concat<const std::string>(fp32Ops, halfOps))
    if (!llvm::is_contained(kinds, kind))
      return refuse() << "'" << kind << "' is no kind of op with a precision class"
                      << didYouMean(kind, kinds);
  std::vector<std::string> paths = allPaths(module);
  for (const std::string &pattern : llvm::concat<const std::string>(fp32Modules, halfModules))
    if (llvm::none_of(paths, [&](StringRef path) { return matchedParts(pattern, path) > 0; }))
      return refuse() << "the model computes nothing in a module named '" << pattern << "'"
                      << didYouMean(pattern, paths);
  for (auto [wide, low] : {std::pair{&fp32Ops, &halfOps}, {&fp32Modules, &halfModules}})
    for (const std::string &name : *wide)
      if (llvm::is_contained(*low, name))
        return refuse() << "'" << name << "' is to be both fp32 and half";
  return success();
}

PrecisionClass Overrides::classOf(Operation *op) const {
  if (llvm::is_contained(fp32Ops, kindOf(op)))
    return PrecisionClass::NeverLow;
  return llvm::is_contained(halfOps, kindOf(op)) ? PrecisionClass::AlwaysLow : precisionClassOf(op);
}

Overrides::Verdict Overrides::verdictOn(Operation *op) const {
  if (fp32Modules.empty() && halfModules.empty())
    return Verdict::None;
  StringRef path = modulePathOf(op->getLoc());
  int wide = longestMatch(fp32Modules, path);
  if (longestMatch(halfModules, path) > wide)
    return Verdict::Half;
  return wide > 0 ? Verdict::Fp32 : Verdict::None;
}

} // namespace kiln::precision
