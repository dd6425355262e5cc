#include "lib/Import/Export/ProgramReader.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/GraphReader.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;
using JsonKind = llvm::json::Value::Kind;
using Role = Weight::Role;

/// The newest schema that Kiln has seen. A later minor version only adds to it.
constexpr std::pair<int64_t, int64_t> kNewest = {8, 20};
constexpr StringRef kKnownFields[] = {
    "dialect",       "equality_constraints", "example_inputs", "graph_module",  "guards_code",
    "opset_version", "range_constraints",    "schema_version", "torch_version", "verifiers"};

std::string spell(std::pair<int64_t, int64_t> version) {
  return std::to_string(version.first) + "." + std::to_string(version.second);
}

void readVersion(Json document, Program &program) {
  Json field = document["schema_version"];
  auto version = field.is(JsonKind::Number)
                     ? std::pair<int64_t, int64_t>(field.integer(), 0)
                     : std::pair(field["major"].integer(), field["minor"].integer());
  program.schemaVersion = spell(version);
  if (std::optional<Json> torch = document.find("torch_version"))
    program.torchVersion = torch->string();
  std::string both = "the file has version " + spell(version) +
                     " of torch.export's schema, and this Kiln reads up to " + spell(kNewest);
  if (version.first > kNewest.first)
    throw ImportError(both + "; upgrade Kiln, or export with an older torch");
  // It could be an assumption, as `guards_code` was when it was new.
  for (auto [name, value] : document.fields())
    if (!llvm::is_contained(kKnownFields, name) &&
        !(value.is(JsonKind::Array) && value.items().empty()) &&
        !(value.is(JsonKind::Object) && value.fields().empty()))
      throw ImportError("cannot tell what the file's '" + name + "' assumes: " + both);
  if (version > kNewest)
    program.warning = both + "; what the later one adds is passed over";
}

/// A bound beyond 2^62 stands for none.
std::optional<int64_t> readBound(std::optional<Json> bound) {
  return bound && std::abs(bound->real()) < 0x1p62 ? std::optional(bound->integer()) : std::nullopt;
}

void readAssumptions(Json document, Program &program) {
  for (auto [expression, range] : document["range_constraints"].fields()) {
    // PyTorch gives every size a minimum of 2 while it exports, and then accepts 0 and 1.
    std::optional<int64_t> least = readBound(range.find("min_val"));
    program.ranges[expression.str()] = {least == 2 ? 0 : least, readBound(range.find("max_val"))};
  }
  if (std::optional<Json> guards = document.find("guards_code"))
    for (Json guard : guards->items())
      program.guards.emplace_back(guard.string());
  auto readSize = [](Json pair) {
    return std::pair(pair.items(2)[0].string().str(), pair.items(2)[1].integer());
  };
  if (std::optional<Json> equalities = document.find("equality_constraints"))
    for (Json pair : equalities->items())
      program.equalSizes.push_back({readSize(pair.items(2)[0]), readSize(pair.items(2)[1])});
}

class SignatureReader {
public:
  SignatureReader(Json module, Program &program) : module(module), program(program) {}

  void read() {
    Json signature = module["signature"];
    if (signature.find("input_specs"))
      readSpecs(signature);
    else
      readMaps(signature);
    std::optional<Json> call = module.find("call_spec");
    for (Json entry : module["module_call_graph"].items())
      if (!call && entry["fqn"].string().empty())
        call = entry["signature"];
    if (!call)
      throwDamaged("it does not say how the model is called");
    nameInputs(readTree((*call)["in_spec"]), call->find("forward_arg_names"));
    program.result = readTree((*call)["out_spec"]);
    if (leavesOf(program.result) != program.outputs.size())
      throwDamaged("its results do not nest as it says");
  }

private:
  void addWeight(const Argument &value, StringRef name, Role role) {
    program.weights.push_back({value.text, name.str(), role});
    weights[name] = value;
  }

  void addWrite(StringRef name, const Argument &value, const llvm::StringMap<Argument> &targets) {
    if (!targets.contains(name))
      throwDamaged("it writes to '" + name + "', which it does not have");
    program.writes.emplace_back(targets.at(name), value);
  }

  void addInput(const Argument &value) {
    if (value.kind == Kind::Unsupported || value.kind == Kind::Complex ||
        value.kind == Kind::List || value.kind == Kind::Graph)
      throw ImportError("no support for an input that is no tensor, number, string or None");
    program.inputs.push_back({value});
    inputs[value.text] = value;
  }

  void readSpecs(Json signature) {
    const Graph &graph = program.graph;
    for (auto [value, spec] :
         llvm::zip(graph.inputs, signature["input_specs"].items(graph.inputs.size()))) {
      auto [kind, fields] = spec.choice();
      if (kind == "user_input" || kind == "constant_input") {
        addInput(value);
      } else if (kind == "buffer") {
        bool persists = !fields.find("persistent") || fields["persistent"].boolean();
        addWeight(value, fields["buffer_name"].string(),
                  persists ? Role::Buffer : Role::NonPersistentBuffer);
      } else if (kind == "parameter" || kind == "tensor_constant") {
        addWeight(value, fields[(kind + "_name").str()].string(),
                  kind == "parameter" ? Role::Parameter : Role::Constant);
      } else if (kind != "custom_obj" && kind != "token") {
        throw ImportError("no support for an input of the kind '" + kind + "'");
      }
    }
    for (auto [value, spec] :
         llvm::zip(graph.outputs, signature["output_specs"].items(graph.outputs.size()))) {
      auto [kind, fields] = spec.choice();
      if (kind == "user_output")
        program.outputs.push_back(value);
      else if (kind.consume_back("_mutation"))
        addWrite(fields[(kind + "_name").str()].string(), value,
                 kind == "user_input" ? inputs : weights);
      else if (kind != "token")
        throw ImportError("no support for an output of the kind '" + kind + "'");
    }
  }

  /// The signature of schema 1, whose constants are not among the graph's inputs.
  void readMaps(Json signature) {
    if (signature.find("backward_signature"))
      throw ImportError("no support for a graph that has a backward pass");
    for (const Argument &value : program.graph.inputs) {
      if (std::optional<Json> name = signature["inputs_to_parameters"].find(value.text))
        addWeight(value, name->string(), Role::Parameter);
      else if (std::optional<Json> name = signature["inputs_to_buffers"].find(value.text))
        addWeight(value, name->string(), Role::Buffer);
      else
        addInput(value);
    }
    for (auto [name, data] : module["graph"]["constants"].fields())
      addWeight({Kind::Tensor, name.str()}, name, Role::Constant);
    // The writes come first, and the same value may be an output too.
    size_t writeCount = signature["buffers_to_mutate"].fields().size();
    for (const Argument &value : program.graph.outputs)
      if (program.writes.size() < writeCount)
        addWrite(signature["buffers_to_mutate"][value.text].string(), value, weights);
      else
        program.outputs.push_back(value);
  }

  static size_t leavesOf(const Tree &tree) {
    size_t count = tree.kind == Tree::Kind::Leaf;
    for (const Tree &item : tree.items)
      count += leavesOf(item);
    return count;
  }

  /// The keys of a dict, or of a class such as a dataclass, if its context lists them.
  static std::vector<Argument> readKeys(Json context, size_t count) {
    if (context.is(JsonKind::Object))
      context = context.find("dict_context").value_or(context);
    if (!context.is(JsonKind::Array))
      return {};
    if (!context.items().empty() && context.items().front().is(JsonKind::Array))
      context = context.items().front();
    std::vector<Argument> keys;
    for (Json key : context.items())
      if (key.is(JsonKind::String))
        keys.push_back({Kind::String, key.string().str()});
      else if (key.is(JsonKind::Number) && key.real() == std::trunc(key.real()))
        keys.push_back(Argument::ofInt(key.integer()));
    return keys.size() == count && context.items().size() == count ? keys : std::vector<Argument>();
  }

  Tree readNesting(Json spec) const {
    if (!spec.find("type"))
      return {};
    StringRef type = spec["type"].string();
    Tree tree{type.ends_with("list") ? Tree::Kind::List : Tree::Kind::Tuple};
    for (Json item : spec["children_spec"].items())
      tree.items.push_back(readNesting(item));
    std::optional<Json> context = spec.find("context");
    if (type == "collections.namedtuple") {
      std::optional<Json> tuples = module.find("treespec_namedtuple_fields");
      if (tuples && context && context->is(JsonKind::String))
        if (std::optional<Json> tuple = tuples->find(context->string()))
          tree.keys = readKeys((*tuple)["field_names"], tree.items.size());
      return tree;
    }
    if (context && !context->is(JsonKind::String))
      tree.keys = readKeys(*context, tree.items.size());
    else if (context && context->string().starts_with("["))
      tree.keys = readKeys({parseJson(context->string(), "a container's keys"), "context"},
                           tree.items.size());
    bool isDict = type.ends_with_insensitive("dict");
    if (isDict && tree.keys.size() != tree.items.size())
      throw ImportError("no support for a dict whose keys are not strings or ints");
    if (isDict || !tree.keys.empty())
      tree.kind = Tree::Kind::Dict;
    return tree;
  }

  Tree readTree(Json text) const {
    llvm::json::Value spec = parseJson(text.string(), "the nesting of the inputs or results");
    return readNesting(Json(spec, "treespec").items(2)[1]);
  }

  static std::string keyOf(const Tree &tree, size_t index) {
    if (tree.keys.empty())
      return std::to_string(index);
    const Argument &key = tree.keys[index];
    return key.kind == Kind::Int ? std::to_string(key.integer) : key.text;
  }

  /// The first of `paths` is the one that users see.
  void nameLeaves(const Tree &tree, std::vector<std::string> paths) {
    if (tree.kind == Tree::Kind::Leaf) {
      paths.push_back("flat_args." + std::to_string(named));
      program.inputs[named].path = paths.front();
      program.inputs[named++].aliases.assign(paths.begin() + 1, paths.end());
    }
    for (auto [index, item] : llvm::enumerate(tree.items)) {
      std::vector<std::string> inner = paths;
      for (auto [which, path] : llvm::enumerate(inner))
        path += "." + (which > 0 && tree.kind == Tree::Kind::Tuple ? std::to_string(index)
                                                                   : keyOf(tree, index));
      nameLeaves(item, std::move(inner));
    }
  }

  /// An older file has no `names`, but its graph may call an input what the model does.
  std::string nameOfArgument(const Tree &tree, size_t index, std::optional<Json> names) const {
    if (names && index < names->items().size())
      return names->items()[index].string().str();
    StringRef own = tree.kind == Tree::Kind::Leaf ? program.inputs[named].value.text : StringRef();
    return own.empty() || own.starts_with("arg") ? "input" + std::to_string(index) : own.str();
  }

  void nameInputs(const Tree &call, std::optional<Json> names) {
    if (leavesOf(call) != program.inputs.size() || call.kind == Tree::Kind::Leaf)
      throwDamaged("its inputs do not nest as it says");
    bool hasKeywords = call.items.size() == 2 && call.items[0].kind == Tree::Kind::Tuple &&
                       call.items[1].kind == Tree::Kind::Dict;
    for (auto [index, tree] : llvm::enumerate((hasKeywords ? call.items[0] : call).items)) {
      std::string name = program.positional.emplace_back(nameOfArgument(tree, index, names));
      std::vector<std::string> paths = {name, name, "args.0." + std::to_string(index)};
      // The items of `*inputs` are called `inputs_0`, and so on.
      auto [variadic, number] = StringRef(name).rsplit('_');
      if (!number.empty() && llvm::all_of(number, llvm::isDigit))
        paths.push_back((variadic + "." + number).str());
      nameLeaves(tree, paths);
    }
    for (size_t index = 0; hasKeywords && index < call.items[1].items.size(); ++index) {
      std::string name = keyOf(call.items[1], index);
      nameLeaves(call.items[1].items[index], {name, name, "args.1." + name, "kwargs." + name});
    }
  }

  Json module;
  Program &program;
  /// By the names that writes use.
  llvm::StringMap<Argument> weights, inputs;
  size_t named = 0;
};

} // namespace

Program readProgram(Json document) {
  Program program;
  readVersion(document, program);
  program.graph = readGraph(document["graph_module"]["graph"]);
  SignatureReader(document["graph_module"], program).read();
  readAssumptions(document, program);
  return program;
}

} // namespace kiln::pt2
