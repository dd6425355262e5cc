// The weights are those that an artifact would prepare, and compiled code computes them here too.
#include "lib/Compiler/Folding.h"

#include "dialects/kiln/Weights.h"
#include "lib/Compiler/LoadedArtifact.h"
#include "lib/Support/Progress.h"
#include "passes/exec/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace kiln {
namespace {

class Folder {
public:
  explicit Folder(ModuleOp module)
      : module(module), symbols(module), weights(module.getOps<exec::WeightOp>()) {}

  LogicalResult fold(CompileForHost compileForHost) {
    if (weights.empty())
      return success();
    OwningOpRef<ModuleOp> maker = buildMaker();
    std::unique_ptr<LoadedArtifact> artifact =
        LoadedArtifact::of([&](StringRef path) { return succeeded(compileForHost(*maker, path)); });
    if (!artifact)
      return failure();
    for (auto [weight, value] : llvm::zip_equal(weights, artifact->run(0, {})))
      store(weight, std::move(value));
    module.walk([&](ReadOp read) {
      if (StringAttr name = renamed.lookup(read.getSymbolAttr().getAttr()))
        read.setSymbol(name);
    });
    eraseSources();
    return success();
  }

private:
  /// A module whose one method returns all the weights.
  OwningOpRef<ModuleOp> buildMaker() {
    OwningOpRef<ModuleOp> maker = ModuleOp::create(module.getLoc());
    maker.get()->setAttrs(module->getAttrDictionary());
    auto builder = ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), maker->getBody());
    for (ParamOp parameter : module.getOps<ParamOp>())
      builder.clone(*parameter);
    auto method = func::FuncOp::create(builder, "#fold", builder.getFunctionType({}, {}));
    builder.setInsertionPointToStart(method.addEntryBlock());
    auto values =
        llvm::map_to_vector(weights, [&](auto weight) { return compute(builder, weight); });
    func::ReturnOp::create(builder, values);
    method.setType(builder.getFunctionType({}, ValueRange(values)));
    return maker;
  }

  Value compute(ImplicitLocOpBuilder &builder, exec::WeightOp weight) {
    Block &body = symbols.lookup<func::FuncOp>(weight.getPrepare()).front();
    IRMapping mapping;
    for (auto [argument, source] : llvm::zip_equal(body.getArguments(), weight.getSources()))
      mapping.map(
          argument,
          ReadOp::create(builder, argument.getType(), cast<FlatSymbolRefAttr>(source)).getResult());
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping);
    return mapping.lookup(body.getTerminator()->getOperand(0));
  }

  void store(exec::WeightOp weight, HostTensor value) {
    ArrayAttr sources = weight.getSources();
    std::string name =
        (sources.empty() ? "table" : cast<FlatSymbolRefAttr>(sources[0]).getValue().str()) +
        ".folded";
    ArrayRef<char> bytes(reinterpret_cast<const char *>(value.bytes.data()), value.bytes.size());
    auto data =
        makeResource(name, weight.getType(),
                     HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, alignof(int64_t)));
    OpBuilder builder(module.getContext());
    auto constant = ParamOp::create(builder, weight.getLoc(), name, builder.getArrayAttr({}), data,
                                    /*buffer=*/false);
    renamed[weight.getSymNameAttr()] = symbols.insert(constant, module.getBody()->begin());
  }

  void eraseSources() {
    for (exec::WeightOp weight : weights) {
      if (Operation *prepare = symbols.lookup(weight.getPrepare()))
        symbols.erase(prepare);
      symbols.erase(weight);
    }
    SymbolTableCollection tables;
    SymbolUserMap users(tables, module);
    for (ParamOp parameter : llvm::make_early_inc_range(module.getOps<ParamOp>()))
      if (users.useEmpty(parameter))
        parameter.erase();
  }

  ModuleOp module;
  SymbolTable symbols;
  SmallVector<exec::WeightOp> weights;
  DenseMap<StringAttr, StringAttr> renamed;
};

} // namespace

LogicalResult foldWeights(ModuleOp module, CompileForHost compileForHost) {
  reportStep("folding the weights");
  PassManager passes(module->getName());
  passes.addPass(createHoistWeightsPass());
  try {
    return failed(passes.run(module)) ? failure() : Folder(module).fold(compileForHost);
  } catch (const std::exception &error) {
    return emitError(UnknownLoc::get(module.getContext()))
           << "--fold-weights: " << std::string(error.what());
  }
}

} // namespace kiln
