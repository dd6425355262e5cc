// Contractions of labelled dimensions, as matmuls.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::ts {
namespace {

/// A tensor with a label for each dimension: a letter, or in an ellipsis its place from the end.
struct Term {
  Tensor tensor;
  Ints labels;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  int64_t dimOf(int64_t label) const { return llvm::find(labels, label) - labels.begin(); }
  Shape sizesOf(const Ints &some) const {
    return llvm::map_to_vector<4>(some, [&](int64_t label) { return tensor.size(dimOf(label)); });
  }
  Tensor inOrder(const Ints &order) const {
    return tensor.permute(llvm::map_to_vector(order, [&](int64_t label) { return dimOf(label); }));
  }
};

template <typename List>
List joined(List list, const List &second, const List &third = {}) {
  list.append(second);
  list.append(third);
  return list;
}

/// Sums over the labels that are not `needed`.
Term keepOnly(const Term &term, const Ints &needed) {
  Ints dims;
  Ints kept;
  for (int64_t label : term.labels)
    llvm::is_contained(needed, label) ? kept.push_back(label) : dims.push_back(term.dimOf(label));
  return dims.empty() ? term
                      : Term{call("sum.dim_IntList", term.tensor, dims, false, Datum()), kept};
}

/// The product of two terms whose shared labels have equal sizes.
Term contract(Term a, Term b, const Ints &needed) {
  a = keepOnly(a, joined(needed, b.labels));
  b = keepOnly(b, joined(needed, a.labels));
  Ints batch;
  Ints inner;
  Ints rows;
  for (int64_t label : a.labels)
    (!b.has(label) ? rows : llvm::is_contained(needed, label) ? batch : inner).push_back(label);
  Ints columns = llvm::filter_to_vector<4>(b.labels, [&](int64_t label) { return !a.has(label); });
  auto asMatrices = [&](const Term &term, const Ints &first, const Ints &second) {
    Shape matrix = {product(term.sizesOf(first)), product(term.sizesOf(second))};
    return term.inOrder(joined(batch, first, second)).reshape(joined(a.sizesOf(batch), matrix));
  };
  Tensor lhs = asMatrices(a, rows, inner);
  Tensor rhs = asMatrices(b, inner, columns);
  Tensor result = call(inner.empty() ? "mul.Tensor" : "matmul", lhs, rhs);
  return {result.reshape(joined(a.sizesOf(batch), a.sizesOf(rows), b.sizesOf(columns))),
          joined(batch, rows, columns)};
}

Ints parseLabels(llvm::StringRef text, int64_t ellipsisRank) {
  Ints labels;
  for (bool mayElide = true; !text.empty();) {
    if (mayElide && text.consume_front("...")) {
      labels.append(dimRange(-ellipsisRank, 0));
      mayElide = false;
    } else if (llvm::isAlpha(text.front())) {
      labels.push_back(text.front());
      text = text.drop_front();
    } else {
      reject("unexpected '" + text.take_front() + "' in the equation");
    }
  }
  return labels;
}

/// A label that appears twice takes a diagonal.
Term labelled(const Tensor &tensor, llvm::StringRef text) {
  int64_t letters = std::ssize(parseLabels(text, 0));
  Term term{tensor, parseLabels(text, std::max<int64_t>(tensor.rank() - letters, 0))};
  requireRank(tensor, std::ssize(term.labels), ("the operand '" + text + "'").str());
  for (int64_t dim = tensor.rank() - 1; dim > 0; --dim) {
    int64_t first = term.dimOf(term.labels[dim]);
    if (first == dim)
      continue;
    Tensor square = withShape(term.tensor, shapeWith(term.tensor, dim, {term.tensor.size(first)}),
                              "an operand with a repeated label");
    term.tensor = call("diagonal", square, 0, first, dim).moveDim(-1, first);
    term.labels.erase(term.labels.begin() + dim);
  }
  return term;
}

/// Gives each label one size in all the terms.
void broadcastTerms(std::vector<Term> &terms) {
  std::map<int64_t, Shape> sizes;
  for (const Term &term : terms)
    for (int64_t label : term.labels)
      sizes[label] = broadcastShapes(sizes[label], term.sizesOf({label}));
  for (Term &term : terms)
    term.tensor = term.tensor.expand(
        llvm::map_to_vector(term.labels, [&](int64_t label) { return sizes[label][0]; }));
}

Tensor einsum(std::string equation, const Tensors &operands, Ignored /*path*/) {
  std::erase(equation, ' ');
  auto [inputs, output] = llvm::StringRef(equation).split("->");
  if (inputs.count(',') + 1 != operands.size())
    reject("the equation does not have {0} operands", {operands.size()});
  std::vector<Term> terms;
  int64_t ellipsisRank = 0;
  for (llvm::StringRef rest = inputs; const Tensor &operand : operands) {
    terms.push_back(labelled(operand, rest.split(',').first));
    rest = rest.split(',').second;
    for (int64_t label : terms.back().labels)
      ellipsisRank = std::max(ellipsisRank, -label);
  }
  broadcastTerms(terms);

  Ints result = parseLabels(equation.size() == inputs.size() ? "..." : output, ellipsisRank);
  if (equation.size() == inputs.size())
    for (char letter = 'A'; letter <= 'z'; ++letter)
      if (inputs.count(letter) == 1)
        result.push_back(letter);
  for (int64_t label : result)
    if (llvm::count(result, label) > 1 || (label > 0 && !inputs.contains(static_cast<char>(label))))
      reject("each label of the result must appear once in it, and in an operand");

  // With nothing to compute, PyTorch returns a view.
  if (terms.size() == 1 && terms[0].labels.size() == result.size())
    Expansion::current().aliasing = Aliasing::Unknown;
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Ints needed = result;
    for (const Term &later : llvm::drop_begin(terms, i + 1))
      needed.append(later.labels);
    total = contract(total, terms[i], needed);
  }
  return keepOnly(total, result).inOrder(result);
}

Tensor tensorDot(const Tensor &a, const Tensor &b, const Ints &aDims, const Ints &bDims) {
  requireSameDType(a, b);
  if (aDims.size() != bDims.size())
    reject("expected as many dimensions of each operand");
  std::vector<Term> terms = {{a, dimRange(0, a.rank())},
                             {b, dimRange(a.rank(), a.rank() + b.rank())}};
  Ints needed = joined(terms[0].labels, terms[1].labels);
  for (auto [aDim, bDim] : llvm::zip_equal(wrapDims(aDims, a.rank()), wrapDims(bDims, b.rank()))) {
    if (a.rank() == 0 || b.rank() == 0)
      reject("a 0-dim tensor has no dimension to contract");
    llvm::erase(needed, aDim);
    llvm::erase(needed, std::exchange(terms[1].labels[bDim], aDim));
  }
  broadcastTerms(terms);
  return contract(terms[0], terms[1], needed).inOrder(needed);
}

Tensor innerProduct(const Tensor &a, const Tensor &b) {
  if (a.rank() == 0 || b.rank() == 0)
    return call("mul.Tensor", a, b);
  return tensorDot(a, withShape(b, shapeWith(b, -1, {a.size(-1)}), "the second operand"), {-1},
                   {-1});
}

Tensor bilinear(const Tensor &a, const Tensor &b, const Tensor &weight,
                const OptionalTensor &bias) {
  requireRank(weight, 3, "the weight");
  requireSameDType(a, b);
  requireSameDType(a, weight);
  Tensor first = withShape(a, shapeWith(a, -1, {weight.size(1)}), "the first input");
  Tensor second = withShape(b, shapeWith(a, -1, {weight.size(2)}), "the second input");
  Tensor result =
      einsum("...i,oij,...j->...o", {first.widen(), weight.widen(), second.widen()}, {});
  if (bias)
    result = result + withShape(*bias, {weight.size(0)}, "the bias").widen();
  return result.to(a.dtype());
}

/// The product of three tensors, each with new dimensions where its list says, summed along some.
Tensor trilinear(const Tensor &a, const Tensor &b, const Tensor &c, const Ints &newInA,
                 const Ints &newInB, const Ints &newInC, const Ints &summed, Ignored /*unroll*/) {
  constexpr int64_t kLetters = 26;
  int64_t rank = a.rank() + std::ssize(newInA);
  if (rank > kLetters)
    unsupported("a product of more than " + llvm::Twine(kLetters) + " dimensions");
  auto labelsWithout = [&](const Ints &dims) {
    Ints absent = wrapDims(dims, rank);
    std::string labels;
    for (int64_t dim : llvm::seq(rank))
      if (!llvm::is_contained(absent, dim))
        labels += static_cast<char>('a' + dim);
    return labels;
  };
  requireSameDType(a, b);
  requireSameDType(a, c);
  std::string equation = labelsWithout(newInA) + "," + labelsWithout(newInB) + "," +
                         labelsWithout(newInC) + "->" + labelsWithout(summed);
  return einsum(equation, {a.widen(), b.widen(), c.widen()}, {}).to(a.dtype());
}

} // namespace

void defineEinsum(OperatorTable &table) {
  table.define("_trilinear", trilinear);
  table.define("einsum", einsum);
  table.defineDense("tensordot", tensorDot);
  table.defineDense("inner", innerProduct);
  table.define("bilinear", bilinear);
}

} // namespace kiln::ts
