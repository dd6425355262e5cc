#include "tools/kiln-run/Options.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Base/ThreadPool.h"

#include <charconv>
#include <filesystem>
#include <strings.h>
#include <variant>
#include <vector>

namespace kiln::run {
namespace {

using runtime::concat;
using runtime::quote;

using Switch = bool Options::*;
using Text = std::optional<std::string> Options::*;
using List = std::vector<std::string> Options::*;
using Seed = std::optional<uint64_t> Options::*;
using Seconds = double Options::*;
using ByteCount = size_t Options::*;
struct Count {
  int Options::*field;
  int max;
  int min = 1;
};

struct Flag {
  std::string_view name;
  std::string_view placeholder;
  std::variant<Switch, Text, List, Seed, Seconds, ByteCount, Count> target;
  std::string_view help;
};

constexpr int kMaxRuns = 100'000'000, kMaxDevice = 1023;

constexpr Flag kFlags[] = {
    {"--inputs", "FILE", &Options::inputs,
     "safetensors or .npz, by input name; .npy for a lone input"},
    {"--outputs", "FILE", &Options::outputs,
     "the same formats, by extension: output0, output1, ..."},
    {"--method", "NAME", &Options::method, "the method to run (default: the first one compiled)"},
    {"--weights", "FILE", &Options::weights,
     "new parameters, by state_dict name; repeat it for shards"},
    {"--strip-prefix", "P", &Options::stripPrefix,
     "what to take off the file's names, such as module."},
    {"--weights-prefix", "P", &Options::weightsPrefix,
     "what the model's names have in front of the file's"},
    {"--strict", "", &Options::strict, "with --weights: every parameter must be given"},
    {"--ignore-unknown", "", &Options::ignoreUnknown,
     "with --weights: skip names that the model does not have"},
    {"--kernels", "LIB.so", &Options::kernels, "where external kernels are found (repeatable)"},
    {"--save", "FILE", &Options::save, "write the artifact, with any new parameters"},
    {"--without-weights", "", &Options::withoutWeights, "with --save: leave the weights out"},
    {"--describe", "", &Options::describe, "print inputs, outputs and parameters as JSON"},
    {"--threads", "N", Count{&Options::threads, runtime::ThreadPool::kMaxThreads},
     "default: as many as this process may use"},
    {"--timeout", "SECONDS", &Options::timeout, "fail a call that takes longer"},
    {"--memory-limit", "BYTES", &Options::memoryLimit,
     "fail a call that needs more memory, such as 512M or 2G"},
    {"--device", "N", Count{&Options::device, kMaxDevice, /*min=*/0},
     "for a GPU: the number of the one to run on (default: 0)"},
    {"--seed", "N", &Options::seed, "for random operators (default: another each time)"},
    {"--bench", "N", Count{&Options::bench, kMaxRuns}, "time N runs"},
    {"--profile", "", &Options::profile, "time each kernel, with its PyTorch module path"},
    {"--help", "", &Options::help, "print this help"},
    {"--version", "", &Options::version, "print the version"},
};

const Flag &findFlag(std::string_view name) {
  std::vector<std::string> names;
  for (const Flag &flag : kFlags) {
    if (flag.name == (name == "-h" ? "--help" : name))
      return flag;
    names.emplace_back(flag.name);
  }
  throw UsageError(concat("unknown option ", quote(name), runtime::suggest(name, names)));
}

template <typename Number>
Number parseCount(std::string_view flag, std::string_view text, Number min, Number max) {
  Number count = 0;
  auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (failure != std::errc() || end != text.data() + text.size() || count < min || count > max)
    throw UsageError(
        concat(flag, " takes a number from ", min, " to ", max, ", not ", quote(text)));
  return count;
}

double parseSeconds(std::string_view flag, std::string_view text) {
  double seconds = 0;
  auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (failure != std::errc() || end != text.data() + text.size() || !(seconds > 0))
    throw UsageError(
        concat(flag, " takes a positive number of seconds, such as 2.5, not ", quote(text)));
  return seconds;
}

/// `2g`, `2GB` and `2GiB` are all 2^31.
size_t parseBytes(std::string_view flag, std::string_view text) {
  size_t count = 0;
  std::string unit(std::from_chars(text.data(), text.data() + text.size(), count).ptr,
                   text.data() + text.size());
  for (size_t scale = 1; std::string prefix : {"", "K", "M", "G", "T"}) {
    for (const char *ending : {"", "B", "iB"})
      if (strcasecmp(unit.c_str(), (prefix + ending).c_str()) == 0 && count > 0 &&
          count <= SIZE_MAX / scale)
        return count * scale;
    scale *= 1024;
  }
  throw UsageError(concat(flag, " takes a positive whole number of bytes, or of K, M, G or T, not ",
                          quote(text)));
}

void apply(const Flag &flag, std::optional<std::string_view> value, Options &options) {
  if (const Switch *field = std::get_if<Switch>(&flag.target)) {
    if (value && value != "true" && value != "false")
      throw UsageError(concat(flag.name, " takes true or false, not ", quote(*value)));
    options.**field = value != "false";
  } else if (!value) {
    throw UsageError(concat(flag.name, " needs a value"));
  } else if (const Count *count = std::get_if<Count>(&flag.target)) {
    options.*count->field = parseCount(flag.name, *value, count->min, count->max);
  } else if (const Seed *seed = std::get_if<Seed>(&flag.target)) {
    options.**seed = parseCount<uint64_t>(flag.name, *value, 0, UINT64_MAX);
  } else if (const Seconds *seconds = std::get_if<Seconds>(&flag.target)) {
    options.**seconds = parseSeconds(flag.name, *value);
  } else if (const ByteCount *bytes = std::get_if<ByteCount>(&flag.target)) {
    options.**bytes = parseBytes(flag.name, *value);
  } else if (const List *list = std::get_if<List>(&flag.target)) {
    (options.**list).emplace_back(*value);
  } else if (std::optional<std::string> &text = options.*std::get<Text>(flag.target); !text) {
    text = *value;
  } else {
    throw UsageError(concat(flag.name, " was given twice"));
  }
}

bool isSameFile(const std::filesystem::path &left, const std::filesystem::path &right) {
  std::error_code absent;
  return left.lexically_normal() == right.lexically_normal() || equivalent(left, right, absent);
}

void checkCombination(const Options &options) {
  for (auto [flag, isGiven] : {std::pair("--weights-prefix", options.weightsPrefix.has_value()),
                               {"--strip-prefix", options.stripPrefix.has_value()},
                               {"--strict", options.strict},
                               {"--ignore-unknown", options.ignoreUnknown}})
    if (isGiven && options.weights.empty())
      throw UsageError(concat(flag, " needs --weights"));
  if (options.withoutWeights && !options.save)
    throw UsageError("--without-weights needs --save");
  if (options.describe + (options.outputs == "-") + (options.save == "-") > 1)
    throw UsageError("only one of --describe, --outputs and --save can use standard output");
  if (!options.outputs || options.outputs == "-" || options.outputs == "/dev/null")
    return;
  if (options.save && isSameFile(*options.outputs, *options.save))
    throw UsageError("--save and --outputs name the same file");
  if (isSameFile(*options.outputs, options.model))
    throw UsageError("--outputs would replace the model");
}

} // namespace

Options parseOptions(std::span<const char *const> arguments) {
  Options options;
  std::vector<std::string> models;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string_view word = arguments[i];
    if (word == "--") {
      models.insert(models.end(), arguments.begin() + i + 1, arguments.end());
      break;
    }
    if (!word.starts_with('-') || word == "-") {
      models.emplace_back(word);
      continue;
    }
    size_t equals = word.find('=');
    const Flag &flag = findFlag(word.substr(0, equals));
    std::optional<std::string_view> value;
    if (equals != word.npos)
      value = word.substr(equals + 1);
    else if (!flag.placeholder.empty() && i + 1 < arguments.size() &&
             !std::string_view(arguments[i + 1]).starts_with("--"))
      value = arguments[++i];
    apply(flag, value, options);
  }
  if (options.help || options.version)
    return options;
  if (models.size() > 1 && !options.weights.empty())
    throw UsageError(concat("expected one model, got ", runtime::quoteAll(models),
                            "; each shard needs a --weights of its own"));
  if (models.size() != 1)
    throw UsageError(models.empty() ? "no model was given"
                                    : "expected one model, got " + runtime::quoteAll(models));
  options.model = models.front();
  for (std::optional<std::string> *path : {&options.outputs, &options.save})
    if (*path == "/dev/stdout")
      *path = "-";
  checkCombination(options);
  return options;
}

std::string helpText() {
  constexpr size_t kHelpColumn = 24;
  std::string text = "Runs a model that kiln-compile has compiled.\n\n"
                     "usage: kiln-run MODEL.kiln [options]\n\n";
  for (const Flag &flag : kFlags) {
    std::string usage = concat("  ", flag.name, " ", flag.placeholder);
    usage.resize(kHelpColumn, ' ');
    text += concat(usage, flag.help, "\n");
  }
  return text + "\nexample:\n"
                "  kiln-run bert.kiln --inputs in.safetensors --outputs out.safetensors\n";
}

} // namespace kiln::run
