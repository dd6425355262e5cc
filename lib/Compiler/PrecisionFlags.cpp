#include "lib/Compiler/Precision.h"
#include "lib/Support/CommandLine.h"

#include <cmath>

namespace cl = llvm::cl;
using llvm::createStringError;

namespace kiln {

PrecisionFlags::PrecisionFlags(cl::OptionCategory &category)
    : precision("precision", cl::init("original"), cl::cat(category), cl::value_desc("name"),
                cl::desc("original (default: the model's own dtypes), fp16 or bf16")),
      keepOutputDType(
          "keep-output-dtype", cl::init("true"), cl::cat(category), cl::value_desc("true|false"),
          cl::desc("Whether mixed precision keeps the outputs' dtypes (default: true)")),
      fp32Ops("fp32-ops", cl::CommaSeparated, cl::cat(category), cl::value_desc("kinds"),
              cl::desc("Kinds of op, such as attention, that never go to half precision")),
      halfOps("half-ops", cl::CommaSeparated, cl::cat(category), cl::value_desc("kinds"),
              cl::desc("Kinds of op that always go to half precision, unless that is hazardous")),
      fp32Modules("fp32-modules", cl::CommaSeparated, cl::cat(category), cl::value_desc("paths"),
                  cl::desc("Modules, such as layers.*.head, that stay in fp32")),
      halfModules("half-modules", cl::CommaSeparated, cl::cat(category), cl::value_desc("paths"),
                  cl::desc("Modules that go to half precision despite a hazard")),
      samples(
          "calibrate", cl::cat(category), cl::value_desc("file"),
          cl::desc("Sample inputs on which mixed precision must meet --max-error (repeatable)")),
      maxError("max-error", cl::init(kDefaultMaxError), cl::cat(category), cl::value_desc("x"),
               cl::desc("The largest difference over the largest value that mixed precision may "
                        "add to an output (default: 0.01)")),
      narrow64Bit("narrow-64bit", cl::cat(category), cl::desc("Compute i64 and f64 in 32 bits")) {}

llvm::Expected<PrecisionOptions> PrecisionFlags::read(bool isVerifying) const {
  PrecisionOptions options{.half = parseDType(precision),
                           .fp32Ops = {fp32Ops.begin(), fp32Ops.end()},
                           .halfOps = {halfOps.begin(), halfOps.end()},
                           .fp32Modules = {fp32Modules.begin(), fp32Modules.end()},
                           .halfModules = {halfModules.begin(), halfModules.end()},
                           .samples = {samples.begin(), samples.end()},
                           .maxError = maxError,
                           .narrow64Bit = narrow64Bit};
  if (options.half && !isHalf(*options.half))
    return createStringError("--precision is original, fp16 or bf16, not '" + precision +
                             "'; the default, original, keeps the model's own dtypes");
  if (!options.half && !llvm::StringRef(precision).equals_insensitive("original"))
    return createStringError("--precision is original, fp16 or bf16, not '" + precision + "'" +
                             didYouMean(precision, {"original", "fp16", "bf16"}));

  std::string keep = llvm::StringRef(keepOutputDType).lower();
  options.keepOutputDType = keep == "true" || keep == "1";
  if (!options.keepOutputDType && keep != "false" && keep != "0")
    return createStringError("--keep-output-dtype is true or false, not '" + keepOutputDType + "'");

  std::initializer_list<std::reference_wrapper<const cl::Option>> forHalf = {
      fp32Ops, halfOps, fp32Modules, halfModules, samples, maxError};
  for (const cl::Option &flag : forHalf)
    if (flag.getNumOccurrences() > 0 && !options.half)
      return createStringError("--" + flag.ArgStr + " needs --precision fp16 or bf16");
  if (!std::isfinite(options.maxError) || options.maxError < 0)
    return createStringError("--max-error must be a finite number that is not negative");
  if (maxError.getNumOccurrences() > 0 && samples.empty() && !isVerifying)
    return createStringError("--max-error needs inputs to be measured on: add --calibrate FILE, "
                             "or --verify");
  return options;
}

} // namespace kiln
