#include "lib/Compiler/ScheduleFile.h"

#include "dialects/exec/Kernel.h"
#include "dialects/kiln/Diagnostics.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/MemoryBuffer.h"

#include <nlohmann/json.hpp>

using namespace mlir;

namespace kiln {
namespace {

constexpr int kVersion = 1;
/// MLIR's parser recurses at each bracket.
constexpr size_t kLongestSchedule = 500;

/// Tells a kernel from another model's of the same name.
std::string typeOf(exec::KernelOp kernel) { return debugString(kernel.getFunctionType()); }

/// Null for text that is no attribute.
Attribute parseSchedule(const std::string &text, MLIRContext *context) {
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) { return success(); });
  size_t read = 0;
  Attribute schedule =
      text.size() <= kLongestSchedule ? parseAttribute(text, context, Type(), &read) : nullptr;
  return StringRef(text).substr(read).trim().empty() ? schedule : nullptr;
}

class ScheduleReader {
public:
  ScheduleReader(ModuleOp module, StringRef path)
      : symbols(module), location(FileLineColLoc::get(module.getContext(), path, 0, 0)) {}

  LogicalResult read(StringRef text) {
    nlohmann::json file;
    try {
      file = nlohmann::json::parse(text.begin(), text.end());
    } catch (const nlohmann::json::exception &error) {
      return emitError(location) << "this is not JSON in UTF-8: "
                                 << StringRef(error.what()).split("] ").second.str();
    }
    if (!file.contains("kernels") || !file["kernels"].is_array())
      return emitError(location, "a file of schedules needs a list of \"kernels\", as "
                                 "--save-schedules writes");
    if (file.contains("version") && file["version"] != kVersion)
      return emitError(location) << "this Kiln reads only version " << kVersion
                                 << " of a file of schedules; save it again";
    return success(
        llvm::all_of(file["kernels"], [&](auto &entry) { return succeeded(apply(entry)); }));
  }

private:
  static std::string textAt(const nlohmann::json &entry, const char *key) {
    return entry.contains(key) && entry[key].is_string() ? entry[key].get<std::string>() : "";
  }

  LogicalResult apply(const nlohmann::json &entry) {
    std::string name = textAt(entry, "name");
    if (name.empty())
      return emitError(location, "each of the \"kernels\" needs a \"name\"");
    auto kernel = symbols.lookup<exec::KernelOp>(name);
    if (!kernel || (entry.contains("type") && textAt(entry, "type") != typeOf(kernel)))
      return emitError(location) << "the model has no kernel '" << name << "'"
                                 << (kernel ? " of that type" : "")
                                 << ": the file is for another model, other inputs or other flags";
    if (!seen.insert(name).second)
      return emitError(location) << "kernel '" << name << "' is listed twice";
    std::string text = textAt(entry, "schedule");
    Attribute schedule = parseSchedule(text, kernel.getContext());
    if (!schedule)
      schedule = StringAttr::get(kernel.getContext(), StringRef(text).take_front(kLongestSchedule));
    if (failed(exec::checkSchedule(kernel, schedule, location)))
      return failure();
    kernel.setScheduleAttr(schedule);
    return success();
  }

  SymbolTable symbols;
  Location location;
  llvm::StringSet<> seen;
};

} // namespace

std::string printSchedules(ModuleOp module) {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (exec::KernelOp kernel : module.getOps<exec::KernelOp>()) {
    SmallVector<Attribute> ranked = exec::rankSchedules(kernel);
    if (exec::preparesWeights(kernel) || ranked.empty())
      continue;
    Attribute schedule = kernel.getSchedule().value_or(ranked.front());
    Json alternatives = Json::array();
    for (Attribute other : ranked)
      if (other != schedule)
        alternatives.push_back(debugString(other));
    kernels.push_back({{"name", kernel.getName().str()},
                       {"type", typeOf(kernel)},
                       {"module", modulePathOf(kernel.getLoc()).str()},
                       {"schedule", debugString(schedule)},
                       {"alternatives", alternatives}});
  }
  return Json{{"version", kVersion}, {"kernels", kernels}}.dump(2, ' ', false,
                                                                Json::error_handler_t::replace) +
         "\n";
}

LogicalResult applySchedules(ModuleOp module, StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return emitError(UnknownLoc::get(module.getContext()))
           << "cannot read '" << path << "': " << file.getError().message();
  return ScheduleReader(module, path).read((*file)->getBuffer());
}

} // namespace kiln
