#include "lib/Import/TorchScript/TorchModel.h"

#include "lib/Import/TorchScript/Extensions.h"
#include "lib/Import/TorchScript/MobileLayers.h"
#include "lib/Import/TorchScript/StandIns.h"
#include "lib/Support/CommandLine.h"

#include <torch/csrc/jit/operator_upgraders/upgraders_entry.h>
#include <torch/version.h>

using llvm::StringRef;

namespace kiln {
namespace {

/// In the order of `DType`.
constexpr std::array kScalarTypes = {c10::kBool,  c10::kByte,  c10::kChar, c10::kShort,
                                     c10::kInt,   c10::kLong,  c10::kHalf, c10::kBFloat16,
                                     c10::kFloat, c10::kDouble};

} // namespace

TorchModel::TorchModel(StringRef path, ModelFormat kind) {
  declareAddedOperators();
  declareMobileLayers();
  try {
    // With these, LibTorch rewrites the operators of an old file as it compiles them.
    torch::jit::populate_upgraders_graph_map();
    module = loadWithStandIns([&] { return torch::jit::load(path.str(), c10::Device(c10::kCPU)); });
  } catch (const std::exception &error) {
    throw ImportError("LibTorch " TORCH_VERSION " cannot load '" + path +
                      "': " + StringRef(messageOf(error)).trim());
  }
  if (kind == ModelFormat::TorchScriptZip)
    readRecordedArguments(path.str());
}

// LibTorch's own way of applying these throws on tuples and lists.
void TorchModel::readRecordedArguments(const std::string &path) {
  try {
    caffe2::serialize::PyTorchStreamReader reader(path);
    if (!reader.hasRecord("traced_inputs.pkl"))
      return;
    c10::IValue methods = torch::jit::readArchiveAndTensors(
        "traced_inputs", "", "", std::nullopt, std::nullopt, c10::Device(c10::kCPU), reader);
    for (const auto &entry : methods.toGenericDict())
      recorded[entry.key().toStringRef()] = entry.value().toListRef().vec();
  } catch (const std::exception &) {
    // The record is only a convenience: without it, the user is asked for `--input`.
    recorded.clear();
  }
}

std::vector<std::string> TorchModel::methodNames() const {
  std::vector<std::string> names;
  for (const torch::jit::Method &method : module.get_methods())
    if (method.name() != "__getstate__" && method.name() != "__setstate__")
      names.push_back(method.name());
  return names;
}

torch::jit::Function &TorchModel::method(const std::string &name) const {
  // The overloads of a method are numbered, and in PyTorch's layers the first takes a tensor.
  for (const std::string &saved : {name, name + "__0"})
    if (torch::jit::Function *function = module.type()->findMethod(saved))
      return *function;
  std::vector<std::string> names = methodNames();
  if (names.empty())
    throw ImportError("the model has no methods; mark one with @torch.jit.export and save again");
  throw ImportError("the model has no method '" + name + "'; choose with --method from: " +
                    llvm::join(names, ", ") + didYouMean(name, names));
}

llvm::ArrayRef<c10::IValue> TorchModel::recordedArguments(const std::string &name) const {
  auto found = recorded.find(name);
  if (found == recorded.end() || found->second.size() + 1 != method(name).num_inputs())
    return {};
  return found->second;
}

std::optional<DType> toDType(c10::ScalarType type) {
  const auto *found = llvm::find(kScalarTypes, type);
  if (found == kScalarTypes.end())
    return std::nullopt;
  return static_cast<DType>(found - kScalarTypes.begin());
}

c10::ScalarType toScalarType(DType dtype) { return kScalarTypes[static_cast<size_t>(dtype)]; }

std::string messageOf(const std::exception &error) {
  const auto *torchError = dynamic_cast<const c10::Error *>(&error);
  return torchError ? torchError->what_without_backtrace() : error.what();
}

} // namespace kiln
