// The builders of `kiln.pdll`. Each checks what it needs to work out a type, and the op's verifier
// checks the rest.

#include "dialects/kiln/Functions.h"
#include "passes/graph/user/PdllComposites.h"

using namespace mlir;

namespace kiln::pdll {
namespace {

using Given = const Arguments &;

void require(bool condition, const Twine &need) {
  if (!condition)
    throw Misuse("needs " + need);
}

Combiner combinerAt(Given given, size_t position) {
  std::optional<Combiner> combiner = symbolizeCombiner(given.text(position));
  require(combiner.has_value(), R"("sum", "product", "min" or "max")");
  return *combiner;
}

Value spread(Value value, Value like, Graph &graph) {
  Shape from = shapeOf(value), to = shapeOf(like);
  bool fits = from.size() <= to.size() &&
              llvm::equal(from, ArrayRef(to).take_back(from.size()),
                          [](const Size &a, const Size &b) { return a == 1 || a == b; });
  require(fits, "a tensor that broadcasts to " + toString(to) + ", not " + toString(from));
  return graph.broadcast(value, to);
}

Value makeConstant(Given given, Graph &graph) {
  Value like = given.tensor(0);
  // A double would lose the low bits of a large integer.
  if (auto integer = dyn_cast<IntegerAttr>(given.attribute(1));
      integer && integer.getType().isSignlessInteger(64))
    return graph.integerConstant(integer.getInt(), shapeOf(like), dtypeOf(like));
  return graph.constant(given.number(1), shapeOf(like), dtypeOf(like));
}

Value makeSize(Given given, Graph &graph) {
  Shape shape = shapeOf(given.tensor(0));
  return graph.cast(graph.size(shape[given.dim(1)], shape), dtypeOf(given.tensor(0)));
}

Value reshape(Value input, ArrayRef<Size> shape, Graph &graph) {
  require(product(shape) == product(shapeOf(input)),
          "as many elements in " + toString(shape) + " as in " + toString(shapeOf(input)));
  return graph.reshape(input, shape);
}

Value makeReshape(Given given, Graph &graph) {
  SmallVector<int64_t> sizes = given.integers(1);
  require(llvm::count(sizes, -1) <= 1 &&
              llvm::all_of(sizes, [](auto n) { return n > 0 || n == -1; }),
          "positive sizes, and at most one -1");
  Shape shape(ArrayRef<int64_t>{sizes});
  if (auto *rest = llvm::find(shape, -1); rest != shape.end())
    *rest = floorDiv(product(shapeOf(given.tensor(0))), -product(shape));
  return reshape(given.tensor(0), shape, graph);
}

Value makePermute(Given given, Graph &graph) {
  SmallVector<int64_t> order = given.dims(1);
  auto all = llvm::seq(rankOf(given.tensor(0)));
  require(std::is_permutation(order.begin(), order.end(), all.begin(), all.end()),
          "each dimension once");
  return graph.permute(given.tensor(0), order);
}

Value makeTranspose(Given given, Graph &graph) {
  require(rankOf(given.tensor(0)) >= 2, "a matrix");
  return graph.transpose(given.tensor(0));
}

Value makeAlong(Given given, Graph &graph) {
  Shape shape(rankOf(given.tensor(0)), 1);
  shape[given.dim(2)] = shapeOf(given.tensor(0))[given.dim(2)];
  return graph.broadcast(reshape(given.tensor(1), shape, graph), shapeOf(given.tensor(0)));
}

/// No check at run time is built, so the bounds must be known to hold.
void requireWithin(const Size &start, const Size &count, const Size &extent) {
  require(provablyNonNegative(start) && provablyNonNegative(count) &&
              provablyNonNegative(extent - start - count),
          count.str() + " elements from " + start.str() + " to fit in " + extent.str());
}

/// As in Python, a negative one counts from the end.
Size placeIn(const Size &extent, int64_t place) { return place < 0 ? extent + place : place; }

Value makeSlice(Given given, Graph &graph) {
  Size extent = shapeOf(given.tensor(0))[given.dim(1)], start = placeIn(extent, given.integer(2));
  requireWithin(start, given.integer(3), extent);
  return graph.slice(given.tensor(0), given.dim(1), start, given.integer(3));
}

Value makeWindow(Given given, Graph &graph) {
  Size extent = shapeOf(given.tensor(0))[given.dim(1)];
  int64_t width = given.integer(2), stride = given.integer(3);
  require(width > 0 && stride > 0, "a positive width and stride");
  requireWithin(0, width, extent);
  return graph.window(given.tensor(0), given.dim(1), windowCount(extent, width, stride, 1), width,
                      stride);
}

Value makeInsert(Given given, Graph &graph) {
  Shape base = shapeOf(given.tensor(0)), update = shapeOf(given.tensor(1)), starts(base.size());
  require(base.size() == update.size(), "tensors of one rank");
  starts[given.dim(2)] = placeIn(base[given.dim(2)], given.integer(3));
  for (auto [start, count, extent] : llvm::zip_equal(starts, update, base))
    requireWithin(start, count, extent);
  return graph.insert(given.tensor(0), given.tensor(1), starts, Shape(base.size(), 1));
}

/// The `dims` with which `kiln.gather` and `kiln.scatter` do what PyTorch's functions do.
SmallVector<int64_t> placement(Value indexed, Value indices, int64_t dim) {
  require(rankOf(indexed) == rankOf(indices), "indices of the tensor's rank");
  auto dims = llvm::to_vector(llvm::seq(rankOf(indexed)));
  for (int64_t other : dims)
    if (other != dim)
      requireWithin(0, shapeOf(indices)[other], shapeOf(indexed)[other]);
  dims[dim] = -1;
  return dims;
}

Value makeGather(Given given, Graph &graph) {
  Value source = given.tensor(0), indices = given.tensor(2);
  return graph.gather(source, indices, placement(source, indices, given.dim(1)), shapeOf(indices));
}

Value makeScatter(Given given, Graph &graph) {
  Value base = given.tensor(0), indices = given.tensor(2);
  return graph.scatter(base, given.tensor(3), indices, placement(base, indices, given.dim(1)));
}

Value makeMatmul(Given given, Graph &graph) {
  require(rankOf(given.tensor(0)) >= 2 && rankOf(given.tensor(1)) >= 2, "matrices");
  return graph.matmul(given.tensor(0), given.tensor(1));
}

Value makeConv(Given given, Graph &graph) {
  auto like = given.tensor(2).getDefiningOp<ConvOp>();
  require(like != nullptr, "a convolution whose strides, padding, dilations and groups it takes");
  return graph.conv(given.tensor(0), given.tensor(1), like.getStrides(), like.getPadding(),
                    like.getDilations(), static_cast<int64_t>(like.getGroups()));
}

Value makeAttention(Given given, Graph &graph) {
  return AttentionOp::create(graph.builder, graph.location, given.tensor(0), given.tensor(1),
                             given.tensor(2), Value(), APFloat(given.number(3)), false, false);
}

Value makeQuantizeRows(Given given, Graph &graph) {
  require(rankOf(given.tensor(0)) > 0 && given.integer(1) > 0, "rows, and a positive block");
  return graph.quantizeRows(given.tensor(0), given.integer(1)).getValues();
}

Value makeExtern(Given given, Graph &graph) {
  require(!given.tensors(2).empty(), "a tensor whose type each result takes");
  return ExternOp::create(graph.builder, graph.location, given.tensors(2).getTypes(), given.text(0),
                          given.tensors(1))
      .getResult(0);
}

template <Value (Graph::*Method)(Value, Value, Value)>
Value makeWithScale(Given given, Graph &graph) {
  Value input = given.tensor(0);
  return (graph.*Method)(input, spread(given.tensor(1), input, graph),
                         spread(given.tensor(2), input, graph));
}

std::vector<Builder> coreBuilders() {
  return {
      {"makeConstant", "va", makeConstant},
      {"makeSize", "va", makeSize},
      {"makeIota", "va",
       [](Given given, Graph &graph) {
         return graph.iota(shapeOf(given.tensor(0)), given.dim(1));
       }},
      {"makeCast", "va",
       [](Given given, Graph &graph) { return graph.cast(given.tensor(0), given.dtype(1)); }},
      {"makeReshape", "va", makeReshape},
      {"makeReshapeLike", "vv",
       [](Given given, Graph &graph) {
         return reshape(given.tensor(0), shapeOf(given.tensor(1)), graph);
       }},
      {"makePermute", "va", makePermute},
      {"makeTranspose", "v", makeTranspose},
      {"makeBroadcast", "vv",
       [](Given given, Graph &graph) { return spread(given.tensor(0), given.tensor(1), graph); }},
      {"makeAlong", "vva", makeAlong},
      {"makeSlice", "vaaa", makeSlice},
      {"makeWindow", "vaaa", makeWindow},
      {"makeConcat", "ra",
       [](Given given, Graph &graph) { return graph.concat(given.tensors(0), given.dim(1)); }},
      {"makeInsert", "vvaa", makeInsert},
      {"makeGather", "vav", makeGather},
      {"makeScatter", "vavv", makeScatter},
      {"makeReduce", "vaa",
       [](Given given, Graph &graph) {
         return graph.reduce(combinerAt(given, 1), given.tensor(0), given.dims(2));
       }},
      {"makeScan", "vaa",
       [](Given given, Graph &graph) {
         return graph.scan(combinerAt(given, 1), given.tensor(0), given.dim(2));
       }},
      {"makeArgsort", "v",
       [](Given given, Graph &graph) { return graph.argsort(given.tensor(0), false); }},
      {"makeSoftmax", "v",
       [](Given given, Graph &graph) { return graph.softmax(given.tensor(0)); }},
      {"makeLayerNorm", "va",
       [](Given given, Graph &graph) {
         return graph.normalize(given.tensor(0), given.number(1), true);
       }},
      {"makeRmsNorm", "va",
       [](Given given, Graph &graph) {
         return graph.normalize(given.tensor(0), given.number(1), false);
       }},
      {"makeMatmul", "vv", makeMatmul},
      {"makeConv", "vvv", makeConv},
      {"makeAttention", "vvva", makeAttention},
      {"makeQuantize", "vvv", makeWithScale<&Graph::quantize>},
      {"makeDequantize", "vvv", makeWithScale<&Graph::dequantize>},
      {"makeQuantizeRows", "va", makeQuantizeRows, /*givesOp=*/true},
      {"makeExtern", "arr", makeExtern, /*givesOp=*/true},
  };
}

} // namespace

const std::vector<Builder> &builders() {
  static const std::vector<Builder> all = [] {
    std::vector<Builder> found = coreBuilders();
    for (Function function : allFunctions())
      found.push_back({"make" + nameOf(function), std::string(rulesOf(function).arity, 'v'),
                       [function](Given given, Graph &graph) {
                         auto tensor = [&](size_t position) { return given.tensor(position); };
                         return graph.map(function,
                                          llvm::map_to_vector(llvm::seq(given.all.size()), tensor));
                       }});
    for (const Activation &activation : activations())
      found.push_back(
          {"make" + activation.name.str(), "v", [&activation](Given given, Graph &graph) {
             return buildActivation(activation, given.tensor(0), graph);
           }});
    return found;
  }();
  return all;
}

} // namespace kiln::pdll
