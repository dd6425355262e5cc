#include "passes/graph/Functions.h"

#include "dialects/kiln/Symbols.h"
#include "kiln/accelerator.h"
#include "lib/Plugin/Dialects.h"
#include "passes/graph/Passes.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {
namespace {

constexpr size_t kDeepestCalls = 200;
constexpr int64_t kMostCopiedOps = 1'000'000;

using Renaming = llvm::StringMap<std::string>;

/// The attribute, of a string or of strings, by which `op` defines named sizes. Else empty.
StringRef definingAttribute(Operation *op) {
  return isa<BindOp>(op) ? "symbol" : isa<IfOp, WhileOp>(op) ? "defines" : "";
}

std::set<std::string> sizesDefinedIn(func::FuncOp function) {
  std::set<std::string> names;
  function.walk([&](Operation *op) {
    if (isa<ReadStateOp>(op))
      names.merge(symbolsUsedIn(op));
    else if (StringRef attribute = definingAttribute(op); !attribute.empty())
      op->getAttr(attribute).walk([&](StringAttr name) { names.insert(name.str()); });
  });
  return names;
}

void renameSizes(Operation *root, const Renaming &renaming) {
  auto rename = [&](const Size &size) {
    return size.substitute([&](StringRef name) {
      auto found = renaming.find(name);
      return found == renaming.end() ? std::nullopt : std::optional(Size::symbol(found->second));
    });
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](SizeAttr size) { return SizeAttr::get(size.getContext(), rename(size.getValue())); });
  replacer.addReplacement([&](ShapeAttr shape) {
    return ShapeAttr::get(shape.getContext(), llvm::map_to_vector<4>(shape.getValue(), rename));
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  root->walk([&](Operation *op) {
    if (StringRef attribute = definingAttribute(op); !attribute.empty())
      op->setAttr(attribute, op->getAttr(attribute).replace([&](StringAttr name) {
        return StringAttr::get(name.getContext(), renaming.lookup(name));
      }));
  });
}

/// A pass may have made it, and a kernel can reach nothing but its operands.
LogicalResult verifyRegion(func::FuncOp region) {
  WalkResult walk = region.walk([](Operation *op) -> WalkResult {
    if (isa<func::CallOp, ReadOp, ReadStateOp, WriteStateOp>(op))
      return op->emitOpError("cannot be in an accelerator's region, which has only its arguments");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module), sizeNames(symbolsUsedIn(module)) {}

  /// Callees come first, so that each is flattened once.
  LogicalResult flatten(func::FuncOp function) {
    SmallVector<func::CallOp> calls;
    if (!flattened.contains(function))
      function.walk([&](func::CallOp call) { calls.push_back(call); });
    callers.insert(function);
    for (func::CallOp call : calls) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      if (callers.contains(callee))
        return call.emitError() << "no support for recursion: @" << call.getCallee()
                                << " calls itself";
      if (callers.size() > kDeepestCalls)
        return call.emitError() << "calls nest more than " << kDeepestCalls << " deep";
      if (failed(flatten(callee)) || (!callee->hasAttr(kAccelerator) && failed(copy(callee, call))))
        return failure();
    }
    callers.erase(function);
    flattened.insert(function);
    return function->hasAttr(kAccelerator) ? verifyRegion(function) : success();
  }

private:
  std::string freshName(const std::string &name) {
    std::string fresh;
    do
      fresh = name + "." + std::to_string(++renamings);
    while (!sizeNames.insert(fresh).second);
    return fresh;
  }

  LogicalResult copy(func::FuncOp callee, func::CallOp call) {
    Renaming renaming;
    std::set<std::string> shared = symbolsUsedIn(call);
    for (const std::string &name : sizesDefinedIn(callee)) {
      if (shared.contains(name) || llvm::is_contained(inputSymbolsOf(callee), name))
        return call.emitError() << "@" << call.getCallee() << " defines the size '" << name
                                << "', so its arguments and results cannot have it";
      renaming[name] = freshName(name);
    }
    callee.getBody().walk([&](Operation *) { ++copiedOps; });
    if (copiedOps > kMostCopiedOps)
      return call.emitError() << "inlining the calls would copy more than " << kMostCopiedOps
                              << " ops";
    OpBuilder builder(call);
    IRMapping copies;
    copies.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      if (Operation *made = builder.clone(op, copies); !renaming.empty())
        renameSizes(made, renaming);
    for (auto [result, value] :
         llvm::zip_equal(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(copies.lookup(value));
    call.erase();
    return success();
  }

  SymbolTable symbols;
  std::set<std::string> sizeNames;
  DenseSet<Operation *> callers, flattened;
  int64_t copiedOps = 0, renamings = 0;
};

} // namespace

bool hasCalls(ModuleOp module) {
  return module.walk([](func::CallOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

LogicalResult inlineCalls(ModuleOp module) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  auto isPrivate = [](func::FuncOp function) { return function.isPrivate(); };
  if (!hasCalls(module) && llvm::none_of(functions, isPrivate))
    return success();
  Inliner inliner(module);
  for (func::FuncOp function : functions)
    if (function.isPublic() &&
        (failed(inliner.flatten(function)) || failed(verifySymbolsAreDefined(function))))
      return failure();

  DenseSet<StringAttr> used;
  for (Operation &op : module.getOps())
    if (auto function = dyn_cast<func::FuncOp>(op); !function || function.isPublic())
      op.walk([&](Operation *user) {
        user->getAttrDictionary().walk(
            [&](FlatSymbolRefAttr name) { used.insert(name.getAttr()); });
      });
  for (func::FuncOp function : functions)
    if (function.isPrivate() && !used.contains(function.getSymNameAttr()))
      function.erase();
  return success();
}

LogicalResult flattenGraph(ModuleOp module, StringRef pass) {
  if (failed(requireGraph(module, pass)) || failed(inlineCalls(module)))
    return failure();
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    if (!isOfAddedDialect(op) && !isa<func::CallOp>(op))
      return WalkResult::advance();
    return op->emitError() << "--" << pass << " needs core ops alone: run --kiln-partition and "
                           << "--kiln-offload first";
  });
  return failure(walk.wasInterrupted());
}

} // namespace kiln
