#include "passes/graph/Rotation.h"

#include <cmath>

using namespace mlir;

namespace kiln {

Value rotateBlocks(Graph &graph, Value rows, int64_t block) {
  if (block == 1)
    return rows;
  Shape square{block, block};
  auto index = [&](int64_t dim) { return graph.cast(graph.iota(square, dim), DType::I32); };
  auto integer = [&](int64_t value) { return graph.integerConstant(value, square, DType::I32); };
  auto entry = [&](double sign) {
    return graph.constant(sign / std::sqrt(block), square, DType::F32);
  };
  // An entry is negative where its row and its column share an odd number of bits.
  Value bits = graph.map(Function::And, {index(0), index(1)});
  for (int64_t shift : {4, 2, 1})
    bits = graph.map(Function::Xor, {bits, graph.map(Function::Shr, {bits, integer(shift)})});
  Value isOdd = graph.cast(graph.map(Function::And, {bits, integer(1)}), DType::Bool);
  Value matrix = graph.map(Function::Select, {isOdd, entry(-1), entry(1)});
  Value blocks = graph.reshape(rows, {floorDiv(product(shapeOf(rows)), block), block});
  return graph.reshape(graph.matmul(blocks, matrix), shapeOf(rows));
}

} // namespace kiln
