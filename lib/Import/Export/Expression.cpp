#include "lib/Import/Export/Expression.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/Limits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

using llvm::StringRef;
using llvm::Twine;

namespace kiln::pt2 {
namespace {

using Kind = Expression::Kind;

struct Function {
  StringRef callee;
  /// Separated by spaces, and in lower case.
  StringRef names;
};

constexpr Function kFunctions[] = {
    {"aten::add", "add"},
    {"aten::sub", "sub"},
    {"aten::mul", "mul"},
    {"aten::div", "truediv inttruediv floattruediv rational"},
    {"aten::floordiv", "floordiv cleandiv"},
    {"aten::remainder", "mod pythonmod"},
    {"aten::pow.int_to_int", "pow powbynatural floatpow"},
    {"aten::neg.Scalar", "neg"},
    {"prim::abs.Scalar", "abs"},
    {"prim::max", "max"},
    {"prim::min", "min"},
    {"aten::sum.int", "sum"},
    {"aten::eq", "eq equality"},
    {"aten::ne", "ne unequality"},
    {"aten::lt", "lt strictlessthan"},
    {"aten::le", "le lessthan"},
    {"aten::gt", "gt strictgreaterthan"},
    {"aten::ge", "ge greaterthan"},
    {"aten::__and__.bool", "and"},
    {"aten::__or__.bool", "or"},
    {"aten::__not__", "not"},
    {"aten::__lshift__.int", "lshift"},
    {"aten::__rshift__.int", "rshift"},
    {"aten::Int.Scalar", "int trunc trunctoint"},
    {"aten::Float.Scalar", "float tofloat"},
    {"aten::floor.Scalar", "floor floortoint"},
    {"aten::ceil.Scalar", "ceil ceiling ceiltoint"},
    {"aten::sqrt.Scalar", "sqrt opaqueunaryfn_sqrt"},
    {"kiln::round_to_int", "round roundtoint"},
    {"kiln::if_else", "ite"},
};

struct Infix {
  StringRef token, function;
  int precedence;
};

constexpr int kNot = 3, kComparison = 4, kSign = 8, kPower = 9;
/// A token stands before those that it starts with.
constexpr Infix kInfixes[] = {{"or", "or", 1},       {"and", "and", 2}, {"<<", "lshift", 5},
                              {">>", "rshift", 5},   {"==", "eq", 4},   {"!=", "ne", 4},
                              {"<=", "le", 4},       {">=", "ge", 4},   {"<", "lt", 4},
                              {">", "gt", 4},        {"+", "add", 6},   {"-", "sub", 6},
                              {"**", "pow", kPower}, {"*", "mul", 7},   {"//", "floordiv", 7},
                              {"/", "truediv", 7},   {"%", "mod", 7}};

const Infix *infixOf(const Expression &call) {
  const Infix *infix = llvm::find_if(kInfixes, [&](const Infix &it) {
    return call.kind == Kind::Call && operatorFor(it.function) == call.name;
  });
  return infix == std::end(kInfixes) ? nullptr : infix;
}

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

class Parser {
public:
  explicit Parser(StringRef text) : whole(text), rest(text) {}

  Expression parse() {
    if (whole.size() > kLongestExpression)
      fail("it is above the limit of " + Twine(kLongestExpression) + " characters");
    Expression result = expression(0);
    if (!rest.trim().empty())
      failHere();
    return result;
  }

private:
  [[noreturn]] void fail(const Twine &reason) const {
    constexpr size_t kShown = 200;
    throw ImportError("cannot read the file's assumption '" + whole.take_front(kShown) +
                      (whole.size() > kShown ? "...': " : "': ") + reason);
  }
  [[noreturn]] void failHere() const {
    fail(rest.trim().empty() ? "it ends too soon"
                             : "no support for '" + rest.trim().take_front(20).str() + "'");
  }

  bool comesNext(StringRef token) {
    rest = rest.ltrim();
    return isWordCharacter(token.front()) ? rest.take_while(isWordCharacter) == token
                                          : rest.starts_with(token);
  }
  bool take(StringRef token) { return comesNext(token) && rest.consume_front(token); }
  void expect(StringRef token) {
    if (!take(token))
      failHere();
  }
  StringRef takeWhile(llvm::function_ref<bool(char)> test) {
    StringRef taken = rest.ltrim().take_while(test);
    if (taken.empty())
      failHere();
    rest = rest.ltrim().drop_front(taken.size());
    return taken;
  }
  std::optional<StringRef> takeString() {
    for (StringRef quote : {"'", "\""})
      if (take(quote)) {
        StringRef text = rest.take_until([&](char c) { return c == quote[0] || c == '\\'; });
        rest = rest.drop_front(text.size());
        expect(quote);
        return text;
      }
    return std::nullopt;
  }

  Expression call(StringRef function, std::vector<Expression> operands) const {
    std::optional<StringRef> callee = operatorFor(function);
    if (!callee)
      fail("no support for the function '" + function + "'");
    return {.kind = Kind::Call, .name = callee->str(), .operands = std::move(operands)};
  }
  template <typename... Operands>
  Expression apply(StringRef function, Operands... operands) const {
    std::vector<Expression> all;
    (all.push_back(std::move(operands)), ...);
    return call(function, std::move(all));
  }

  void descend() {
    if (++depth > kDeepestExpression)
      fail("it is above the limit of " + Twine(kDeepestExpression) + " levels of nesting");
  }

  /// Takes the operators that bind more tightly than `precedence`.
  Expression expression(int precedence) {
    llvm::SaveAndRestore enclosing(depth);
    descend();
    Expression left = take("not") ? apply("not", expression(kNot))
                      : take("-") ? apply("neg", expression(kSign))
                                  : operand();
    for (const Infix *last = nullptr;;) {
      const Infix *infix = llvm::find_if(kInfixes, [&](auto &it) { return comesNext(it.token); });
      if (infix == std::end(kInfixes) || infix->precedence <= precedence)
        return left;
      if (last && last->precedence == kComparison && infix->precedence == kComparison)
        fail("no support for a chain of comparisons");
      expect(infix->token);
      Expression right = expression(infix->precedence == kPower ? kSign : infix->precedence);
      // Operands are applied from the left, so a long sum needs no depth.
      if (std::exchange(last, infix) == infix) {
        left.operands.push_back(std::move(right));
      } else {
        descend();
        left = apply(infix->function, std::move(left), std::move(right));
      }
    }
  }

  Expression operand() {
    if (take("(")) {
      Expression inner = expression(0);
      expect(")");
      return inner;
    }
    if (!rest.empty() && llvm::isDigit(rest.front()))
      return number(takeWhile([last = ' '](char c) mutable {
        bool followsE = std::exchange(last, c) == 'e';
        return llvm::isDigit(c) || c == '.' || c == 'e' || (followsE && (c == '-' || c == '+'));
      }));
    if (take("L"))
      return input();
    StringRef name = takeWhile([](char c) { return isWordCharacter(c) || c == '.'; });
    if (take("("))
      return arguments(name);
    if (name.equals_insensitive("true") || name.equals_insensitive("false"))
      return {.kind = Kind::Bool, .integer = name.equals_insensitive("true")};
    if (llvm::is_contained({"math.inf", "inf", "oo", "int_oo"}, name))
      return {.kind = Kind::Float, .real = INFINITY};
    return symbol(name);
  }

  Expression number(StringRef text) const {
    Expression result{Kind::Int};
    if (text.find_first_of(".e") != StringRef::npos)
      result.kind = Kind::Float;
    if (result.kind == Kind::Int ? text.getAsInteger(10, result.integer)
                                 : text.getAsDouble(result.real))
      fail("'" + text + "' is no number of 64 bits");
    return result;
  }

  Expression symbol(StringRef name) const {
    if (name.empty() || llvm::isDigit(name.front()) || !llvm::all_of(name, isWordCharacter))
      fail("'" + name + "' is no name for a size");
    return {.kind = Kind::Symbol, .name = name.str()};
  }

  Expression arguments(StringRef function) {
    if (function == "Symbol" || function == "Float") {
      std::optional<StringRef> text = takeString();
      if (!text)
        failHere();
      // The keywords only repeat what the ranges say.
      rest = rest.drop_until([](char c) { return c == ')'; });
      expect(")");
      return function == "Symbol" ? symbol(*text) : number(*text);
    }
    std::vector<Expression> operands;
    do
      operands.push_back(expression(0));
    while (take(","));
    expect(")");
    if (operands.size() == 1 && (function == "Integer" || function == "Identity"))
      return std::move(operands.front());
    return call(function, std::move(operands));
  }

  /// Such as `['batch'].ids.size()[1]`.
  Expression input() {
    Expression result{Kind::Input};
    std::vector<StringRef> path;
    while (result.kind == Kind::Input) {
      if (take(".size()[")) {
        result.kind = Kind::InputSize;
        result.integer = number(takeWhile(llvm::isDigit)).integer;
        expect("]");
      } else if (take("[")) {
        std::optional<StringRef> key = takeString();
        path.push_back(key ? *key : takeWhile(llvm::isDigit));
        expect("]");
      } else if (take(".")) {
        path.push_back(takeWhile(isWordCharacter));
        if (comesNext("("))
          fail("no support for the method '" + path.back() + "'");
      } else {
        break;
      }
    }
    result.name = llvm::join(path, ".");
    return result;
  }

  StringRef whole, rest;
  size_t depth = 0;
};

} // namespace

Expression parseExpression(StringRef text) { return Parser(text).parse(); }

std::string toString(const Expression &expression,
                     llvm::function_ref<std::string(const Expression &)> spellLeaf) {
  if (expression.kind == Kind::Float)
    return llvm::formatv("{0:e}", expression.real);
  if (expression.kind == Kind::Int || expression.kind == Kind::Bool)
    return std::to_string(expression.integer);
  if (expression.kind != Kind::Call)
    return spellLeaf(expression);
  const Infix *infix = infixOf(expression);
  std::vector<std::string> operands;
  for (const Expression &operand : expression.operands) {
    const Infix *inner = infixOf(operand);
    bool needsBrackets = infix && inner && inner->precedence <= infix->precedence;
    std::string text = toString(operand, spellLeaf);
    operands.push_back(needsBrackets ? "(" + text + ")" : text);
  }
  if (infix)
    return llvm::join(operands, (" " + infix->token + " ").str());
  const Function *function =
      llvm::find_if(kFunctions, [&](const Function &it) { return it.callee == expression.name; });
  return function->names.split(' ').first.str() + "(" + llvm::join(operands, ", ") + ")";
}

std::optional<StringRef> operatorFor(StringRef function) {
  auto [module, last] = function.rsplit('.');
  if (function.contains('.') &&
      !llvm::is_contained({"_operator", "builtins", "math", "torch"}, module))
    return std::nullopt;
  StringRef name = (function.contains('.') ? last : function).trim('_');
  name.consume_front("sym_");
  for (const Function &known : kFunctions)
    if (llvm::is_contained(llvm::split(known.names, ' '), name.lower()))
      return known.callee;
  return std::nullopt;
}

} // namespace kiln::pt2
