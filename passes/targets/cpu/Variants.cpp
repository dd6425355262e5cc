#include "passes/targets/cpu/Variants.h"

#include "passes/targets/cpu/Architecture.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;

namespace kiln::cpu {
namespace {

/// Each with the first name that it was given by.
using NamedTargets = SmallVector<std::pair<TargetAttr, std::string>, 0>;

StringRef vendorOf(TargetAttr target) { return architectureOf(target).vendorOf(target); }

/// The most capable first. Equals keep their order.
template <typename Item, typename TargetOf>
SmallVector<Item, 0> byCapability(SmallVector<Item, 0> items, TargetOf targetOf) {
  std::multimap<std::tuple<int64_t, size_t, StringRef>, Item, std::greater<>> ranked;
  for (Item &item : items) {
    TargetAttr target = targetOf(item);
    ranked.insert({{target.getVectorBytes(), target.getFeatures().size(), vendorOf(target)}, item});
  }
  return llvm::to_vector<0>(llvm::make_second_range(ranked));
}

SmallVector<StringRef> namesIn(StringRef list) {
  SmallVector<StringRef> names;
  llvm::SplitString(list, names, ",; \t\r\n");
  if (names.empty())
    return {list};
  auto isPortable = [](StringRef name) { return name.equals_insensitive("portable"); };
  if (llvm::any_of(names, isPortable))
    for (const Architecture *architecture : Architectures::all())
      names.append(architecture->portableCpus());
  llvm::erase_if(names, isPortable);
  return names;
}

llvm::Expected<NamedTargets> readList(StringRef list, MLIRContext *context) {
  llvm::MapVector<TargetAttr, std::string> targets;
  for (StringRef name : namesIn(list)) {
    llvm::Expected<TargetAttr> target = targetNamed(name, context);
    if (!target)
      return target.takeError();
    targets.try_emplace(*target, name);
    if (auto [first, firstName] = targets.front();
        first.getArchitecture() != target->getArchitecture())
      return llvm::createStringError("an artifact has one architecture, but '" + firstName +
                                     "' is " + first.getArchitecture() + " and '" + name + "' is " +
                                     target->getArchitecture());
  }
  return byCapability(targets.takeVector(), [](const auto &each) { return each.first; });
}

} // namespace

llvm::Expected<SmallVector<std::string>> listCpus(StringRef list, MLIRContext *context) {
  llvm::Expected<NamedTargets> targets = readList(list, context);
  if (!targets)
    return targets.takeError();
  return llvm::to_vector(llvm::make_second_range(*targets));
}

llvm::Expected<TargetAttr> targetAmong(StringRef name, StringRef peers, MLIRContext *context) {
  llvm::Expected<TargetAttr> target = targetNamed(name, context);
  if (!target || peers.empty())
    return target;
  llvm::Expected<NamedTargets> all = readList((peers + "," + name).str(), context);
  if (!all)
    return all.takeError();
  return target->withPeers(
      ArrayAttr::get(context, llvm::to_vector_of<Attribute>(llvm::make_first_range(*all))));
}

SmallVector<ModuleOp> distinctVariants(ArrayRef<ModuleOp> modules) {
  llvm::MapVector<std::pair<Attribute, StringRef>, ModuleOp> byNeeds;
  for (ModuleOp module : modules) {
    TargetAttr target = requiredBy(module);
    byNeeds[{target.getFeatures(), vendorOf(target)}] = module;
  }
  return byCapability(llvm::to_vector<0>(llvm::make_second_range(byNeeds)), requiredBy);
}

StringRef reservedFor(TargetAttr target, ArrayRef<TargetAttr> later) {
  auto hasTheSame = [&](TargetAttr other) { return other.getFeatures() == target.getFeatures(); };
  return llvm::any_of(later, hasTheSame) ? vendorOf(target) : "";
}

} // namespace kiln::cpu
