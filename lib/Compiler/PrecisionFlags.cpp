#include "lib/Compiler/Precision.h"
#include "lib/Support/CommandLine.h"

#include <cmath>

namespace cl = llvm::cl;
using llvm::createStringError;

namespace kiln {

PrecisionFlags::PrecisionFlags(cl::OptionCategory &category)
    : precision("precision", cl::init("original"), cl::cat(category), cl::value_desc("name"),
                cl::desc("original (default: the model's own dtypes), fp16, bf16, int8 or int4")),
      keepOutputDType(
          "keep-output-dtype", cl::init("true"), cl::cat(category), cl::value_desc("true|false"),
          cl::desc("Whether mixed precision keeps the outputs' dtypes (default: true)")),
      fp32Ops("fp32-ops", cl::CommaSeparated, cl::cat(category), cl::value_desc("kinds"),
              cl::desc("Kinds of op, such as attention, that always stay in fp32")),
      halfOps("half-ops", cl::CommaSeparated, cl::cat(category), cl::value_desc("kinds"),
              cl::desc("Kinds of op that always go to half precision, unless that is hazardous")),
      fp32Modules("fp32-modules", cl::CommaSeparated, cl::cat(category), cl::value_desc("paths"),
                  cl::desc("Modules, such as layers.*.head, that stay in fp32")),
      halfModules("half-modules", cl::CommaSeparated, cl::cat(category), cl::value_desc("paths"),
                  cl::desc("Modules that are narrowed despite a hazard")),
      samples("calibrate", cl::cat(category), cl::value_desc("file"),
              cl::desc("Sample inputs, which give int8 its ranges, and on which the bounds on the "
                       "error must hold (repeatable)")),
      maxError("max-error", cl::cat(category), cl::value_desc("x"),
               cl::desc("The largest difference over the largest value that a narrow precision may "
                        "add to an output (default: 0.01; 0.1 for int8, 0.4 for int4)")),
      maxRmsError("max-rms-error", cl::cat(category), cl::value_desc("x"),
                  cl::desc("The same for the norm of the difference over that of the output")),
      narrow64Bit("narrow-64bit", cl::cat(category), cl::desc("Compute i64 and f64 in 32 bits")) {}

llvm::Error PrecisionFlags::readBound(PrecisionOptions &options, bool isVerifying) const {
  for (auto [flag, bound] :
       {std::pair{&maxError, &options.bound.largest}, {&maxRmsError, &options.bound.rms}}) {
    if (flag->getNumOccurrences() == 0)
      continue;
    if (!std::isfinite(*flag) || *flag < 0)
      return createStringError("--" + flag->ArgStr +
                               " must be a finite number that is not negative");
    if (samples.empty() && !isVerifying)
      return createStringError(
          "--" + flag->ArgStr +
          " needs inputs to be measured on: add --calibrate FILE, or --verify");
    *bound = *flag;
  }
  if (!options.bound.largest && !options.bound.rms) {
    options.bound.largest = usualBoundFor(options.settings->format);
    options.fitsToBound = options.settings->format.bits == 0;
  }
  return llvm::Error::success();
}

llvm::Expected<PrecisionOptions> PrecisionFlags::read(bool isVerifying) const {
  PrecisionOptions options{.samples = {samples.begin(), samples.end()}, .narrow64Bit = narrow64Bit};
  std::optional<precision::Format> format = precision::Format::parse(precision);
  if (!format && !llvm::StringRef(precision).equals_insensitive("original"))
    return createStringError(
        "--precision is original, fp16, bf16, int8 or int4, not '" + precision + "'" +
        (parseDType(precision)
             ? "; the default, original, keeps the model's own dtypes"
             : didYouMean(precision, {"original", "fp16", "bf16", "int8", "int4"})));

  std::string keep = llvm::StringRef(keepOutputDType).lower();
  bool keepsOutputs = keep == "true" || keep == "1";
  if (!keepsOutputs && keep != "false" && keep != "0")
    return createStringError("--keep-output-dtype is true or false, not '" + keepOutputDType + "'");
  if (!keepsOutputs && format && format->bits != 0)
    return createStringError("--keep-output-dtype=false needs --precision fp16 or bf16");

  std::initializer_list<std::reference_wrapper<const cl::Option>> forNarrow = {
      fp32Ops, halfOps, fp32Modules, halfModules, samples, maxError, maxRmsError};
  for (const cl::Option &flag : forNarrow)
    if (flag.getNumOccurrences() > 0 && !format)
      return createStringError("--" + flag.ArgStr +
                               " needs --precision fp16 or bf16, or int8 or int4");
  if (!format)
    return options;
  auto listed = [](const cl::list<std::string> &flag) {
    return std::vector(flag.begin(), flag.end());
  };
  options.settings = {*format,
                      keepsOutputs,
                      {listed(fp32Ops), listed(halfOps), listed(fp32Modules), listed(halfModules)}};
  if (llvm::Error error = readBound(options, isVerifying))
    return error;
  return options;
}

} // namespace kiln
