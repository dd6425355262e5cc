// Products of vectors and matrices.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// A product with no broadcasting. Half operands give an `f32` result.
using Product = Tensor (*)(const Tensor &, const Tensor &);

template <int64_t LhsRank, int64_t RhsRank>
Tensor productOfRanks(const Tensor &lhs, const Tensor &rhs) {
  requireRank(lhs, LhsRank, "the first operand");
  requireRank(rhs, RhsRank, "the second operand");
  if (RhsRank < 3)
    return matmul(lhs, rhs);
  return matmul(lhs, withShape(rhs, shapeWith(rhs, 0, {lhs.size(0)}), "the second batch"));
}

Tensor summedProducts(const Tensor &lhs, const Tensor &rhs) {
  return productOfRanks<3, 3>(lhs, rhs).sum({0}, false);
}

Tensor outerProduct(const Tensor &a, const Tensor &b) {
  requireRank(a, 1, "the first operand");
  requireRank(b, 1, "the second operand");
  return a.unsqueeze(1) * b;
}

/// `beta * self + alpha * product`. A `beta` of 0 ignores `self`, NaN included.
Tensor addProduct(const Tensor &self, const Tensor &product, const Scalar &beta,
                  const Scalar &alpha) {
  auto scaled = [](const Tensor &x, const Scalar &factor) {
    return factor.constant() == 1 ? x : x * factor.to(x.dtype());
  };
  Tensor result = scaled(product, alpha);
  Tensor addend = scaled(self.widen(), beta).expand(result.shape());
  return (decide(beta.toBool()) ? result + addend : result).to(self.dtype());
}

void defineProduct(OperatorTable &table, llvm::StringRef names, llvm::StringRef addingName,
                   Product product) {
  if (!names.empty())
    table.defineDense(names,
                      [=](Tensor lhs, Tensor rhs) { return product(lhs, rhs).to(lhs.dtype()); });
  if (!addingName.empty())
    table.defineDense(addingName,
                      [=](Tensor self, Tensor lhs, Tensor rhs, Scalar beta, Scalar alpha) {
                        requireSameDType(self, lhs);
                        return addProduct(self, product(lhs, rhs), beta, alpha);
                      });
}

/// Each group of rows has its own matrix, as the experts of a mixture have. `ends` gives the row
/// at which each group ends. PyTorch leaves the rows after the last one unset.
Tensor groupedProduct(const Tensor &rows, const Tensor &matrices, const OptionalTensor &ends,
                      const OptionalTensor &bias, OptionalDType dtype) {
  requireFloat(rows);
  if (bias || dtype.value_or(rows.dtype()) != rows.dtype())
    reject("expected no bias, and a result of the operands' dtype");
  if (!ends)
    return productOfRanks<3, 3>(rows, matrices).to(rows.dtype());
  if (rows.rank() != 2 || matrices.rank() != 3)
    unsupported("aten::_grouped_mm with groups of anything but rows");
  if (ends->dtype() != DType::I32)
    reject("expected i32 offsets");
  Tensor limits = withShape(*ends, {matrices.size(0)}, "the offsets").to(DType::I64);
  Tensor result = full({rows.size(0), matrices.size(2)}, 0, widened(rows.dtype()));
  Size start = 0;
  for (int64_t group = 0; group < listLength(matrices.size(0)); ++group) {
    Size end = bindInteger(limits.at(0, group));
    require(both(lessOrEqual(start, end), lessOrEqual(end, rows.size(0))),
            "a group from row {0} to row {1} does not fit {2} rows", {start, end, rows.size(0)});
    Tensor own = rows.slice(0, start, bindCount(tensorOf(end - start)));
    result = insertAlong(result, 0, matmul(own, matrices.at(0, group)), start);
    start = end;
  }
  return result.to(rows.dtype());
}

Tensor productOfBytes(const Tensor &lhs, const Tensor &rhs) {
  requireRank(lhs, 2, "the first operand");
  requireRank(rhs, 2, "the second operand");
  if (!isByte(lhs.dtype()) || rhs.dtype() != DType::I8)
    reject("expected i8 operands");
  Tensor right = withShape(rhs, {lhs.size(1), rhs.size(1)}, "the second operand");
  return graph().withWideSums(graph().matmul(lhs, right));
}

Tensor chain(const Tensors &matrices) {
  if (matrices.empty())
    reject("expected at least one matrix");
  Tensor result = matrices[0];
  for (const Tensor &matrix : llvm::drop_begin(matrices)) {
    requireMostRank(result, 2);
    requireMostRank(matrix, 2);
    result = matmul(result, matrix).to(matrix.dtype());
  }
  return result;
}

Tensor matrixPower(const Tensor &self, int64_t exponent) {
  if (exponent == INT64_MIN)
    reject("the exponent is out of range");
  // PyTorch stores an inverse by columns.
  Expansion::current().dense &= exponent != -1;
  if (exponent < 0)
    return matrixPower(call("linalg_inv", self), -exponent);
  Tensor x = withShape(self, shapeWith(self, -1, {self.size(-2)}), "the matrix");
  if (exponent == 0)
    return eq(iota(x.shape(), -2), iota(x.shape(), -1)).to(x.dtype());
  if (exponent == 1)
    return x;
  Tensor half = matrixPower(x, exponent / 2);
  Tensor square = matmul(half, half).to(x.dtype());
  return exponent % 2 ? matmul(square, x).to(x.dtype()) : square;
}

Tensor kronecker(const Operand &a, const Operand &b) {
  int64_t rank = std::max(a.rank(), b.rank());
  auto sizeAt = [&](const Tensor &x, int64_t fromEnd) {
    return fromEnd > x.rank() ? 1 : x.size(-fromEnd);
  };
  Shape outer;
  Shape inner;
  Shape result;
  for (int64_t fromEnd = rank; fromEnd > 0; --fromEnd) {
    outer.append({sizeAt(a, fromEnd), 1});
    inner.append({1, sizeAt(b, fromEnd)});
    result.push_back(sizeAt(a, fromEnd) * sizeAt(b, fromEnd));
  }
  return (a.reshape(outer) * b.reshape(inner)).reshape(result);
}

/// With no `given` dimension, the first that has size 3.
Tensor crossProduct(const Tensor &a, const Tensor &b, std::optional<int64_t> given) {
  requireSameDType(a, b);
  requireRank(b, a.rank(), "the second operand");
  int64_t dim = given.value_or(0);
  while (!given && dim + 1 < a.rank() && !decide(equal(a.size(dim), 3)))
    ++dim;
  auto rotated = [&](const Tensor &x, int shift) {
    return call("roll", withShape(x, shapeWith(x, dim, {3}), "an operand").widen(), -shift, dim);
  };
  return (rotated(a, 1) * rotated(b, 2) - rotated(a, 2) * rotated(b, 1)).to(a.dtype());
}

Tensor powersOf(const Tensor &x, const std::optional<Size> &given) {
  Tensor bases = atLeastVector(x).to(isFloat(x.dtype()) ? x.dtype() : DType::I64);
  Size count = checkedShape({given.value_or(bases.size(-1))})[0];
  return call("cumprod", where(eq(arange(count), 0), 1, bases.unsqueeze(-1)), -1, Datum());
}

} // namespace

void defineMatmuls(OperatorTable &table) {
  defineProduct(table, "matmul linalg_matmul", "", matmul);
  defineProduct(table, "dot vdot", "", productOfRanks<1, 1>);
  defineProduct(table, "mv", "addmv", productOfRanks<2, 1>);
  defineProduct(table, "mm", "addmm", productOfRanks<2, 2>);
  defineProduct(table, "bmm", "baddbmm", productOfRanks<3, 3>);
  defineProduct(table, "", "addbmm", summedProducts);
  table.defineDense("linear", [](Tensor input, Tensor weight, OptionalTensor bias) {
    return linear(input, weight, bias).to(input.dtype());
  });
  table.defineDense("_int_mm", productOfBytes);
  table.defineDense("_grouped_mm", groupedProduct);
  table.define("outer ger", Promotion::Arithmetic,
               [](Operand a, Operand b) { return outerProduct(a, b); });
  table.define("addr", Promotion::Arithmetic,
               [](Operand self, Operand a, Operand b, Scalar beta, Scalar alpha) {
                 return addProduct(self, outerProduct(a, b), beta, alpha);
               });
  table.defineDense("linalg_vecdot", [](Tensor a, Tensor b, int64_t dim) {
    requireFloat(a);
    requireSameDType(a, b);
    return (a.widen() * b.widen()).sum({dim}, false).to(a.dtype());
  });
  table.defineDense("linalg_multi_dot chain_matmul", chain);
  table.defineDense("{,linalg_}matrix_power", matrixPower);
  table.define("kron", Promotion::Arithmetic, kronecker);
  table.defineDense("{,linalg_}cross", crossProduct);
  table.defineDense("linalg_vander", powersOf);
  table.define("vander", [](Tensor x, std::optional<Size> count, bool increasing) {
    requireRank(x, 1, "the input");
    return increasing ? powersOf(x, count) : flip(powersOf(x, count), 1);
  });
}

} // namespace kiln::ts
