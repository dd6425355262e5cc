#pragma once

#include "dialects/kiln/Graph.h"

namespace kiln {

/// A whole tensor, with operators that build the elementwise ops.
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
  EachElement min(const EachElement &b) const { return map(Function::Min, {value, b.value}); }
  EachElement max(const EachElement &b) const { return map(Function::Max, {value, b.value}); }
  EachElement operator+(const EachElement &b) const { return map(Function::Add, {value, b.value}); }
  EachElement operator-(const EachElement &b) const { return map(Function::Sub, {value, b.value}); }
  EachElement operator*(const EachElement &b) const { return map(Function::Mul, {value, b.value}); }
  EachElement operator/(const EachElement &b) const { return map(Function::Div, {value, b.value}); }

  Graph *graph;
  mlir::Value value;
};

} // namespace kiln
