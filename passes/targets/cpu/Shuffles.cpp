#include "passes/targets/cpu/Shuffles.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln::cpu {

/// It takes `log2(n)` perfect shuffles.
Emitter::Values transpose(Emitter &emitter, Emitter::Values vectors) {
  int64_t n = std::ssize(vectors);
  for (int64_t done = 1; done < n; done *= 2) {
    Emitter::Values next;
    for (int64_t i = 0; i < n; ++i)
      next.push_back(emitter.shuffle(vectors[i / 2], vectors[i / 2 + n / 2], n, [&](int64_t lane) {
        return i % 2 * n / 2 + lane / 2 + lane % 2 * n;
      }));
    vectors = next;
  }
  return vectors;
}

Value foldEach(Emitter &emitter, Emitter::Values vectors,
               function_ref<Number(const Number &, const Number &)> combine) {
  if (Emitter::widthOf(vectors.front()) == 1) {
    Type type = Emitter::withLanes(vectors.front().getType(), std::ssize(vectors));
    return vectors.size() == 1 ? vectors.front()
                               : vector::FromElementsOp::create(emitter, type, vectors).getResult();
  }
  // Each result is still spread over `run` neighbouring lanes. A step halves that, and pairs
  // vectors.
  for (int64_t run = Emitter::widthOf(vectors.front()); run > 1 || vectors.size() > 1; run /= 2) {
    int64_t half = run / 2,
            lanes = Emitter::widthOf(vectors.front()) * (vectors.size() > 1 ? 2 : 1);
    Emitter::Values next;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      Value a = vectors[i], b = vectors[std::min(i + 1, vectors.size() - 1)];
      auto from = [&](int64_t offset) -> Number {
        if (lanes == 2)
          return {emitter, vector::ExtractOp::create(emitter, a, offset)};
        return {emitter, emitter.shuffle(a, b, lanes / 2, [&](int64_t lane) {
                  return lane / half * run + lane % half + offset;
                })};
      };
      next.push_back(half > 0 ? combine(from(0), from(half))
                              : emitter.shuffle(a, b, lanes, std::identity()));
    }
    vectors = next;
  }
  return vectors.front();
}

} // namespace kiln::cpu
