#include "lib/Import/TorchScript/Arguments.h"

#include "dialects/kiln/Symbols.h"
#include "lib/Import/TorchScript/Literals.h"
#include "lib/Import/TorchScript/Schema.h"
#include "lib/Runtime/TensorFiles/TensorFile.h"
#include "lib/Support/CommandLine.h"

using c10::IValue;
using c10::TypeKind;
using c10::TypePtr;
using llvm::StringRef;
using llvm::Twine;

namespace kiln {
namespace {

constexpr llvm::StringLiteral kSeeDescribe = "; 'kiln-import MODEL --describe' suggests a command";

bool isScalar(const TypePtr &type) {
  return llvm::is_contained(
      {TypeKind::IntType, TypeKind::FloatType, TypeKind::BoolType, TypeKind::NumberType},
      type->kind());
}

bool isLeaf(const TypePtr &type) { return isScalar(type) || type->kind() == TypeKind::TensorType; }

/// What an input supplies for an Optional, a Union or Any.
TypePtr suppliedType(const TypePtr &type) {
  if (type->kind() == TypeKind::OptionalType)
    return suppliedType(type->containedType(0));
  if (type->kind() == TypeKind::AnyType || type->kind() == TypeKind::UnionType)
    if (c10::TensorType::get()->isSubtypeOf(*type))
      return c10::TensorType::get();
  return type;
}

bool isWithin(StringRef path, StringRef parent) {
  return path.consume_front(parent) && (path.empty() || path.front() == '.');
}

std::string spell(const InputSpec &input) {
  return toString(input.shape) + (input.dtype ? " " + nameOf(*input.dtype).str() : "");
}

/// Walks a method's arguments depth first. An input with a path binds there; the others are taken
/// in order.
class Binder {
public:
  Binder(const TorchModel &model, const MethodOptions &options, const ImportOptions &shared,
         llvm::ArrayRef<InputSpec> given, mlir::MLIRContext &context);

  BoundMethod bind();

private:
  Argument bindArgument(const c10::Argument &parameter);
  Argument bind(const TypePtr &declared, const std::string &path);
  Argument bindLeaf(const TypePtr &type, const std::string &path);
  std::vector<Argument> bindFields(const TypePtr &type, const std::string &path);
  Argument bindList(const TypePtr &type, const std::string &path);
  Argument bindDict(const TypePtr &type, const std::string &path);
  DType tensorDType(const InputSpec &input, const std::string &path);
  BoundInput scalarInput(const InputSpec &input, const TypePtr &type, const std::string &path);
  void checkRootsExist() const;
  void checkSizesAreDefined() const;
  void checkAllUsed();

  /// The distinct keys that follow `path` in the paths of `specs`.
  static std::vector<std::string> keysUnder(llvm::ArrayRef<InputSpec> specs, StringRef path,
                                            const TypePtr &itemType);
  /// The fewest inputs by position that a value of `type` at `path` needs.
  size_t inputsNeeded(const TypePtr &type, const std::string &path) const;
  bool isAddressed(StringRef path) const;
  [[noreturn]] void fail(const Twine &message) const;
  void warn(const Twine &message) const {
    mlir::emitWarning(mlir::UnknownLoc::get(&context), message);
  }

  mlir::MLIRContext &context;
  const MethodOptions &options;
  torch::jit::Function &function;
  DType defaultDType;
  std::vector<InputSpec> recorded;
  std::vector<InputSpec> examples;

  std::vector<InputSpec> specs;
  std::vector<std::optional<BoundInput>> bound;
  /// The indices into `specs` that have no path and are not yet taken.
  std::deque<size_t> positional;
  /// How many of them the arguments after the current one need.
  size_t reserved = 0;
  std::set<std::string> usedConstants;
};

Binder::Binder(const TorchModel &model, const MethodOptions &options, const ImportOptions &shared,
               llvm::ArrayRef<InputSpec> given, mlir::MLIRContext &context)
    : context(context), options(options), function(model.method(options.name)),
      defaultDType(shared.defaultDType.value_or(DType::F32)),
      recorded(recordedInputs(model, options.name)), examples(given), specs(options.inputs) {
  auto isInArgument = [&](StringRef path) {
    return llvm::any_of(parametersOf(function), [&](const c10::Argument &parameter) {
      return isWithin(path, parameter.name()) &&
             (path == parameter.name() || !isLeaf(suppliedType(parameter.type())));
    });
  };
  // Arrays with no path take the arguments in order, unless a .npy file is named after one.
  auto open = llvm::make_filter_range(parametersOf(function), [&](const c10::Argument &parameter) {
    return !options.constants.contains(parameter.name());
  });
  for (auto [example, parameter] : llvm::zip(examples, open))
    if (example.path.empty())
      example.path = example.name = isInArgument(example.name) ? example.name : parameter.name();
  if (specs.empty() && shared.exampleInputs.empty()) {
    specs = recorded;
  } else if (specs.empty()) {
    for (const InputSpec &example : examples) {
      if (isInArgument(example.name) && !options.constants.contains(example.name))
        specs.push_back(example);
      else if (shared.methods.size() <= 1 && !isInArgument(example.name))
        warn("'" + example.name + "' in " + shared.exampleInputs + " matches no argument of " +
             signatureOf(function));
    }
  }
  for (auto [i, spec] : llvm::enumerate(specs)) {
    if (spec.path.empty() && StringRef(spec.name).contains('.') && isInArgument(spec.name))
      spec.path = spec.name;
    if (spec.path.empty())
      positional.push_back(i);
  }
  bound.resize(specs.size());
}

void Binder::fail(const Twine &message) const {
  throw ImportError(message + "\nnote: the method is " + signatureOf(function) + kSeeDescribe);
}

bool Binder::isAddressed(StringRef path) const {
  return llvm::any_of(specs, [&](const InputSpec &spec) { return isWithin(spec.path, path); }) ||
         llvm::any_of(options.constants, [&](auto &entry) { return isWithin(entry.first, path); });
}

std::vector<std::string> Binder::keysUnder(llvm::ArrayRef<InputSpec> specs, StringRef path,
                                           const TypePtr &itemType) {
  std::vector<std::string> keys;
  for (const InputSpec &spec : specs) {
    if (spec.path == path || !isWithin(spec.path, path))
      continue;
    StringRef rest = StringRef(spec.path).drop_front(path.size() + 1);
    // The last key may itself hold dots.
    StringRef key = isLeaf(suppliedType(itemType)) ? rest : rest.split('.').first;
    if (!llvm::is_contained(keys, key))
      keys.push_back(key.str());
  }
  return keys;
}

size_t Binder::inputsNeeded(const TypePtr &declared, const std::string &path) const {
  TypePtr type = suppliedType(declared);
  size_t count = 0;
  if (options.constants.contains(path))
    return 0;
  if (auto fields = fieldsOf(type)) {
    for (const auto &[name, field] : *fields)
      count += inputsNeeded(field, path + "." + name);
  } else if (!isAddressed(path)) {
    count = llvm::count_if(recorded, [&](auto &spec) { return isWithin(spec.path, path); });
    count = std::max<size_t>(count, 1);
  }
  return count;
}

void Binder::checkRootsExist() const {
  std::vector<std::string> names;
  for (const c10::Argument &parameter : parametersOf(function))
    names.push_back(parameter.name());
  auto checkRoot = [&](const Twine &flag, StringRef path) {
    if (StringRef root = path.split('.').first; !path.empty() && !llvm::is_contained(names, root))
      fail(flag + ": there is no argument '" + root + "'" + didYouMean(root, names));
  };
  for (const auto &[path, text] : options.constants)
    checkRoot("--const " + path, path);
  for (const InputSpec &spec : specs)
    checkRoot("--input " + spec.name, spec.path);
}

void Binder::checkSizesAreDefined() const {
  Shape sizes;
  for (const InputSpec &spec : specs)
    sizes.append(spec.shape);
  if (std::optional<std::string> problem = whyNotInputSizes(sizes))
    throw ImportError(*problem);
}

BoundMethod Binder::bind() {
  checkRootsExist();
  checkSizesAreDefined();
  BoundMethod method{options.name, &function};
  auto needs = [&](const c10::Argument &parameter) {
    return parameter.default_value() ? 0 : inputsNeeded(parameter.type(), parameter.name());
  };
  for (const c10::Argument &parameter : parametersOf(function))
    reserved += needs(parameter);
  for (const c10::Argument &parameter : parametersOf(function)) {
    reserved -= needs(parameter);
    method.arguments.push_back(bindArgument(parameter));
  }
  checkAllUsed();

  // Inputs that the user did not list take the order of the arguments.
  std::vector<size_t> order;
  auto renumber = [&](auto &self, Argument &argument) -> void {
    if (argument.kind == Argument::Kind::Input)
      order.push_back(std::exchange(argument.input, order.size()));
    for (Argument &item : argument.items)
      self(self, item);
  };
  if (options.inputs.empty())
    for (Argument &argument : method.arguments)
      renumber(renumber, argument);
  for (size_t i = 0; i < bound.size(); ++i)
    method.inputs.push_back(*bound[order.empty() ? i : order[i]]);
  return method;
}

void Binder::checkAllUsed() {
  if (!positional.empty())
    fail("too many inputs: " + Twine(specs.size()) + " are given, but the method takes " +
         Twine(specs.size() - positional.size()) + ", so '" + specs[positional.front()].name +
         "' is left over");
  for (auto [spec, input] : llvm::zip(specs, bound))
    if (!input)
      fail("input '" + spec.name + "' cannot bind '" + spec.path +
           "': the method has no such tensor, or it is bound already");
  for (const auto &[path, text] : options.constants)
    if (!usedConstants.contains(path))
      fail("--const " + path + ": the method has no such item");
}

Argument Binder::bindArgument(const c10::Argument &parameter) {
  if (parameter.default_value() && !isAddressed(parameter.name())) {
    TypePtr type = suppliedType(parameter.type());
    bool takesNext = positional.size() > reserved;
    if (isScalar(type))
      takesNext = takesNext && specs[positional.front()].shape.empty();
    else
      takesNext = takesNext && StringRef(type->str()).contains("Tensor");
    if (!takesNext)
      return {.kind = Argument::Kind::Constant, .constant = *parameter.default_value()};
  }
  return bind(parameter.type(), parameter.name());
}

Argument Binder::bind(const TypePtr &declared, const std::string &path) {
  if (auto constant = options.constants.find(path); constant != options.constants.end()) {
    std::optional<IValue> value = parseLiteral(constant->second, declared);
    if (!value)
      fail("--const " + path + ": '" + constant->second + "' is not a value of type " +
           declared->annotation_str());
    usedConstants.insert(path);
    return {.kind = Argument::Kind::Constant, .constant = *value};
  }

  TypePtr type = suppliedType(declared);
  if (isLeaf(type))
    return bindLeaf(type, path);
  if (type->kind() == TypeKind::NoneType)
    return {.kind = Argument::Kind::Constant};
  if (fieldsOf(type))
    return {.kind = type->cast<c10::ClassType>() ? Argument::Kind::Object : Argument::Kind::Tuple,
            .items = bindFields(type, path),
            .tupleType = type->cast<c10::TupleType>(),
            .classType = type->cast<c10::ClassType>()};
  if (type->kind() == TypeKind::DictType)
    return bindDict(type, path);
  if (type->kind() == TypeKind::ListType && type->containedType(0)->kind() != TypeKind::StringType)
    return bindList(type, path);
  bool hasLiteral = type->kind() != TypeKind::ClassType;
  fail("argument '" + path + "' has type " + declared->annotation_str() +
       ", and only tensors and numbers can be passed at run time" +
       (hasLiteral ? "; fix its value with --const " + path + "=VALUE" : ""));
}

std::vector<Argument> Binder::bindFields(const TypePtr &type, const std::string &path) {
  Fields fields = *fieldsOf(type);
  std::vector<size_t> needs;
  for (const auto &[name, field] : fields)
    reserved += needs.emplace_back(inputsNeeded(field, path + "." + name));
  std::vector<Argument> items;
  for (auto [field, need] : llvm::zip_equal(fields, needs)) {
    reserved -= need;
    items.push_back(bind(field.second, path + "." + field.first));
  }
  return items;
}

Argument Binder::bindList(const TypePtr &type, const std::string &path) {
  TypePtr item = type->containedType(0);
  size_t length = keysUnder(specs, path, item).size();
  if (length == 0) {
    size_t itemInputs = std::max<size_t>(1, inputsNeeded(item, path + ".0"));
    size_t available = positional.size() - std::min(reserved, positional.size());
    size_t recordedLength = keysUnder(recorded, path, item).size();
    length = recordedLength ? recordedLength : std::max<size_t>(1, available / itemInputs);
  }
  Argument result{Argument::Kind::List};
  for (size_t i = 0; i < length; ++i)
    result.items.push_back(bind(item, path + "." + std::to_string(i)));
  return result;
}

Argument Binder::bindDict(const TypePtr &type, const std::string &path) {
  std::vector<std::string> keys = keysUnder(specs, path, type->containedType(1));
  if (keys.empty())
    keys = keysUnder(recorded, path, type->containedType(1));
  if (keys.empty())
    fail("argument '" + path +
         "' is a dict, so each input must name its key: --input NAME=" + path + ".KEY:SHAPE");
  Argument result{Argument::Kind::Dict};
  for (const std::string &key : keys) {
    TypePtr keyType = type->containedType(0);
    std::optional<IValue> value = keyType->kind() == TypeKind::StringType
                                      ? std::optional<IValue>(key)
                                      : parseLiteral(key, keyType);
    if (!value)
      fail("'" + key + "' is no key of '" + path + "', a " + type->annotation_str());
    result.keys.push_back(*value);
    result.items.push_back(bind(type->containedType(1), path + "." + key));
  }
  return result;
}

Argument Binder::bindLeaf(const TypePtr &type, const std::string &path) {
  size_t index = llvm::find_if(specs, [&](auto &s) { return s.path == path; }) - specs.begin();
  if (index == specs.size() && !positional.empty()) {
    index = positional.front();
    positional.pop_front();
    const std::string &name = specs[index].name;
    if (name != path && llvm::any_of(parametersOf(function), [&](const c10::Argument &other) {
          return other.name() == name && !isWithin(path, name);
        }))
      warn("inputs bind in order, so '" + name + "' is argument '" + path + "'; write " + name +
           "=" + name + " to bind the argument of that name");
  } else if (index == specs.size() && isScalar(type) && options.inputs.empty() &&
             examples.empty()) {
    specs.push_back({path, path});
    bound.emplace_back();
  } else if (index == specs.size()) {
    std::string advice = isScalar(type) ? "--input " + path + ": or --const " + path + "=VALUE"
                                        : "--input " + path + ":SHAPE:DTYPE";
    fail((specs.empty() && examples.empty() ? "the file does not record its inputs, and no --input"
                                            : "too few inputs: nothing") +
         Twine(" is given for '") + path + "'; add " + advice);
  }

  const InputSpec &spec = specs[index];
  bound[index] = isScalar(type) ? scalarInput(spec, type, path)
                                : BoundInput{spec.name, path, spec.shape, tensorDType(spec, path)};
  return {.kind = Argument::Kind::Input, .input = index};
}

DType Binder::tensorDType(const InputSpec &input, const std::string &path) {
  std::optional<DType> dtype = input.dtype;
  for (const InputSpec &example : examples)
    if (!dtype && example.name == input.name)
      dtype = example.dtype;
  auto record = llvm::find_if(recorded, [&](const InputSpec &spec) { return spec.path == path; });
  if (record == recorded.end())
    return dtype.value_or(defaultDType);
  if (record->shape.size() != input.shape.size() || (dtype && dtype != record->dtype))
    warn("input '" + input.name + "' is given as " + spell(input) + ", but the file recorded " +
         spell(*record) + "; using what is given");
  return dtype.value_or(*record->dtype);
}

BoundInput Binder::scalarInput(const InputSpec &input, const TypePtr &type,
                               const std::string &path) {
  auto kindOf = [](DType dtype) -> StringRef {
    return dtype == DType::Bool ? "bool" : isFloat(dtype) ? "float" : "int";
  };
  DType natural = type->kind() == TypeKind::IntType    ? DType::I64
                  : type->kind() == TypeKind::BoolType ? DType::Bool
                                                       : DType::F64;
  DType dtype = input.dtype.value_or(natural);
  if (!input.shape.empty() ||
      (type->kind() != TypeKind::NumberType && kindOf(dtype) != kindOf(natural)))
    fail("input '" + input.name + "' is given as " + spell(input) + ", but argument '" + path +
         "' has type " + type->annotation_str() + "; write --input " + input.name +
         "::" + nameOf(natural) + ", or --const " + path + "=VALUE");
  return {input.name, path, {}, dtype, kindOf(dtype)};
}

bool isInputOf(StringRef name, const MethodOptions &method, const TorchModel &model) {
  auto holdsIt = [&](const c10::Argument &parameter) { return isWithin(name, parameter.name()); };
  return llvm::any_of(method.inputs, [&](const InputSpec &input) { return input.name == name; }) ||
         (!method.constants.contains(name.str()) &&
          llvm::any_of(parametersOf(model.method(method.name)), holdsIt));
}

std::vector<InputSpec> readExamples(const std::string &path, const TorchModel &model,
                                    llvm::ArrayRef<MethodOptions> methods) {
  runtime::TensorFile file(path);
  // A dtype that Kiln lacks is an error only in an input.
  for (const std::string &name : file.names())
    if (llvm::any_of(methods, [&](auto &method) { return isInputOf(name, method, model); }))
      file.find(name);
  std::vector<InputSpec> examples;
  for (const auto &[name, tensor] : file.tensors())
    examples.push_back({name, file.isPositional() ? "" : name,
                        Shape(tensor.shape.begin(), tensor.shape.end()),
                        static_cast<DType>(tensor.dtype)});
  return examples;
}

} // namespace

std::vector<BoundMethod> bindMethods(const TorchModel &model, const ImportOptions &options,
                                     mlir::MLIRContext &context) {
  std::vector<MethodOptions> methods = options.methods;
  methods.resize(std::max<size_t>(methods.size(), 1));
  std::vector<InputSpec> examples;
  if (!options.exampleInputs.empty())
    examples = readExamples(options.exampleInputs, model, methods);
  std::vector<BoundMethod> bound;
  bound.reserve(methods.size());
  for (const MethodOptions &method : methods)
    bound.push_back(Binder(model, method, options, examples, context).bind());
  return bound;
}

} // namespace kiln
