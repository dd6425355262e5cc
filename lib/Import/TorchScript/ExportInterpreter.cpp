#include "lib/Import/TorchScript/ExportInterpreter.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/HigherOrder.h"
#include "lib/Import/Export/Schemas.h"
#include "lib/Import/TorchScript/PythonOperators.h"

#include "llvm/ADT/ScopeExit.h"

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/jit/runtime/operator.h>

using c10::IValue;
using llvm::StringRef;

namespace kiln::pt2 {
namespace {

using Kind = Argument::Kind;
using Values = std::vector<IValue>;

bool truthOf(const IValue &value) {
  return value.isTensor() ? value.toTensor().is_nonzero() : value.toScalar().toBool();
}

Values joined(Values first, const Values &second) {
  llvm::append_range(first, second);
  return first;
}

Values run(const Graph &graph, const Values &inputs) {
  Environment environment;
  for (auto [name, value] : llvm::zip_equal(graph.inputs, inputs))
    environment[name.text] = value;
  return interpret(graph, std::move(environment), graph.outputs);
}

class Interpreter {
public:
  explicit Interpreter(Environment environment) : environment(std::move(environment)) {}

  Values interpret(const Graph &graph, llvm::ArrayRef<Argument> wanted) {
    llvm::StringMap<const Node *> lastUser;
    for (const Node &node : graph.nodes)
      for (const Argument &operand : operandsOf(node))
        lastUser[operand.text] = &node;
    for (const Argument &result : wanted)
      lastUser.erase(result.text);
    for (const Node &node : graph.nodes) {
      std::optional<HigherOrder> call = HigherOrder::of(node);
      Values results = call ? higherOrder(node, *call) : operation(node);
      for (auto [name, value] : llvm::zip(call ? call->outputs : node.outputs, results))
        bind(name, value);
      for (const Argument &operand : operandsOf(node))
        if (operand.isName() && lastUser.lookup(operand.text) == &node)
          environment.erase(operand.text);
    }
    return valuesOf(wanted);
  }

private:
  void bind(const Argument &name, const IValue &value) {
    if (name.isName())
      environment[name.text] = value;
    else if (name.kind == Kind::List)
      for (auto [item, each] : llvm::zip(name.items, value.toListRef()))
        bind(item, each);
  }

  /// `type` is what an operator declares.
  IValue valueOf(const Argument &argument, c10::TypePtr type = c10::AnyType::get()) const {
    if (auto optional = type->cast<c10::OptionalType>())
      type = optional->getElementType();
    if (argument.kind == Kind::List) {
      c10::impl::GenericList list(type->containedTypeSize() ? type->containedType(0) : type);
      for (const Argument &item : argument.items)
        list.push_back(valueOf(item, list.elementType()));
      return list;
    }
    IValue value = argument.isName()               ? environment.lookup(argument.text)
                   : argument.kind == Kind::Bool   ? IValue(argument.integer != 0)
                   : argument.kind == Kind::Int    ? IValue(argument.integer)
                   : argument.kind == Kind::Float  ? IValue(argument.real)
                   : argument.kind == Kind::String ? IValue(argument.text)
                   : argument.kind == Kind::Device ? IValue(c10::Device(c10::kCPU))
                                                   : IValue();
    if (argument.kind == Kind::Complex)
      value = c10::complex<double>(argument.items[0].real, argument.items[1].real);
    if (value.isScalar() && type->kind() == c10::TypeKind::TensorType)
      return at::native::wrapped_scalar_tensor(value.toScalar());
    if (value.isInt() && type->kind() == c10::TypeKind::FloatType)
      return static_cast<double>(value.toInt());
    return value;
  }

  Values valuesOf(llvm::ArrayRef<Argument> arguments) const {
    Values values;
    for (const Argument &argument : arguments)
      values.push_back(valueOf(argument));
    return values;
  }

  Values operation(const Node &node) const {
    if (PythonOperator define = findPythonOperator(node.callee)) {
      std::optional<Schema> schema = findSchema(node.callee);
      return define(valuesOf(schema ? argumentsOf(node, *schema) : operandsOf(node)));
    }
    auto [name, overload] = StringRef(node.callee).split('.');
    auto known = torch::jit::findOperatorFor({name.str(), overload.str()});
    if (!known)
      throw ImportError("it has no implementation of " + node.callee);
    Values stack;
    for (auto [position, formal] : llvm::enumerate(known->schema().arguments())) {
      auto given = llvm::find_if(node.inputs, [&](const auto &input) {
        return input.first.empty() ? &input == &node.inputs[0] + position
                                   : input.first == formal.name();
      });
      stack.push_back(given == node.inputs.end() ? formal.default_value().value_or(IValue())
                                                 : valueOf(given->second, formal.type()));
    }
    known->getOperation()(stack);
    return stack;
  }

  Values higherOrder(const Node &node, const HigherOrder &call) const {
    Values operands = valuesOf(call.operands), carried = valuesOf(call.carried);
    switch (call.kind) {
    case HigherOrder::Kind::Call:
      return run(*call.graphs[0], operands);
    case HigherOrder::Kind::Autocast:
      return withAutocast(node, *call.graphs[0], operands);
    case HigherOrder::Kind::Cond:
      return run(*call.graphs[truthOf(valueOf(call.condition)) ? 0 : 1], operands);
    case HigherOrder::Kind::While:
      while (truthOf(run(*call.graphs[0], joined(carried, operands)).front()))
        carried = run(*call.graphs[1], joined(carried, operands));
      return carried;
    case HigherOrder::Kind::Scan:
      break;
    }
    Values sliced = valuesOf(call.sliced);
    std::vector<std::vector<at::Tensor>> rows(call.outputs.size() - carried.size());
    for (int64_t step = 0; step < sliced.front().toTensor().size(0); ++step) {
      for (const IValue &tensor : sliced)
        carried.emplace_back(tensor.toTensor().select(0, step));
      carried = run(*call.graphs[0], joined(carried, operands));
      for (auto [list, row] : llvm::zip_equal(rows, llvm::drop_begin(carried, call.carried.size())))
        list.push_back(row.toTensor());
      carried.resize(call.carried.size());
    }
    for (const std::vector<at::Tensor> &list : rows)
      carried.emplace_back(at::stack(list));
    return carried;
  }

  /// The node starts with a device, a dtype, and whether autocast is on.
  static Values withAutocast(const Node &node, const Graph &graph, const Values &operands) {
    auto set = [](bool isOn, c10::ScalarType dtype) {
      at::autocast::set_autocast_enabled(c10::kCPU, isOn);
      at::autocast::set_autocast_dtype(c10::kCPU, dtype);
    };
    llvm::scope_exit restore(std::bind_front(set, at::autocast::is_autocast_enabled(c10::kCPU),
                                             at::autocast::get_autocast_dtype(c10::kCPU)));
    const Argument &dtype = node.inputs[1].second;
    if (node.inputs[0].second.text == "cpu")
      set(node.inputs[2].second.integer,
          dtype.kind == Kind::Int ? c10::ScalarType(dtype.integer) : c10::kBFloat16);
    return run(graph, operands);
  }

  Environment environment;
};

} // namespace

Values interpret(const Graph &graph, Environment environment, llvm::ArrayRef<Argument> wanted) {
  return Interpreter(std::move(environment)).interpret(graph, wanted);
}

} // namespace kiln::pt2
