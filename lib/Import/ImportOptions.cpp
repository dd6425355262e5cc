#include "lib/Import/ImportOptions.h"

#include "lib/Import/ModuleBuilder.h"
#include "lib/Support/CommandLine.h"

#include "llvm/ADT/StringExtras.h"

namespace cl = llvm::cl;
using llvm::createStringError;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;

namespace kiln {
namespace {

Error inFlag(StringRef flag, StringRef text, Error error) {
  return createStringError(flag + " " + text + ": " + llvm::toString(std::move(error)));
}

Expected<DType> readDType(StringRef text) {
  if (std::optional<DType> dtype = parseDType(text.trim()))
    return *dtype;
  if (text.contains("complex") || text.ends_with("cfloat") || text.ends_with("cdouble"))
    return createStringError("no support for a complex input" + kComplexInputAdvice);
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(DType::F64); ++i)
    names.push_back(nameOf(static_cast<DType>(i)).str());
  std::string all = llvm::join(names, " ");
  names.insert(names.end(), {"float32", "float16", "float64", "bfloat16", "int64", "int32", "uint8",
                             "long", "half", "double"});
  return createStringError("unknown dtype '" + text + "' (the dtypes are " + all + ")" +
                           didYouMean(text, names));
}

Error addInput(MethodOptions &method, StringRef text) {
  Expected<InputSpec> input = parseInputSpec(text);
  if (!input)
    return inFlag("--input", text, input.takeError());
  if (llvm::any_of(method.inputs,
                   [&](const InputSpec &other) { return other.name == input->name; }))
    return createStringError("duplicate input name '" + input->name + "'");
  method.inputs.push_back(std::move(*input));
  return Error::success();
}

Error addConstant(MethodOptions &method, StringRef text) {
  auto [name, value] = text.split('=');
  if (name.empty() || !text.contains('='))
    return createStringError("--const " + text + ": expected ARG=VALUE, as in sr=16000");
  if (!method.constants.emplace(name.trim(), value).second)
    return createStringError("--const " + name + " is given twice");
  return Error::success();
}

} // namespace

Expected<InputSpec> parseInputSpec(StringRef text) {
  llvm::SmallVector<StringRef> fields;
  text.split(fields, ':');
  auto [name, path] = fields.front().split('=');
  if (fields.size() < 2 || fields.size() > 3 || name.trim().empty() ||
      (fields.front().contains('=') && path.trim().empty()))
    return createStringError("expected NAME:SHAPE[:DTYPE], as in input_ids:1,128:i64");

  Expected<Shape> shape = parseShape(fields[1]);
  if (!shape)
    return shape.takeError();
  InputSpec input{name.trim().str(), path.trim().str(), std::move(*shape)};
  if (fields.size() == 3 && !fields[2].empty()) {
    Expected<DType> dtype = readDType(fields[2]);
    if (!dtype)
      return dtype.takeError();
    input.dtype = *dtype;
  }
  return input;
}

ImportFlags::ImportFlags(cl::OptionCategory &category)
    : inputs("input", cl::cat(category), cl::value_desc("name:shape[:dtype]"),
             cl::desc("One per tensor, in argument order. A size is a number, a name,\n"
                      "or a sum or product of those, as in mask:batch,past+seq.\n"
                      "name=batch.ids binds a dict or list item")),
      exampleInputs("example-inputs", cl::cat(category), cl::value_desc("file"),
                    cl::desc("Take names, shapes and dtypes from a safetensors or .npz file")),
      constants("const", cl::cat(category), cl::value_desc("arg=value"),
                cl::desc("Fix an int, float, bool, str or None argument")),
      methods("method", cl::cat(category), cl::value_desc("name"),
              cl::desc("A method to compile (default forward). An --input or --const\n"
                       "belongs to the --method before it")),
      defaultDType("default-dtype", cl::cat(category), cl::value_desc("dtype"),
                   cl::desc("As torch.set_default_dtype (default f32)")),
      dims("dim", cl::cat(category), cl::value_desc("name=min..max"),
           cl::desc("Bound a named size")) {}

Error ImportFlags::readMethods(ImportOptions &options) const {
  for (const std::string &name : methods) {
    if (llvm::count(methods, name) > 1)
      return createStringError("--method " + name + " is given twice");
    options.methods.push_back({name});
  }
  if (methods.empty() && !(inputs.empty() && constants.empty()))
    options.methods.emplace_back();

  auto assign = [&](const cl::list<std::string> &flag, auto add) -> Error {
    for (unsigned i = 0; i < flag.size(); ++i) {
      unsigned before = 0;
      while (before < methods.size() && methods.getPosition(before) < flag.getPosition(i))
        ++before;
      // With one method there is no doubt, whatever the order.
      if (before == 0 && methods.size() > 1)
        return createStringError("--" + flag.ArgStr + " " + flag[i] +
                                 " must follow the --method that it belongs to");
      if (Error error = add(options.methods[std::max(before, 1U) - 1], flag[i]))
        return error;
    }
    return Error::success();
  };
  if (Error error = assign(inputs, addInput))
    return error;
  return assign(constants, addConstant);
}

Expected<ImportOptions> ImportFlags::read() const {
  ImportOptions options;
  options.exampleInputs = exampleInputs;
  if (Error error = readMethods(options))
    return error;

  if (defaultDType.getNumOccurrences()) {
    Expected<DType> dtype = readDType(defaultDType);
    if (!dtype)
      return inFlag("--default-dtype", defaultDType, dtype.takeError());
    if (!isFloat(*dtype))
      return createStringError("--default-dtype must be f16, bf16, f32 or f64, as in PyTorch");
    options.defaultDType = *dtype;
  }

  for (const std::string &text : dims) {
    auto bounds = parseSizeBounds(text);
    if (!bounds)
      return inFlag("--dim", text, bounds.takeError());
    if (!options.bounds.insert(*bounds).second)
      return createStringError("--dim " + bounds->first + " is given twice");
  }
  return options;
}

} // namespace kiln
