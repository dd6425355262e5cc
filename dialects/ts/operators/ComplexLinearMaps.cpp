// Operators that are linear in their complex arguments, and so follow from their real forms.

#include "dialects/ts/operators/ComplexFamilies.h"
#include "dialects/ts/operators/Composites.h"

#include "llvm/ADT/StringExtras.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Datums = std::vector<Datum>;

/// An operator that treats the real and the imaginary parts alike.
struct Partwise {
  /// The arguments that hold elements.
  std::vector<size_t> values;
  std::optional<size_t> dtype;
  /// Whether any complex value makes the result complex. Otherwise the first one must be.
  bool promotes = false;
  /// Whether it fills a tensor with real numbers, whatever its arguments hold.
  bool fillsWithReals = false;

  Datum run(StringRef name, const Datums &arguments) const {
    if (arguments.size() <= std::max(values.empty() ? 0 : values.back(), dtype.value_or(0)))
      unsupported("a call with fewer arguments than its schema");
    Datums re = arguments;
    bool hasDType = dtype && !re[*dtype].is(Kind::None);
    if (hasDType && !partDTypeOf(re[*dtype])) {
      re[0] = isComplexTensor(re[0]) ? realPart(re[0]) : re[0];
      if (as<DType>(re[*dtype]) == DType::Bool && !fillsWithReals)
        unsupported("a bool result of this operator on a complex tensor");
      return callOperator(name, re);
    }
    if (hasDType)
      re[*dtype] = toDatum(codeOf(*partDTypeOf(re[*dtype])));
    else if (!promotes && (values.empty() || !isComplex(arguments[values.front()])))
      unsupported("complex values for a real tensor");
    Datums im = re;
    for (size_t position : values) {
      re[position] = realPart(arguments[position]);
      im[position] = imaginaryPart(arguments[position]);
    }
    std::optional<Callee> callee = OperatorTable::get().lookup(("aten::" + name).str());
    if (!callee)
      unsupported("a definition that calls " + name);
    // Unlike `callOperator`, this leaves it to the real form to say how the result lies in memory.
    Datum real = callee->expand(re);
    Datum imaginary = fillsWithReals ? imaginaryPart(real) : callOperator(name, im);
    if (real.isNumber())
      return complexNumber(real.scalar(), imaginary.scalar());
    // A size that the data decides has a symbol in each part.
    return Complex{real.tensor(), imaginary.tensor().reshape(real.tensor().shape())};
  }
};

void definePartwise(OperatorTable &table, StringRef names, const Partwise &rule) {
  for (StringRef name : llvm::split(names, ' ')) {
    if (rule.dtype)
      dtypeArguments()[("aten::" + name).str()] = *rule.dtype;
    defineComplexForm(table, name, [=](Rest arguments) { return rule.run(name, arguments); });
  }
}

void defineMovements(OperatorTable &table) {
  definePartwise(
      table,
      "clone lift_fresh_copy zero neg negative flip fliplr flipud roll rot90 repeat tile "
      "repeat_interleave.self_int repeat_interleave.self_Tensor index.Tensor "
      "index.Tensor_hacked_twin _unsafe_index.Tensor index_select gather take take_along_dim "
      "masked_select embedding tril triu diag diag_embed trace sum_to_size fft_fftshift "
      "fft_ifftshift reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
      "replication_pad2d replication_pad3d alias_copy view_copy permute_copy expand_copy "
      "select_copy.int slice_copy.Tensor squeeze_copy.dims unsqueeze_copy diagonal_copy "
      "unfold_copy unfold_backward",
      {{0}});
  definePartwise(table,
                 "copy fill.Scalar fill.Tensor slice_scatter select_scatter diagonal_scatter",
                 {{0, 1}});
  definePartwise(table,
                 "constant_pad_nd masked_fill.Scalar masked_fill.Tensor masked_scatter index_put "
                 "index_put.hacked_twin _unsafe_index_put _index_put_impl",
                 {{0, 2}});
  definePartwise(table, "pad scatter.src scatter.value scatter_add index_add index_copy", {{0, 3}});
  definePartwise(table, "cat concat concatenate stack hstack vstack dstack",
                 {.values = {0}, .promotes = true});
  definePartwise(table, "where.self where.ScalarSelf where.ScalarOther",
                 {.values = {1, 2}, .promotes = true});
}

void defineSums(OperatorTable &table) {
  definePartwise(table, "add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Tensor rsub.Scalar",
                 {.values = {0, 1}, .promotes = true});
  definePartwise(table, "diff", {.values = {0, 3, 4}, .promotes = true});
  definePartwise(table, "sum mean", {{0}, 1});
  definePartwise(table, "cumsum", {{0}, 2});
  definePartwise(table, "sum.dim_IntList mean.dim", {{0}, 3});
}

void defineFills(OperatorTable &table) {
  definePartwise(table, "zeros ones empty.memory_format eye", {.dtype = 1, .fillsWithReals = true});
  definePartwise(table, "empty_strided empty_permuted eye.m", {.dtype = 2, .fillsWithReals = true});
  definePartwise(table, "zeros_like ones_like empty_like",
                 {.values = {0}, .dtype = 1, .fillsWithReals = true});
  definePartwise(table, "new_zeros new_ones new_empty",
                 {.values = {0}, .dtype = 2, .fillsWithReals = true});
  definePartwise(table, "scalar_tensor tensor tensor.float tensor.int",
                 {.values = {0}, .dtype = 1, .promotes = true});
  definePartwise(table, "full", {{1}, 2});
  definePartwise(table, "full_like", {{0, 1}, 2});
  definePartwise(table, "new_full", {{0, 2}, 3});
}

/// Multiplies out a function that is linear in each of `factors`.
Complex multilinear(const Datums &factors, llvm::function_ref<Tensor(const Datums &)> product) {
  // Each further factor doubles the work.
  constexpr size_t kMostFactors = 5;
  if (factors.size() > kMostFactors)
    unsupported("a product of more than " + llvm::Twine(kMostFactors) + " complex tensors");
  std::array<OptionalTensor, 2> sums;
  for (unsigned imaginary = 0; imaginary < 1U << factors.size(); ++imaginary) {
    Datums parts;
    for (auto [index, factor] : llvm::enumerate(factors))
      parts.push_back((imaginary >> index & 1) ? imaginaryPart(factor) : realPart(factor));
    int powerOfI = llvm::popcount(imaginary) % 4;
    Tensor term = powerOfI < 2 ? product(parts) : -product(parts);
    OptionalTensor &sum = sums[powerOfI % 2];
    sum = sum ? *sum + term : term;
  }
  return {*sums[0], *sums[1]};
}

/// `name` of two complex tensors, and then of `others`.
Complex bilinear(StringRef name, const Datum &a, const Datum &b, ArrayRef<Datum> others = {}) {
  return multilinear({a, b}, [&](Datums arguments) {
    llvm::append_range(arguments, others);
    return callOperator(name, arguments).tensor();
  });
}

/// The same, for an operator that does not promote.
Complex productOf(StringRef name, const Datum &a, const Datum &b, ArrayRef<Datum> others = {}) {
  requireSameDType(pairsOf(a), pairsOf(b));
  return bilinear(name, a, b, others);
}

void defineProducts(OperatorTable &table) {
  for (StringRef name : {"matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "inner", "tensordot"})
    defineComplexForm(table, name, [name](Datum a, Datum b, Rest others) {
      return productOf(name, a, b, others);
    }).dense();
  for (StringRef name : {"outer", "ger", "kron"})
    defineComplexForm(table, name, [name](Datum a, Datum b) { return bilinear(name, a, b); });
  for (StringRef name : {"vdot", "linalg_vecdot"})
    defineComplexForm(table, name, [name](Datum a, Datum b, Rest others) {
      return productOf(name, call<Datum>(complexFormOf("conj"), a), b, others);
    });
  defineComplexForm(table, "einsum", [](Datum equation, Datums operands, Datum path) {
    return multilinear(operands,
                       [&](const Datums &parts) { return call("einsum", equation, parts, path); });
  });
  for (auto [name, product] : {std::pair{"addmm", "mm"}, {"baddbmm", "bmm"}, {"addmv", "mv"}})
    defineComplexForm(table, name,
                      [product](Datum self, Datum a, Datum b, Datum beta, Datum alpha) {
                        DType dtype = pairsOf(self).dtype();
                        Complex scaled = productOf(product, a, b) * Complex::of(alpha, dtype);
                        bool ignoresSelf = beta.isNumber() && !decide(beta.scalar().toBool());
                        return ignoresSelf
                                   ? scaled
                                   : scaled + Complex::of(self, dtype) * Complex::of(beta, dtype);
                      })
        .dense();
  for (StringRef name : {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
                         "conv_transpose2d.input", "conv_transpose3d.input", "convolution"})
    defineComplexForm(table, name, [name](Datum input, Datum weight, Datum bias, Rest options) {
      options.emplace(options.begin());
      Complex sum = productOf(name, input, weight, options);
      if (bias.is(Kind::None))
        return sum;
      auto [re, im] = Complex::of(bias, sum.re.dtype());
      int64_t channels = 1 - realPart(weight).tensor().rank();
      return sum + Complex{re.along(channels, sum.re.rank()), im.along(channels, sum.re.rank())};
    });
}

} // namespace

void defineComplexLinearMaps(OperatorTable &table) {
  defineMovements(table);
  defineSums(table);
  defineFills(table);
  defineProducts(table);
}

} // namespace kiln::ts
