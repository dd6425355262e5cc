#include "lib/Import/Export/Assumptions.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/Expression.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

using Kind = Expression::Kind;

Expression integer(int64_t value) { return {.kind = Kind::Int, .integer = value}; }

Expression apply(StringRef function, Expression left, Expression right) {
  return {.kind = Kind::Call,
          .name = operatorFor(function)->str(),
          .operands = {std::move(left), std::move(right)}};
}

Expression sizeOf(const Input &input, int64_t dim) { return {Kind::InputSize, input.path, dim}; }

Expression substitute(Expression expression, StringRef symbol, const Expression &value) {
  if (expression.kind == Kind::Symbol && expression.name == symbol)
    return value;
  for (Expression &operand : expression.operands)
    operand = substitute(std::move(operand), symbol, value);
  return expression;
}

class Assumptions {
public:
  explicit Assumptions(Program &program) : program(program) {
    for (const Input &input : program.inputs)
      inputs.try_emplace(input.path, &input);
    for (const Input &input : program.inputs)
      for (const std::string &alias : input.aliases)
        inputs.try_emplace(alias, &input);
  }

  std::vector<std::string> add() {
    relateSizes();
    for (const auto &[text, range] : program.ranges) {
      Expression size = parseExpression(text);
      // The graph itself checks a size that depends on data.
      if (!unknownsIn(size).empty())
        continue;
      if (range.min && (range.min > 0 || !isSizeOfTensor(size)))
        assume(apply("ge", size, integer(*range.min)));
      if (range.max)
        assume(apply("le", size, integer(*range.max)));
    }
    for (const std::string &text : program.guards) {
      Expression guard = parseExpression(text);
      assume(guard);
      noteEqualSizes(guard);
    }
    program.graph.nodes.insert(program.graph.nodes.begin(), nodes.begin(), nodes.end());
    return statements;
  }

private:
  /// A symbol stands for the first size that is nothing but that symbol.
  void relateSizes() {
    std::vector<std::pair<Expression, Expression>> equations;
    auto relate = [&](const Expression &given, StringRef text) {
      Expression size = parseExpression(text);
      if (size.kind != Kind::Symbol || !symbols.try_emplace(size.name, given).second)
        if (size.kind != Kind::Int || given.kind == Kind::Input)
          equations.emplace_back(given, std::move(size));
    };
    for (const Input &input : program.inputs)
      if (input.value.kind == Argument::Kind::Tensor)
        for (auto [dim, size] : llvm::enumerate(program.graph.typeOf(input.value).sizes))
          relate(sizeOf(input, dim), size);
    for (const Input &input : program.inputs)
      if (program.graph.integers.contains(input.value.text))
        relate({Kind::Input, input.path}, program.graph.integers.at(input.value.text));
    for (const auto &[first, second] : program.equalSizes)
      equations.emplace_back(sizeOfValue(first), sizeOfValue(second));

    for (const auto &[given, size] : equations)
      if (std::set<std::string> unknowns = unknownsIn(size); unknowns.size() == 1)
        symbols[*unknowns.begin()] = solve(size, *unknowns.begin(), given);
    for (const auto &[given, size] : equations)
      assume(apply("eq", given, size));
  }

  void noteEqualSizes(const Expression &guard) {
    auto isSize = [](const Expression &side) { return side.kind == Kind::InputSize; };
    auto place = [&](const Expression &side) {
      return std::pair(inputOf(side).value.text, side.integer);
    };
    if (guard.name == operatorFor("eq") && guard.operands.size() == 2 &&
        llvm::all_of(guard.operands, isSize))
      program.equalSizes.push_back({place(guard.operands[0]), place(guard.operands[1])});
  }

  Expression sizeOfValue(const std::pair<std::string, int64_t> &size) const {
    for (const Input &input : program.inputs)
      if (input.value.text == size.first)
        return sizeOf(input, size.second);
    throwDamaged("it relates a size of '" + size.first + "', which is no input");
  }

  /// A derived size, such as `2*n + 1`, is linear. The equation is checked all the same.
  Expression solve(const Expression &size, StringRef symbol, const Expression &given) {
    Expression offset = substitute(size, symbol, integer(0));
    Expression factor = apply("sub", substitute(size, symbol, integer(1)), offset);
    solved[symbol] = write(apply("floordiv", apply("sub", given, offset), factor));
    return {Kind::Symbol, symbol.str()};
  }

  bool isSizeOfTensor(const Expression &size) const {
    return size.kind == Kind::Symbol && symbols.at(size.name).kind == Kind::InputSize;
  }

  std::set<std::string> unknownsIn(const Expression &expression) const {
    std::set<std::string> names;
    if (expression.kind == Kind::Symbol && !symbols.contains(expression.name))
      names.insert(expression.name);
    for (const Expression &operand : expression.operands)
      names.merge(unknownsIn(operand));
    return names;
  }

  const Input &inputOf(const Expression &leaf) const {
    const Input *input = inputs.lookup(leaf.name);
    bool isTensor = input && input->value.kind == Argument::Kind::Tensor;
    if (!input || isTensor != (leaf.kind == Kind::InputSize))
      throw ImportError("cannot read an assumption that the file makes about '" + leaf.name +
                        "', which is " + (isTensor ? "a tensor's value" : "no input"));
    return *input;
  }

  std::string spell(const Expression &leaf) const {
    if (leaf.kind == Kind::Symbol)
      return solved.contains(leaf.name) ? leaf.name : spell(symbols.at(leaf.name));
    std::string path = inputOf(leaf).path;
    // Braces stand for values in the message of a check.
    llvm::replace(path, '{', '(');
    return leaf.kind == Kind::Input ? path : path + ".size(" + std::to_string(leaf.integer) + ")";
  }

  Argument call(StringRef callee, llvm::ArrayRef<Argument> arguments) {
    Node node{callee.str()};
    for (const Argument &argument : arguments)
      node.inputs.emplace_back("", argument);
    // No name in a file has a space.
    node.outputs = {{Argument::Kind::SymInt, "assumption " + std::to_string(nodes.size())}};
    return nodes.emplace_back(std::move(node)).outputs.front();
  }

  Argument write(const Expression &expression) {
    switch (expression.kind) {
    case Kind::Bool:
      return {.kind = Argument::Kind::Bool, .integer = expression.integer};
    case Kind::Int:
      return Argument::ofInt(expression.integer);
    case Kind::Float:
      return {.kind = Argument::Kind::Float, .real = expression.real};
    case Kind::Symbol:
      if (!symbols.contains(expression.name))
        throw ImportError("cannot read an assumption that the file makes about the size '" +
                          expression.name + "', which no input gives");
      return solved.contains(expression.name) ? solved.at(expression.name)
                                              : write(symbols.at(expression.name));
    case Kind::Input:
      return inputOf(expression).value;
    case Kind::InputSize:
      return call("aten::sym_size.int",
                  {inputOf(expression).value, Argument::ofInt(expression.integer)});
    case Kind::Call:
      break;
    }
    Argument result = write(expression.operands.front());
    for (const Expression &operand : llvm::drop_begin(expression.operands))
      result = call(expression.name, {result, write(operand)});
    return expression.operands.size() == 1 ? call(expression.name, result) : result;
  }

  void assume(const Expression &condition) {
    Argument holds = write(condition);
    llvm::MapVector<std::string, Argument, llvm::StringMap<unsigned>> leaves;
    std::string statement = toString(condition, [&](const Expression &leaf) {
      if (Argument value = write(leaf); value.kind == Argument::Kind::SymInt)
        leaves.try_emplace(spell(leaf), value);
      return spell(leaf);
    });
    Argument values{Argument::Kind::List};
    std::vector<std::string> facts;
    for (const auto &[name, value] : leaves) {
      facts.push_back(name + " is {" + std::to_string(facts.size()) + "}");
      values.items.push_back(value);
    }
    std::string message = "the model was exported for " + statement +
                          (facts.empty() ? "" : ", but " + llvm::join(facts, " and "));
    call("kiln::assume", {holds, {Argument::Kind::String, message}, values});
    nodes.back().outputs.clear();
    statements.push_back(std::move(statement));
  }

  Program &program;
  llvm::StringMap<const Input *> inputs;
  /// What each stands for. One that no input has on its own stands for itself, and is `solved`.
  llvm::StringMap<Expression> symbols;
  llvm::StringMap<Argument> solved;
  std::vector<Node> nodes;
  std::vector<std::string> statements;
};

} // namespace

std::vector<std::string> addAssumptions(Program &program) { return Assumptions(program).add(); }

} // namespace kiln::pt2
