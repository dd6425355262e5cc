// Runs a torch.export file with LibTorch's operators.

#include "lib/Import/Export/Export.h"
#include "lib/Import/Export/HigherOrder.h"
#include "lib/Import/TorchScript/ExportInterpreter.h"
#include "lib/Import/TorchScript/References.h"

#include <ATen/ops/empty.h>

using llvm::StringRef;

namespace kiln {
namespace {

using pt2::Argument;

/// Whether `path` is the module `parent`, or inside it.
bool isWithin(StringRef path, StringRef parent) {
  return path.consume_front(parent) && (path.empty() || path.front() == '.');
}

class ExportReference : public TorchReference {
public:
  explicit ExportReference(pt2::Export loaded)
      : file(std::move(loaded)), program(file.archive->program) {
    // Tensors that share a storage in the file must go on sharing one.
    std::map<const char *, at::Tensor> storages;
    for (const pt2::Weight &weight : program.weights) {
      const pt2::StoredTensor &stored = file.archive->tensors.at(weight.name);
      if (!stored.dtype)
        continue;
      at::Tensor &bytes = storages[stored.storage.data()];
      if (!bytes.defined() || stored.storage.size() != bytes.nbytes()) {
        bytes = at::empty({std::ssize(stored.storage)}, c10::kByte);
        llvm::copy(stored.storage, bytes.mutable_data_ptr<uint8_t>());
      }
      at::Tensor real = at::empty({0}, toScalarType(*stored.dtype))
                            .set_(bytes.storage(), stored.offset, stored.shape, stored.strides);
      weights[weight.value] = stored.isComplex ? at::view_as_complex(real) : real;
    }
  }

  std::map<std::string, int64_t> exampleSizes() const override {
    std::map<std::string, int64_t> sizes;
    llvm::ArrayRef<BoundInput> inputs = file.signature.inputs;
    for (const Argument &value : file.signature.values) {
      Shape shape = value.isName() ? inputs.consume_front().shape : Shape();
      for (auto [dim, size] : llvm::enumerate(shape))
        if (std::optional<StringRef> name = size.symbolName())
          sizes[name->str()] = program.graph.typeOf(value).exampleSizes[dim];
    }
    return sizes;
  }

  bool breaksTies(size_t) const override {
    return calls({"aten::topk", "aten::kthvalue", "aten::median", "aten::mode"});
  }
  bool loopsOnValues(size_t) const override { return calls({"higher_order::while_loop"}); }

  // A module's result is that of its last node that gives a tensor.
  std::vector<std::string> exposeSubmodules(size_t) override {
    std::vector<std::string> paths;
    std::vector<pt2::Node> nodes;
    program.outputs.clear();
    std::optional<std::pair<std::string, Argument>> last;
    auto finishModule = [&] {
      Argument copy{Argument::Kind::Tensor, "result " + std::to_string(paths.size())};
      program.graph.tensors[copy.text] = pt2::TensorType(program.graph.typeOf(last->second));
      nodes.push_back({"aten::clone", {{"self", last->second}}, {copy}});
      program.outputs.push_back(copy);
      paths.push_back(std::exchange(last, std::nullopt)->first);
    };
    for (const pt2::Node &node : program.graph.nodes) {
      if (last && !isWithin(node.modulePath, last->first))
        finishModule();
      nodes.push_back(node);
      if (!node.modulePath.empty() && !node.outputs.empty() &&
          node.outputs.front().kind == Argument::Kind::Tensor)
        last.emplace(node.modulePath, node.outputs.front());
    }
    if (last)
      finishModule();
    program.graph.nodes = std::move(nodes);
    program.result = {pt2::Tree::Kind::Tuple, std::vector<pt2::Tree>(paths.size())};
    return paths;
  }

  mlir::OwningOpRef<mlir::ModuleOp> import() const override { return file.import(); }

private:
  const ImportOptions &options() const override { return file.options; }
  llvm::ArrayRef<BoundInput> inputsOf(size_t) const override { return file.signature.inputs; }

  c10::IValue call(size_t, llvm::ArrayRef<c10::IValue> inputs) override {
    pt2::Environment environment = weights;
    for (auto [input, value] : llvm::zip_equal(program.inputs, file.signature.values))
      environment[input.value.text] = value.isName() ? inputs.consume_front() : value.integer;
    std::vector<Argument> wanted = program.outputs;
    for (const auto &[target, value] : program.writes)
      wanted.insert(wanted.end(), {target, value});
    std::vector<c10::IValue> results = pt2::interpret(program.graph, environment, wanted);
    for (size_t i = program.outputs.size(); i < results.size(); i += 2)
      results[i].toTensor().copy_(results[i + 1].toTensor());
    results.resize(program.outputs.size());
    return c10::ivalue::Tuple::create(std::move(results));
  }

  std::vector<at::Tensor> parameters() const override {
    std::vector<at::Tensor> all;
    for (const pt2::Weight &weight : program.weights)
      if (weight.role == pt2::Weight::Role::Parameter && weights.contains(weight.value))
        all.push_back(weights.at(weight.value).toTensor());
    return all;
  }

  bool calls(std::initializer_list<StringRef> names) const {
    bool found = false;
    pt2::forEachNode(program.graph, [&](const pt2::Node &node, const pt2::Graph &) {
      found |= llvm::is_contained(names, StringRef(node.callee).split('.').first);
    });
    return found;
  }

  pt2::Export file;
  pt2::Program &program;
  pt2::Environment weights;
};

} // namespace

std::unique_ptr<Reference> referenceToExport(std::unique_ptr<llvm::MemoryBuffer> file,
                                             const ImportOptions &options,
                                             mlir::MLIRContext &context) {
  return std::make_unique<ExportReference>(pt2::Export(std::move(file), options, context));
}

} // namespace kiln
