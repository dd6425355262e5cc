#include "lib/Compiler/Packaging.h"

#include "dialects/kiln/Weights.h"
#include "kiln/version.h"
#include "lib/Compiler/Methods.h"
#include "lib/Plugin/Externs.h"
#include "lib/Runtime/Weights/NewArtifact.h"
#include "lib/Support/Progress.h"
#include "passes/precision/Passes.h"
#include "passes/targets/common/Program.h"
#include "passes/targets/cpu/Architecture.h"

using namespace mlir;

namespace kiln {
namespace {

/// Sources up to this size are kept, so that a partial `state_dict` need not repeat them.
constexpr int64_t kKeptBytes = int64_t{16} * 1024;

bool isWorthKeeping(ParamOp parameter) {
  // No checkpoint has the constants, nor the buffers that are not persistent.
  bool mayBeMissing = parameter.getNames().empty() || parameter.getBuffer();
  return mayBeMissing || bytesOf(parameter.getData().getType()).constantTerm() <= kKeptBytes;
}

FailureOr<std::string> generateForThisMachine(ModuleOp code) {
  llvm::Expected<cpu::TargetAttr> native = cpu::targetNamed("native", code.getContext());
  if (!native)
    return code.emitError(toString(native.takeError()));
  return generateCode(code, cast<cpu::TargetAttr>(native->host()), CodeForm::SharedObject);
}

class Package {
public:
  Package(ModuleOp module, const Backend &backend, DeviceCode device, Variants variants)
      : module(module), symbols(module) {
    manifest.compiler_version = KILN_RELEASE;
    manifest.target = backend.name();
    manifest.gpu = std::move(device.gpu);
    manifest.variants = std::move(variants);
    manifest.architecture = device.cpu.getArchitecture();
    manifest.cpu = device.cpu.getName();
    for (StringRef feature : device.cpu.getFeatures().getAsValueRange<StringAttr>())
      manifest.cpu_features.push_back(feature.str());
    auto format = module->getAttrOfType<StringAttr>(precision::kFormat);
    manifest.precision = !format ? "original" : format == "f16" ? "fp16" : format.str();
    manifest.calibrated = module->hasAttr(precision::kCalibrated);
    manifest.edits_in_place = module->hasAttr(program::kEditsInPlace);
  }

  LogicalResult write(StringRef code, StringRef prepareCode, StringRef prepareHere,
                      StringRef path) {
    for (exec::ProgramOp method : module.getOps<exec::ProgramOp>())
      if (!exec::preparesWeights(method) && !manifest.methods.emplace_back(describeMethod(method)))
        return failure();
    for (ParamOp parameter : module.getOps<ParamOp>())
      addParameter(parameter);
    for (auto name : listed<FlatSymbolRefAttr>(program::kWeights))
      addWeight(name);
    for (auto name : listed<FlatSymbolRefAttr>(program::kStates))
      addState(symbols.lookup<StateOp>(name.getAttr()));
    for (auto site : listed<DictionaryAttr>(program::kSites))
      addSite(site);
    if (failed(findData()))
      return failure();
    try {
      if (suppliedKernels())
        runtime::resolveKernels(runtime::externalSymbols(manifest), suppliedKernels());
      runtime::writeArtifact(path.str(), std::move(manifest), std::as_bytes(std::span(code)),
                             std::as_bytes(std::span(prepareCode)), views, keep,
                             std::as_bytes(std::span(prepareHere)), suppliedKernels());
    } catch (const std::exception &error) {
      return emitError(UnknownLoc::get(module.getContext()), error.what());
    }
    return success();
  }

private:
  template <typename Element>
  SmallVector<Element> listed(StringRef attribute) {
    return llvm::to_vector(module->getAttrOfType<ArrayAttr>(attribute).getAsRange<Element>());
  }

  template <typename Entry>
  static Entry &addTyped(std::vector<std::unique_ptr<Entry>> &list, ShapedType type) {
    Entry &entry = *list.emplace_back(std::make_unique<Entry>());
    entry.dtype = static_cast<manifest::DType>(dtypeOf(type));
    entry.shape = type.getShape().vec();
    return entry;
  }

  void addParameter(ParamOp op) {
    manifest::ParameterT &parameter = addTyped(manifest.parameters, op.getData().getShapedType());
    for (StringRef name : op.getNames().getAsValueRange<StringAttr>())
      parameter.names.push_back(name.str());
    parameter.buffer = op.getBuffer();
    numbers[op.getSymNameAttr()] = parameters.size();
    parameters.push_back(op);
    views.push_back({parameter.dtype, parameter.shape, nullptr});
    keep.push_back(false);
  }

  void addWeight(FlatSymbolRefAttr name) {
    if (auto parameter = symbols.lookup<ParamOp>(name.getAttr())) {
      addTyped(manifest.weights, parameter.getData().getShapedType()).sources = {
          numbers[name.getAttr()]};
      keep[numbers[name.getAttr()]] = isWorthKeeping(parameter);
      return;
    }
    auto op = symbols.lookup<exec::WeightOp>(name.getAttr());
    manifest::WeightT &weight = addTyped(manifest.weights, op.getType());
    weight.prepare =
        symbols.lookup(op.getPrepare())->getAttrOfType<StringAttr>(program::kEntry).str();
    for (auto source : op.getSources().getAsRange<FlatSymbolRefAttr>()) {
      uint32_t number = numbers[source.getAttr()];
      weight.sources.push_back(number);
      if (op.getSources().size() > 1 && isWorthKeeping(parameters[number]))
        keep[number] = true;
    }
  }

  void addState(StateOp op) {
    manifest::StateT &state = *manifest.states.emplace_back(std::make_unique<manifest::StateT>());
    state.name = op.getSymName();
    state.initial = manifest.weights.size();
    addWeight(op.getInitialAttr());
  }

  void addSite(DictionaryAttr attributes) {
    manifest::SiteT &site = *manifest.sites.emplace_back(std::make_unique<manifest::SiteT>());
    site.kernel = attributes.getAs<StringAttr>("kernel").str();
    site.module_ = attributes.getAs<StringAttr>("module").str();
    site.flops = attributes.getAs<IntegerAttr>("flops").getInt();
    site.bytes = attributes.getAs<IntegerAttr>("bytes").getInt();
    site.work_at = attributes.getAs<IntegerAttr>("work_at").getInt();
    site.external = attributes.contains("external");
    for (StringRef fault : attributes.getAs<ArrayAttr>("faults").getAsValueRange<StringAttr>())
      site.faults.push_back(fault.str());
  }

  LogicalResult findData() {
    for (const auto &weight : manifest.weights)
      for (uint32_t source : weight->sources) {
        FailureOr<ArrayRef<char>> bytes = bytesOf(parameters[source]);
        if (failed(bytes))
          return failure();
        views[source].data = bytes->data();
      }
    return success();
  }

  ModuleOp module;
  SymbolTable symbols;
  manifest::ManifestT manifest;
  /// These three follow the manifest's parameters.
  SmallVector<ParamOp> parameters;
  std::vector<runtime::TensorView> views;
  std::vector<bool> keep;
  DenseMap<StringAttr, uint32_t> numbers;
};

} // namespace

LogicalResult writeArtifact(ModuleOp module, const Backend &backend, StringRef path,
                            Variants variants) {
  FailureOr<DeviceCode> device = backend.buildDeviceCode(module);
  if (failed(device))
    return failure();
  reportStep("generating machine code");
  FailureOr<std::string> code =
      generateCode(codeOf(module, program::kCode), device->cpu, CodeForm::SharedObject);
  FailureOr<std::string> prepareCode = std::string(), prepareHere = std::string();
  if (ModuleOp prepare = codeOf(module, program::kPrepareCode)) {
    auto baseline = cast<cpu::TargetAttr>(device->cpu.host());
    prepareCode = generateCode(prepare, baseline, CodeForm::SharedObject);
    if (!cpu::architectureOf(baseline).isHost())
      prepareHere = generateForThisMachine(prepare);
  }
  if (failed(code) || failed(prepareCode) || failed(prepareHere))
    return failure();
  reportStep("preparing and writing the weights");
  return Package(module, backend, std::move(*device), std::move(variants))
      .write(*code, *prepareCode, *prepareHere, path);
}

} // namespace kiln
