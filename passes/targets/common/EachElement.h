#pragma once

#include "dialects/kiln/Graph.h"
#include "passes/targets/common/RowArithmetic.h"

namespace kiln {

/// A whole tensor, with the operators that RowArithmetic.h uses on one element.
struct EachElement {
  EachElement map(Function function, mlir::ValueRange operands) const {
    return {graph, graph->map(function, operands)};
  }
  EachElement like(double number) const {
    return {graph, graph->constant(number, shapeOf(value), dtypeOf(value))};
  }
  EachElement equals(double number) const { return map(Function::Eq, {value, like(number).value}); }
  EachElement select(const EachElement &a, const EachElement &b) const {
    return map(Function::Select, {value, a.value, b.value});
  }
  EachElement operator+(const EachElement &b) const { return map(Function::Add, {value, b.value}); }
  EachElement operator-(const EachElement &b) const { return map(Function::Sub, {value, b.value}); }
  EachElement operator*(const EachElement &b) const { return map(Function::Mul, {value, b.value}); }
  EachElement operator/(const EachElement &b) const { return map(Function::Div, {value, b.value}); }

  Graph *graph;
  mlir::Value value;
};

/// Builds what an attention takes the softmax of.
inline EachElement buildScores(Graph &graph, AttentionOp op) {
  EachElement products{&graph, graph.matmul(op.getQuery(), graph.transpose(op.getKey()))};
  return rows::score<EachElement>(op, products, [&] { return EachElement{&graph, op.getBias()}; });
}

} // namespace kiln
