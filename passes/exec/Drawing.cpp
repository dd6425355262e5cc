#include "passes/exec/Drawing.h"

#include "dialects/exec/Ops.h"
#include "dialects/kiln/Diagnostics.h"
#include "dialects/kiln/Signature.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kiln {
namespace {

std::string quoted(const Twine &text) {
  std::string result = "\"";
  for (char c : text.str()) {
    if (c == '"' || c == '\\' || c == '\n')
      result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

std::string typeOf(Value value) { return nameOf(dtypeOf(value)).str() + toString(shapeOf(value)); }

StringRef colorOf(DType dtype) {
  return isHalf(dtype) ? "#ffd9a8" : isFloat(dtype) ? "#cfe3ff" : "#d5f0d0";
}

class Drawing {
public:
  Drawing(ModuleOp module, raw_ostream &out) : symbols(module), out(out) {}

  void method(exec::ProgramOp function) {
    cluster(function.getSymName(), "solid", [&] {
      for (BlockArgument input : function.getArguments())
        nodes[input] = node(signature::inputName(function, input.getArgNumber()), input);
      block(function.front());
      for (auto [index, output] : llvm::enumerate(function.front().getTerminator()->getOperands()))
        edge(output, node("output" + Twine(index), output));
    });
    // An edge inside a cluster would pull both of its ends in.
    for (auto [from, to] : std::exchange(edges, {}))
      out << "n" << from << " -> n" << to << ";\n";
  }

private:
  void cluster(const Twine &label, StringRef style, function_ref<void()> contents) {
    out << "subgraph cluster" << count++ << " {\nlabel=" << quoted(label) << "; style=" << style
        << ";\n";
    contents();
    out << "}\n";
  }

  int node(const Twine &label, Value value = nullptr) {
    out << "n" << count << " [label=" << quoted(value ? label + "\n" + typeOf(value) : label)
        << ", fillcolor=" << quoted(value ? colorOf(dtypeOf(value)) : "white") << "];\n";
    return count++;
  }

  void edge(Value from, int to) { edges.emplace_back(nodes.at(from), to); }

  std::string labelOf(Operation *op) {
    if (auto map = dyn_cast<MapOp>(op))
      return stringifyEnum(map.getFunction()).str();
    std::string label = op->getName().stripDialect().str();
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return label + " " + stringifyEnum(reduce.getCombiner()).str();
    if (auto call = dyn_cast<exec::CallOp>(op))
      return label + " " + call.getSymbol().str();
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      llvm::raw_string_ostream stream(label);
      constant.getValue().print(stream << " ", /*elideType=*/true);
    }
    auto read = dyn_cast<ReadOp>(op);
    if (!read)
      return label;
    auto weight = symbols.lookup<exec::WeightOp>(read.getSymbol());
    if (!weight || weight.getSources().empty())
      return read.getSymbol().str();
    return llvm::join(weight.getSources().getAsValueRange<FlatSymbolRefAttr>(), "\n");
  }

  void kernel(exec::DispatchOp dispatch) {
    Block &body = symbols.lookup<exec::KernelOp>(dispatch.getKernel()).front();
    for (auto [argument, input] : llvm::zip(body.getArguments(), dispatch.getInputs()))
      nodes[argument] = nodes.lookup(input);
    cluster(dispatch.getKernel() + "\n" + modulePathOf(dispatch.getLoc()), "rounded",
            [&] { block(body); });
    for (auto [result, value] : llvm::zip(dispatch.getResults(), body.back().getOperands())) {
      int node = nodes.lookup(value);
      nodes[result] = node;
    }
  }

  void operation(Operation *op) {
    if (auto dispatch = dyn_cast<exec::DispatchOp>(op))
      return kernel(dispatch);
    int self = node(labelOf(op), op->getNumResults() == 1 ? op->getResult(0) : Value());
    for (Value operand : op->getOperands())
      if (!isa<exec::BufferType>(operand.getType()))
        edge(operand, self);
    for (Region &region : op->getRegions()) {
      for (Value carried : region.getArguments())
        nodes[carried] = self;
      StringRef label = isa<WhileOp>(op) ? "do" : region.getRegionNumber() ? "else" : "then";
      cluster(label, "dashed", [&] { block(region.front()); });
      for (Value yielded : region.front().getTerminator()->getOperands())
        edge(yielded, self);
    }
    for (Value result : op->getResults())
      nodes[result] = self;
  }

  void block(Block &ops) {
    for (Operation &op : ops.without_terminator())
      if (!isa<CheckOp>(op) && !llvm::any_of(op.getResultTypes(), llvm::IsaPred<exec::BufferType>))
        operation(&op);
  }

  SymbolTable symbols;
  raw_ostream &out;
  DenseMap<Value, int> nodes;
  SmallVector<std::pair<int, int>> edges;
  int count = 0;
};

} // namespace

void draw(ModuleOp module, raw_ostream &out) {
  out << "digraph model {\nnode [shape=box, style=filled];\n";
  Drawing drawing(module, out);
  for (auto function : module.getOps<exec::ProgramOp>())
    if (function.isPublic())
      drawing.method(function);
  out << "}\n";
}

} // namespace kiln
