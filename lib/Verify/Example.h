// The inputs that --verify tries: an example for each method, and variations on it.
#pragma once

#include "lib/Compiler/HostTensor.h"

#include <map>

namespace kiln::verify {

using Tensors = std::vector<HostTensor>;
using NamedSizes = std::map<std::string, int64_t>;

/// What the elements of a float input look like.
enum class Signal : uint8_t { AsInExample, Positive, Tone };

struct Variation {
  /// Such as `seq=512`.
  std::string label;
  /// Any other name keeps its value.
  NamedSizes sizes;
  double scale = 1;
  Signal signal = Signal::AsInExample;
};

class Example {
public:
  static constexpr int kSeeds = 3;

  /// Random inputs that most models accept. Each later `seed` has larger named sizes, and no
  /// integer that is zero. `sizes` has the values of any that are not to be chosen so.
  Example(const manifest::MethodT &method, int seed, const NamedSizes &sizes = {});
  /// The method's inputs from a tensor file, if it has them all.
  static std::optional<Example> read(const manifest::MethodT &method, const std::string &path);

  const NamedSizes &sizes() const { return namedSizes; }
  /// Whether the name leads some input's shape.
  bool isBatch(const std::string &name) const;
  bool hasFloats() const;
  bool isChangedBy(const Variation &variation) const;
  /// Such as `random inputs with batch=2 seq=7`.
  std::string describe() const;

  /// Random inputs differ from one `call` to the next. A file's inputs are drawn from, to fill a
  /// shape that is not their own.
  Tensors inputs(const Variation &variation = {}, int call = 0) const;

private:
  const manifest::MethodT *method;
  int seed;
  NamedSizes namedSizes;
  std::optional<Tensors> given;
};

/// Such as `batch=2 seq=7`.
std::string describe(const NamedSizes &sizes);

} // namespace kiln::verify
