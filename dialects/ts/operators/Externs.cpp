#include "dialects/ts/operators/Externs.h"

namespace kiln::ts {

std::vector<Tensor> callKernel(const std::string &symbol, const std::vector<Tensor> &operands,
                               const std::vector<Tensor> &like) {
  if (!ExternOp::isValidSymbol(symbol))
    reject("'" + symbol + "' is not the name of a C function");
  if (like.empty())
    reject("the external kernel '" + symbol + "' has no result");
  auto inputs = llvm::to_vector_of<mlir::Value>(operands);
  auto types = llvm::map_to_vector(like, [](const Tensor &each) -> mlir::Type {
    return graph().type(each.shape(), each.dtype());
  });
  auto call = ExternOp::create(graph().builder, graph().location, types, symbol, inputs);
  std::vector<Tensor> results;
  for (mlir::Value result : call.getResults())
    results.emplace_back(result);
  return results;
}

void defineExterns(OperatorTable &table) { table.defineDense("kiln::extern", callKernel); }

} // namespace kiln::ts
