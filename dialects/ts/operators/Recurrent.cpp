// Recurrent cells and layers, and packed sequences.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

enum class CellKind : uint8_t { Lstm, Gru, Tanh, Relu };

struct Weights {
  Tensor input;
  Tensor hidden;
  OptionalTensor inputBias;
  OptionalTensor hiddenBias;
  /// Maps an LSTM's hidden state to a smaller one.
  OptionalTensor projection;
  /// Set where activations are quantised as they are met: whether to 7 bits instead of 8.
  std::optional<bool> reducesRange;

  Tensor mapInput(const Tensor &x) const { return linear(operand(x), input, inputBias); }
  Tensor mapHidden(const Tensor &x) const { return linear(operand(x), hidden, hiddenBias); }
  Tensor operand(const Tensor &x) const {
    return reducesRange ? call("kiln::quantize_dynamically", x, *reducesRange) : x;
  }
};

/// One step. `fromInput` is the input after its linear map. The state is the hidden one, and for an
/// LSTM the cell's.
Tensors advance(CellKind kind, const Tensor &fromInput, const Tensors &state,
                const Weights &weights) {
  DType dtype = state[0].dtype();
  Size width = state.back().size(1);
  int64_t gateCount = kind == CellKind::Lstm ? 4 : kind == CellKind::Gru ? 3 : 1;
  Shape shape = {state[0].size(0), gateCount * width};
  Tensor x = withShape(fromInput, shape, "the mapped input");
  Tensor h = withShape(weights.mapHidden(state[0]), shape, "the mapped state");
  auto gate = [&](const Tensor &gates, int index) { return gates.slice(1, index * width, width); };
  Tensor sum = x + h;
  if (kind == CellKind::Gru) {
    Tensor fresh = tanh(gate(x, 2) + sigmoid(gate(sum, 0)) * gate(h, 2));
    return {((state[0].widen() - fresh) * sigmoid(gate(sum, 1)) + fresh).to(dtype)};
  }
  if (kind != CellKind::Lstm)
    return {(kind == CellKind::Tanh ? tanh(sum) : maximum(sum, 0)).to(dtype)};
  Tensor cell =
      sigmoid(gate(sum, 1)) * state[1].widen() + sigmoid(gate(sum, 0)) * tanh(gate(sum, 2));
  Tensor hidden = (sigmoid(gate(sum, 3)) * tanh(cell)).to(dtype);
  if (weights.projection)
    hidden = withShape(linear(hidden, *weights.projection, {}), state[0].shape(), "the projection");
  return {hidden.to(dtype), cell.to(dtype)};
}

Tensors statesOf(CellKind kind, const Datum &given) {
  Tensors states = kind == CellKind::Lstm ? as<Tensors>(given) : Tensors{given.tensor()};
  if (kind == CellKind::Lstm && states.size() != 2)
    reject("expected two hidden states");
  return states;
}

/// The given states, whose sizes but the last must be `leading`.
Tensors statesOf(CellKind kind, const Datum &given, const Tensor &input, const Shape &leading) {
  requireFloat(input);
  Tensors states = statesOf(kind, given);
  for (Tensor &state : states) {
    requireSameDType(input, state);
    Shape shape = leading;
    shape.push_back(state.size(-1));
    state = withShape(state, shape, "the hidden state");
  }
  return states;
}

/// The last state, and after it the outputs. `input` is `[time, batch, features]`.
Tensors runDirection(CellKind kind, const Tensor &input, Tensors state, const Weights &weights,
                     bool backwards) {
  Size length = input.size(0);
  // All the steps share one matmul for their inputs.
  Tensor fromInputs = weights.mapInput(input);
  state.push_back(full(shapeWith(input, 2, {state[0].size(1)}), 0, input.dtype()));
  return iterate(length, state, [&](const Size &index, const Tensors &carried) {
    Size time = backwards ? length - 1 - index : index;
    Tensors next =
        advance(kind, fromInputs.at(0, time), {carried.begin(), carried.end() - 1}, weights);
    next.push_back(insertAlong(carried.back(), 0, next[0].unsqueeze(0), time));
    return next;
  });
}

/// The same for the `[tokens, features]` of a packed sequence. A step advances only its own rows.
Tensors runPacked(CellKind kind, const Tensor &data, const Tensor &batchSizes, Tensors state,
                  const Weights &weights, bool backwards) {
  Size length = batchSizes.size(0);
  Tensor fromInputs = weights.mapInput(data);
  Tensor starts = scan(Combiner::Sum, batchSizes, 0) - batchSizes;
  state.push_back(full({data.size(0), state[0].size(1)}, 0, data.dtype()));
  return iterate(length, state, [&](const Size &index, const Tensors &carried) {
    Size time = backwards ? length - 1 - index : index;
    Size start = bindCount(starts.at(0, time)), rows = bindCount(batchSizes.at(0, time));
    Tensors active, next;
    for (const Tensor &all : llvm::drop_end(carried))
      active.push_back(all.slice(0, 0, rows));
    active = advance(kind, fromInputs.slice(0, start, rows), active, weights);
    for (auto [own, all] : llvm::zip_first(active, carried))
      next.push_back(insertAlong(all, 0, own, 0));
    next.push_back(insertAlong(carried.back(), 0, active[0], start));
    return next;
  });
}

struct Network {
  CellKind kind;
  /// Tensors, or for a quantised network a tuple per layer and direction.
  std::vector<Datum> parameters;
  bool hasBiases;
  int64_t layers;
  double dropout;
  bool training;
  bool bidirectional;

  /// The output, then the last states. `input` is packed if it has `batchSizes`.
  Tensors run(Tensor input, const OptionalTensor &batchSizes, const Datum &given) const {
    if (training && dropout != 0 && layers > 1)
      refuseTraining("dropout");
    require(both(less(0, input.size(0)), layers > 0), "expected at least one step and one layer");
    int64_t directions = bidirectional ? 2 : 1;
    Size batch = batchSizes ? statesOf(kind, given)[0].size(1) : input.size(1);
    Tensors initial = statesOf(kind, given, input, {layers * directions, batch});
    std::vector<Tensors> finals(initial.size());
    for (int64_t layer : llvm::seq(layers)) {
      Tensors outputs;
      for (int64_t index : llvm::seq(layer * directions, (layer + 1) * directions)) {
        Tensors state;
        for (const Tensor &all : initial)
          state.push_back(all.at(0, index));
        bool backwards = index % directions;
        Tensors results =
            batchSizes ? runPacked(kind, input, *batchSizes, state, weightsOf(index), backwards)
                       : runDirection(kind, input, state, weightsOf(index), backwards);
        outputs.push_back(results.back());
        for (auto [list, last] : llvm::zip_first(finals, results))
          list.push_back(last);
      }
      input = concat(outputs, batchSizes ? 1 : 2);
    }
    Tensors results = {input};
    for (const Tensors &list : finals)
      results.push_back(stack(list, 0));
    return results;
  }

  Weights weightsOf(int64_t index) const {
    int64_t cells = layers * (bidirectional ? 2 : 1);
    if (std::ssize(parameters) == cells && parameters[index].parts().size() == 5) {
      llvm::ArrayRef<Datum> own = parameters[index].parts();
      return {packedWeight(own[0]),       packedWeight(own[1]), as<OptionalTensor>(own[2]),
              as<OptionalTensor>(own[3]), std::nullopt,         as<std::optional<bool>>(own[4])};
    }
    int64_t plain = hasBiases ? 4 : 2;
    bool projects = kind == CellKind::Lstm && std::ssize(parameters) == cells * (plain + 1);
    if (!projects && std::ssize(parameters) != cells * plain)
      reject("expected {0} parameters, but got {1}", {cells * plain, parameters.size()});
    const Datum *own = &parameters[index * (projects ? plain + 1 : plain)];
    auto optional = [&](bool exists, int64_t at) {
      return as<OptionalTensor>(exists ? own[at] : Datum());
    };
    return {own[0].tensor(), own[1].tensor(), optional(hasBiases, 2), optional(hasBiases, 3),
            optional(projects, plain)};
  }
};

Datum severalResults(const Tensors &tensors) {
  return tensors.size() == 1 ? Datum(tensors[0]) : Datum::tuple({tensors.begin(), tensors.end()});
}

/// `[time, batch]`: which steps a packed sequence holds. It holds them in row-major order.
Tensor realSteps(const Tensor &batchSizes, const Size &batch) {
  requireRank(batchSizes, 1, "the batch sizes");
  return lt(arange(batch), batchSizes.to(DType::I64).unsqueeze(1));
}

Tensor packSteps(const Tensor &padded, const Tensor &isReal) {
  return padded.flatten(0, 1).take(0, positionsOf(isReal.flatten()));
}

Tensor unpackSteps(const Tensor &data, const Tensor &isReal, const Tensor &fill) {
  Tensor rows = scan(Combiner::Sum, isReal.flatten().to(DType::I64), 0).reshape(isReal.shape());
  return padAlong(data, 0, 1, 0, fill).take(0, where(isReal, rows, 0));
}

TensorPair pack(const Tensor &input, const Tensor &given, bool batchFirst) {
  Tensor padded = batchFirst ? input.transpose(0, 1) : input;
  require(less(0, padded.numel()), "cannot pack an empty tensor");
  Tensor lengths = withShape(given, {padded.size(1)}, "the lengths").to(DType::I64);
  requireAll(gt(lengths, 0) & eq(lengths, scan(Combiner::Min, lengths, 0)),
             "the lengths must be positive, and sorted in decreasing order");
  Size longest = bindCount(lengths.at(0, 0));
  require(lessOrEqual(longest, padded.size(0)), "a length of {0} exceeds the {1} steps",
          {longest, padded.size(0)});
  Tensor isReal = lt(arange(longest).unsqueeze(1), lengths);
  return {packSteps(padded.slice(0, 0, longest), isReal), isReal.to(DType::I64).sum({1}, false)};
}

TensorPair unpack(const Tensor &data, const Tensor &batchSizes, bool batchFirst, const Scalar &fill,
                  const Size &totalLength) {
  Size steps = batchSizes.size(0);
  require(less(0, steps), "the sequence is empty");
  Size length = select(less(0, totalLength), totalLength, steps);
  require(lessOrEqual(steps, length), "{0} steps do not fit in {1}", {steps, length});
  Tensor isReal = realSteps(padAlong(batchSizes.to(DType::I64), 0, 0, length - steps, tensorOf(0)),
                            greatestOf(batchSizes.at(0, 0).to(DType::I64)));
  Tensor padded = unpackSteps(data, isReal, fill.toChecked(data.dtype()));
  return {batchFirst ? padded.transpose(0, 1) : padded, isReal.to(DType::I64).sum({0}, false)};
}

void defineKind(OperatorTable &table, const std::string &name, CellKind kind) {
  // Kiln's own form takes one more argument, which is `Weights::reducesRange`.
  table.defineDense("{,kiln::}" + name + "_cell",
                    [=](Tensor input, Datum given, Tensor inputWeight, Tensor hiddenWeight,
                        OptionalTensor inputBias, OptionalTensor hiddenBias, Rest quantization) {
                      requireRank(input, 2, "the input");
                      Weights weights{inputWeight, hiddenWeight, inputBias, hiddenBias};
                      if (!quantization.empty())
                        weights.reducesRange = as<std::optional<bool>>(quantization.front());
                      return severalResults(advance(kind, weights.mapInput(input),
                                                    statesOf(kind, given, input, {input.size(0)}),
                                                    weights));
                    });
  bool hasQuantizedForm = kind == CellKind::Lstm || kind == CellKind::Gru;
  table.define(
      (hasQuantizedForm ? "{,quantized_}" : "") + name + ".input",
      [=](Tensor input, Datum given, std::vector<Datum> parameters, bool hasBiases, int64_t layers,
          double dropout, bool training, bool bidirectional, bool batchFirst,
          Rest /*quantization*/) {
        requireRank(input, 3, "the input");
        Network network{kind, parameters, hasBiases, layers, dropout, training, bidirectional};
        Tensors results = network.run(input.transpose(0, batchFirst ? 1 : 0), std::nullopt, given);
        results[0] = results[0].transpose(0, batchFirst ? 1 : 0);
        return severalResults(results);
      });
  table.define((hasQuantizedForm ? "{,quantized_}" : "") + name + ".data",
               [=](Tensor data, Tensor batchSizes, Datum given, std::vector<Datum> parameters,
                   bool hasBiases, int64_t layers, double dropout, bool training,
                   bool bidirectional, Rest /*quantization*/) {
                 requireRank(data, 2, "the data");
                 Network network{kind,    parameters, hasBiases,    layers,
                                 dropout, training,   bidirectional};
                 requireRank(batchSizes, 1, "the batch sizes");
                 Tensor sizes = batchSizes.to(DType::I64);
                 requireAll(ge(sizes, 0) & le(sizes, tensorOf(statesOf(kind, given)[0].size(1))) &
                                eq(sizes.sum({0}, true), tensorOf(data.size(0))),
                            "the batch sizes do not fit the data and the hidden state");
                 require(less(0, sizes.size(0)), "the sequence is empty");
                 return severalResults(network.run(data, sizes, given));
               });
}

} // namespace

void defineRecurrent(OperatorTable &table) {
  defineKind(table, "lstm", CellKind::Lstm);
  defineKind(table, "gru", CellKind::Gru);
  defineKind(table, "rnn_tanh", CellKind::Tanh);
  defineKind(table, "rnn_relu", CellKind::Relu);
  table.define("_pack_padded_sequence", pack);
  table.define("_pad_packed_sequence", unpack);
}

} // namespace kiln::ts
