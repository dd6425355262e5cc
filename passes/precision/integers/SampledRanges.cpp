#include "passes/precision/integers/SampledRanges.h"

#include "dialects/kiln/Indexing.h"
#include "dialects/kiln/Signature.h"
#include "passes/graph/Views.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace kiln::precision {
namespace {

using enum DType;

SmallVector<int64_t> dimsBut(Value tensor, int64_t kept) {
  return llvm::filter_to_vector(llvm::seq(rankOf(tensor)),
                                [&](int64_t dim) { return dim != kept; });
}

/// Spreads a vector over `like`, along `dim`.
Value along(Graph &graph, Value vector, int64_t dim, Value like) {
  Shape shape(rankOf(like), 1);
  shape[dim] = shapeOf(like)[dim];
  return graph.broadcast(graph.reshape(vector, shape), shapeOf(like));
}

struct Steps {
  SmallVector<float> factors;
  int64_t zero;
};

/// A channel that is `n` times narrower than the widest is stretched by `sqrt(n)`. That shares the
/// loss between the activations and the weights, and leaves room for what the samples did not show.
std::optional<Steps> stepsFor(ArrayRef<float> lows, ArrayRef<float> highs) {
  constexpr double kNarrowest = 1.0 / 256;
  if (!llvm::all_of(llvm::concat<const float>(lows, highs),
                    [](float x) { return std::isfinite(x); }))
    return std::nullopt;
  double widest = std::max(-*llvm::min_element(lows), *llvm::max_element(highs));
  if (widest < 0x1p-100)
    return std::nullopt;
  Steps steps;
  double least = 0, greatest = 0;
  for (auto [low, high] : llvm::zip_equal(lows, highs)) {
    double stretch = 1 / std::sqrt(std::max(std::max(-low, high) / widest, kNarrowest));
    least = std::min(least, low * stretch);
    greatest = std::max(greatest, high * stretch);
    steps.factors.push_back(static_cast<float>(stretch));
  }
  double perUnit = UINT8_MAX / (greatest - least);
  for (float &factor : steps.factors)
    factor = static_cast<float>(factor * perUnit);
  steps.zero = std::lround(-least * perUnit);
  return steps;
}

std::optional<Steps> stepsFor(ConvOp op) {
  auto range = op->getAttrOfType<DenseElementsAttr>(kRange);
  Size channels = shapeOf(op.getFilter())[1] * op.getGroups();
  if (!range || range.getType() != tensorType({2, channels}, F32, op.getContext()))
    return std::nullopt;
  auto bounds = llvm::to_vector(range.getValues<float>());
  size_t count = bounds.size() / 2;
  return stepsFor(ArrayRef(bounds).take_front(count), ArrayRef(bounds).take_back(count));
}

/// Whether the op makes no NaN of finite values, and keeps the images of a batch apart.
bool keepsImagesFinite(Operation *op, const Hazards &hazards) {
  using enum Function;
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 || rankOf(op->getResult(0)) == 0 ||
      dtypeOf(op->getResult(0)) != F32)
    return false;
  if (auto map = dyn_cast<MapOp>(op))
    return llvm::is_contained({Add, Sub, Mul, Min, Max, Neg, Abs, Sigmoid, Tanh, Erf},
                              map.getFunction()) ||
           (map.getFunction() == Div && hazards.of(map.getInputs()[1]).isFixed);
  if (auto view = dyn_cast<ViewOpInterface>(op)) {
    Index index = symbolicIndex("#", shapeOf(op->getResult(0)));
    return rankOf(op->getOperand(0)) > 0 && view.sourceIndex(index)[0] == index[0];
  }
  return isa<ConvOp, ReduceOp, ConcatOp, InsertOp>(op);
}

/// The ops, last first, that take `value` as maxima of windows of each channel. Else none.
SmallVector<Operation *> maxPoolingBefore(Value value) {
  SmallVector<Operation *> steps;
  for (Operation *op; (op = value.getDefiningOp()); value = op->getOperands().back()) {
    auto reduce = dyn_cast<ReduceOp>(op);
    auto padding = dyn_cast<InsertOp>(op);
    bool pools = isa<WindowOp, ReshapeOp>(op) ||
                 (reduce && reduce.getCombiner() == Combiner::Max) ||
                 (padding && floatConstantOf(padding.getBase()) == -INFINITY);
    if (!pools || rankOf(op->getOperands().back()) < 2 ||
        ArrayRef(shapeOf(op->getOperands().back())).take_front(2) !=
            ArrayRef(shapeOf(value)).take_front(2))
      break;
    steps.push_back(op);
  }
  return llvm::any_of(steps, llvm::IsaPred<ReduceOp>) ? steps : SmallVector<Operation *>();
}

/// For each image, NaN if it has a value that is not finite, and else 0.
Value findNans(Graph &graph, Value images) {
  Value wide = graph.cast(images, F32);
  Value zeros = graph.map(Function::Mul, {wide, graph.constant(0, shapeOf(wide), F32)});
  return graph.reshape(graph.reduce(Combiner::Sum, zeros, dimsBut(images, 0)), shapeOf(images)[0]);
}

} // namespace

SmallVector<ConvOp> convolutionsToSample(const Plan &plan) {
  SmallVector<ConvOp> all;
  for (Operation *op : llvm::make_first_range(plan.bits))
    if (isa<ConvOp>(op) && isa<func::FuncOp>(op->getParentOp()))
      all.push_back(cast<ConvOp>(op));
  return all;
}

bool hasUsableRange(ConvOp op) { return stepsFor(op).has_value(); }

void returnRanges(const Plan &plan, ModuleOp module) {
  SmallVector<ConvOp> all = convolutionsToSample(plan);
  for (func::FuncOp method : module.getOps<func::FuncOp>()) {
    SmallVector<Value> ranges;
    for (ConvOp op : all) {
      if (op->getParentOp() != method)
        continue;
      OpBuilder builder(op);
      Graph graph(builder, op.getLoc());
      auto extreme = [&](Combiner which) {
        Value input = graph.cast(op.getInput(), F32);
        return graph.reshape(graph.reduce(which, input, dimsBut(input, 1)), {1, shapeOf(input)[1]});
      };
      ranges.push_back(graph.concat({extreme(Combiner::Min), extreme(Combiner::Max)}, 0));
    }
    method.front().getTerminator()->setOperands(ranges);
    method.removeResAttrsAttr();
    method->removeAttr(signature::kNesting);
    method.setType(FunctionType::get(module.getContext(), method.getArgumentTypes(),
                                     ValueRange(ranges).getTypes()));
  }
}

SampledRanges::SampledRanges(const Plan &plan) : plan(plan) {
  std::optional<SymbolTable> symbols;
  DenseMap<Value, Grid> byInput;
  for (ConvOp op : convolutionsToSample(plan)) {
    std::optional<Steps> steps = stepsFor(op);
    if (!steps)
      continue;
    auto [entry, isNew] = byInput.try_emplace(op.getInput());
    if (isNew) {
      OpBuilder builder(op.getContext());
      auto data = DenseElementsAttr::get(
          tensorType(Size(steps->factors.size()), F32, op.getContext()), ArrayRef(steps->factors));
      entry->second = {
          ParamOp::create(builder, op.getLoc(), "kiln.steps", builder.getArrayAttr({}), data),
          steps->zero};
      if (!symbols)
        symbols.emplace(op->getParentOfType<ModuleOp>());
      symbols->insert(entry->second.factors, op->getParentOp()->getIterator());
    }
    grids[op] = entry->second;
  }
}

Value SampledRanges::factors(Graph &graph, Operation *op) const {
  ParamOp param = grids.at(op).factors;
  return ReadOp::create(graph.builder, graph.location, param.storedType(), param.getSymName());
}

/// Rounding keeps order, so pooling by the maximum can come after it, and read bytes.
Value SampledRanges::bytesOfInput(Graph &graph, ConvOp op) const {
  SmallVector<Operation *> pooling = maxPoolingBefore(op.getInput());
  Value input =
      graph.cast(pooling.empty() ? op.getInput() : pooling.back()->getOperands().back(), F32);
  int64_t zero = grids.at(op).zero;
  // With a zero point of 0, quantizing does a ReLU's work.
  if (MapOp rectifier = mapOf(input, Function::Max);
      zero == 0 && rectifier && floatConstantOf(rectifier.getInputs()[1]) == 0.0)
    input = rectifier.getInputs()[0];
  Value steps = graph.map(Function::Mul, {input, along(graph, factors(graph, op), 1, input)});
  Value bytes = graph.quantize(steps, graph.constant(1, shapeOf(input), F32),
                               graph.integerConstant(zero, shapeOf(input), U8));
  for (Operation *step : llvm::reverse(pooling)) {
    auto padding = dyn_cast<InsertOp>(step);
    bytes = padding ? graph.insert(graph.integerConstant(0, shapeOf(padding), U8), bytes,
                                   padding.getStarts(), padding.getSteps())
                    : repeatView(graph, step, bytes);
  }
  return bytes;
}

Value SampledRanges::quantizedInput(Graph &graph, ConvOp op) const {
  Value bytes = bytesOfInput(graph, op);
  return graph.dequantize(bytes, graph.constant(1, {}, F32),
                          graph.integerConstant(grids.at(op).zero, {}, U8));
}

Value SampledRanges::restoredInput(Graph &graph, ConvOp op) const {
  Value bytes = bytesOfInput(graph, op), all = factors(graph, op);
  Value scales = graph.map(Function::Div, {graph.constant(1, shapeOf(all), F32), all});
  return graph.dequantize(bytes, along(graph, scales, 1, bytes),
                          graph.integerConstant(grids.at(op).zero, {}, U8));
}

void SampledRanges::link(ModuleOp module) const {
  if (!grids.empty())
    for (func::FuncOp method : module.getOps<func::FuncOp>())
      linkMethod(method.front());
}

void SampledRanges::linkMethod(Block &entry) const {
  DenseSet<Value> storedLow(llvm::from_range, plan.storedLow);
  DenseMap<Value, ConvOp> readers;
  for (ConvOp op : entry.getOps<ConvOp>())
    if (covers(op) && storedLow.contains(op.getInput()))
      readers.try_emplace(op.getInput(), op);
  // For a value that has passed through bytes, what `findNans` gave for those.
  DenseMap<Value, Value> lost;
  for (Operation &op : llvm::make_early_inc_range(entry)) {
    OpBuilder builder(&op);
    Graph graph(builder, op.getLoc());
    if (covers(&op)) {
      Value known = lost.lookup(op.getOperand(0));
      lost[op.getResult(0)] = known ? known : findNans(graph, op.getOperand(0));
      continue;
    }
    auto activations = llvm::filter_to_vector(op.getOperands(),
                                              [&](Value x) { return !plan.hazards.of(x).isFixed; });
    auto staysInside = [&](Value x) {
      return lost.contains(x) && shapeOf(x)[0] == shapeOf(op.getResult(0))[0];
    };
    if (activations.empty() || !keepsImagesFinite(&op, plan.hazards) ||
        !llvm::all_of(activations, staysInside)) {
      op.walk([&](Operation *user) {
        for (OpOperand &use : user->getOpOperands())
          if (Value nans = lost.lookup(use.get()))
            use.set(graph.map(Function::Add, {use.get(), along(graph, nans, 0, use.get())}));
      });
      continue;
    }
    Value all = lost.at(activations.front());
    for (Value x : activations)
      if (lost.at(x) != lost.at(activations.front()))
        all = graph.map(Function::Add, {all, lost.at(x)});
    lost[op.getResult(0)] = all;
    for (OpOperand &use : op.getOpOperands())
      if (ConvOp reader = readers.lookup(use.get()))
        use.set(restoredInput(graph, reader));
  }
}

} // namespace kiln::precision
