// What a torch.export file says, in one form for all versions of its schema.
#pragma once

#include "dialects/kiln/DType.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringMap.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace kiln::pt2 {

struct Graph;

/// What a node is given, or the name of what it gives.
struct Argument {
  enum class Kind : uint8_t {
    None,
    Bool,
    /// Also a dtype, a layout or a memory format, by the number that TorchScript has for it.
    Int,
    Float,
    /// `items` are its two parts.
    Complex,
    String,
    Device,
    List,
    Graph,
    /// `text` says what it is.
    Unsupported,
    // For these, `text` names a value of the graph.
    Tensor,
    SymBool,
    SymInt,
    SymFloat,
  };

  static Argument ofInt(int64_t value) { return {.kind = Kind::Int, .integer = value}; }
  bool isName() const { return kind >= Kind::Tensor; }

  Kind kind = Kind::None;
  std::string text;
  int64_t integer = 0;
  double real = 0;
  std::vector<Argument> items;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  /// Such as `aten::add.Tensor` or `higher_order::cond`.
  std::string callee;
  /// Those that have no name go by position.
  std::vector<std::pair<std::string, Argument>> inputs;
  std::vector<Argument> outputs;

  /// Empty if the file does not say.
  std::string file;
  unsigned line = 0;
  std::string modulePath;
};

struct TensorType {
  /// Absent for a kind of tensor that Kiln cannot hold, which `description` then names.
  std::optional<DType> dtype;
  std::string description;
  /// Each is an expression.
  std::vector<std::string> sizes;
  /// As they were in the example, or 0.
  std::vector<int64_t> exampleSizes;
  /// The dimensions as they lay in memory, outermost first, if they filled it from its start.
  std::optional<std::vector<int64_t>> order;
  /// That of the real and the imaginary parts, if it is complex. It then has no `dtype`.
  std::optional<DType> partDType;
};

struct Graph {
  std::vector<Argument> inputs, outputs;
  std::vector<Node> nodes;
  llvm::StringMap<TensorType> tensors;
  /// The expression for each int that is not fixed.
  llvm::StringMap<std::string> integers;

  /// It is an error if the file does not say.
  const TensorType &typeOf(const Argument &tensor) const;
};

/// A parameter, a buffer or a constant.
struct Weight {
  enum class Role : uint8_t { Parameter, Buffer, NonPersistentBuffer, Constant };

  /// The graph's name for it.
  std::string value;
  /// The module's, such as `fc.weight`.
  std::string name;
  Role role;
};

/// An item of an argument that is not itself a container.
struct Input {
  Argument value;
  /// Such as `batch.ids`.
  std::string path;
  /// The other paths by which a guard may refer to it.
  std::vector<std::string> aliases;
};

/// How the results nest. Each leaf takes the next of them.
struct Tree {
  enum class Kind : uint8_t { Leaf, Tuple, List, Dict };

  Kind kind = Kind::Leaf;
  std::vector<Tree> items;
  /// A dict's keys, or a named tuple's fields.
  std::vector<Argument> keys;
};

/// Both ends are included.
struct Range {
  std::optional<int64_t> min, max;
};

struct Program {
  Graph graph;
  std::vector<Weight> weights;
  std::vector<Input> inputs;
  /// The arguments that were given by position.
  std::vector<std::string> positional;
  std::vector<Argument> outputs;
  Tree result;
  /// A buffer or an input, and the value that a call leaves in it.
  std::vector<std::pair<Argument, Argument>> writes;

  /// By expression.
  std::map<std::string, Range> ranges;
  /// Conditions on the inputs, in Python.
  std::vector<std::string> guards;
  /// Graph values that share a size: each with its dimension.
  std::vector<std::array<std::pair<std::string, int64_t>, 2>> equalSizes;

  /// Such as `8.20`, and `2.13.0` or nothing.
  std::string schemaVersion, torchVersion;
  /// Set where the schema has additions that this Kiln has not seen.
  std::string warning;
};

} // namespace kiln::pt2
