// Random bits, as a function of a call's key, a draw's number and an element's index.
#pragma once

#include "dialects/ts/expansion/Operator.h"

namespace kiln::ts {

/// Whether the operator is random. Inference then adds the two fields of a `Draw` to its arguments.
bool isRandom(llvm::StringRef name);

/// One run of a random operator.
struct Draw {
  /// `i32[2]`, which the runtime renews for each call.
  Tensor key;
  /// How many draws the call has made before this one.
  Size number;
};

/// Hands out independent tensors of one shape, from the Threefry-2x32 cipher with 20 rounds. They
/// are elementwise expressions, so they fuse, and no thread or target can change them.
class RandomStream {
public:
  /// Each `attempt` of a draw has a stream of its own.
  RandomStream(const Draw &draw, Shape shape, const Size &attempt = 0);

  /// `i64`, with every bit random.
  Tensor bits();
  /// In [0, 1), with as many bits as `dtype` holds. For a half dtype the result is `f32`.
  Tensor uniform(DType dtype);
  /// In (0, 1), and finer near 0: for logarithms and small chances. These three take `f32` or
  /// `f64`.
  Tensor open(DType dtype);
  Tensor exponential(DType dtype);
  Tensor normal(DType dtype);

private:
  /// `i32`, with every bit random.
  Tensor word();

  Draw draw;
  Shape shape;
  /// The second word of the cipher's next counter. The first is the element's index.
  Size block;
  /// The second half of the last block.
  std::optional<Tensor> spare;
};

/// The bits of a float's significand.
int digitsOf(DType dtype);
/// `x >> count`, with zeros coming in.
Tensor shiftDown(const Tensor &x, int count);

} // namespace kiln::ts
