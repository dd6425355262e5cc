#include "passes/targets/cpu/Decoding.h"

#include "dialects/kiln/Constraints.h"
#include "dialects/kiln/Indexing.h"
#include "passes/graph/Views.h"
#include "passes/targets/cpu/Task.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

constexpr int64_t kFewQueries = 3;
/// A shorter part is not worth handing to a thread.
constexpr int64_t kKeysInPart = 128;

bool isSingleOrHalf(Value value) { return widened(dtypeOf(value)) == DType::F32; }

/// The same views of what `value` is cast from. A cache is then read as it is stored, where a cast
/// beneath a broadcast would copy it.
Value withoutCasts(Graph &graph, Value value) {
  Operation *op = value.getDefiningOp();
  if (isView(value))
    return repeatView(graph, op, withoutCasts(graph, op->getOperand(0)));
  auto cast = dyn_cast_if_present<CastOp>(op);
  // A tensor that is made in this call is better stored narrow.
  auto isStored = [](Value tensor) {
    Operation *maker = skipViews(tensor).getDefiningOp();
    return !maker || isa<InsertOp, ScatterOp, ConcatOp, CastOp>(maker) ||
           maker->hasTrait<trait::Steers>();
  };
  if (cast && !cast.getChecked() && isSingleOrHalf(cast.getInput()) && isStored(cast.getInput()))
    return withoutCasts(graph, cast.getInput());
  return value;
}

/// How many neighbouring heads have the same keys and values.
int64_t groupOf(AttentionOp op, int64_t queries) {
  size_t dim = rankOf(op) - 3;
  int64_t heads = shapeOf(op)[dim].constant().value_or(1);
  auto isSharedBy = [&](Value tensor, int64_t group) {
    Index index = symbolicIndex("#", shapeOf(tensor));
    index[dim] = Size::index("#group", heads / group) * group + Size::index("#member", group);
    return !traceViews(tensor, index).offset.uses("#member");
  };
  int64_t group = std::min(heads, AttendInPartsOp::kMostRows / queries);
  while (group > 1 &&
         (heads % group || !isSharedBy(op.getKey(), group) || !isSharedBy(op.getValue(), group)))
    --group;
  return std::max<int64_t>(group, 1);
}

/// For the first `queries` of the op's queries.
Value attendInParts(Graph &graph, AttentionOp op, int64_t queries) {
  int64_t along = rankOf(op) - 2, group = groupOf(op, queries);
  auto firstOf = [&](Value tensor) {
    return tensor ? graph.slice(tensor, along, 0, queries) : Value();
  };
  Shape shape = shapeOf(op);
  shape[along] = queries;
  int64_t heads = std::max<int64_t>(product(leading(shape, 2)).estimate(1) / group, 1);
  Size parts =
      max(min(ceilDiv(shapeOf(op.getKey())[along], kKeysInPart),
              static_cast<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(kWantedTasks, heads)))),
          1);
  Type type = graph.type(appended(leading(shape), {parts, shape.back() + 2}), DType::F32);
  Value sums =
      AttendInPartsOp::create(graph.builder, graph.location, type, firstOf(op.getQuery()),
                              withoutCasts(graph, op.getKey()), withoutCasts(graph, op.getValue()),
                              firstOf(op.getBias()), group, op.getScale(), op.getHides());
  return JoinPartsOp::create(graph.builder, graph.location, graph.type(shape, DType::F32), sums,
                             op.getSafe() ? 1 : equal(shapeOf(op.getKey())[along], 0));
}

/// Its casts are made again, so that they are not also computed for the other branch.
Value attendAsUsual(Graph &graph, AttentionOp op) {
  auto recast = [&](Value tensor) {
    return graph.cast(withoutCasts(graph, tensor), dtypeOf(tensor));
  };
  return AttentionOp::create(graph.builder, graph.location, op.getQuery(), recast(op.getKey()),
                             recast(op.getValue()), op.getBias(), op.getScale(), op.getSafe(),
                             op.getHides());
}

Value attendEitherWay(Graph &graph, AttentionOp op, const Size &queries) {
  OpBuilder &builder = graph.builder;
  auto branches = IfOp::create(builder, graph.location, op.getType(), equal(queries, 1),
                               builder.getArrayAttr({}));
  builder.createBlock(&branches.getThenRegion());
  YieldOp::create(builder, graph.location, Shape(),
                  graph.reshape(attendInParts(graph, op, 1), shapeOf(op)));
  builder.createBlock(&branches.getElseRegion());
  YieldOp::create(builder, graph.location, Shape(), attendAsUsual(graph, op));
  return branches.getResult(0);
}

bool holdsVectors(Value tensor) {
  int64_t length = shapeOf(tensor).back().constant().value_or(0);
  return length > 0 && length % AttendInPartsOp::kLeastLanes == 0;
}

} // namespace

void layOutForDecoding(AttentionOp op) {
  Size queries = shapeOf(op).end()[-2], keys = shapeOf(op.getKey()).end()[-2];
  bool isFew = queries.isConstant() && queries != 0 && queries.constantTerm() <= kFewQueries;
  // Where they are as many as the keys, one query is no work.
  bool mayBeOne = !queries.isConstant() && queries != keys && equal(queries, 1) != 0;
  if (!(isFew || mayBeOne) || rankOf(op) < 3 || dtypeOf(op) != DType::F32 ||
      !holdsVectors(op.getKey()) || !holdsVectors(op) || keys == 0)
    return;
  OpBuilder builder(op);
  Graph graph(builder, op.getLoc());
  op.replaceAllUsesWith(isFew ? attendInParts(graph, op, queries.constantTerm())
                              : attendEitherWay(graph, op, queries));
  op.erase();
}

Size AttendInPartsOp::flops() {
  Shape keys = shapeOf(getKey());
  return 2 * product(leading(shapeOf(getQuery()))) * keys.end()[-2] *
         (keys.back() + shapeOf(getValue()).back());
}

StringRef AttendInPartsOp::kernelName() { return "attention_in_parts"; }

LogicalResult AttendInPartsOp::verify() {
  Constraints constraints(*this);
  Shape query = shapeOf(getQuery()), value = shapeOf(getValue()), result = shapeOf(getType());
  if (!constraints.need(query.size() >= 3 && value.size() == query.size() &&
                            result.size() == query.size() + 1,
                        "a query and values of one rank, of at least 3, and a result of one more"))
    return failure();
  Shape heads = leading(query, 2);
  Size keys = value.end()[-2];
  int64_t queries = query.end()[-2].constant().value_or(0),
          group = static_cast<int64_t>(getGroup());
  return constraints
      .need(llvm::all_of(getOperands(), isSingleOrHalf) &&
                (!getBias() || dtypeOf(getBias()) == DType::F32),
            "f32 or half operands, and an f32 bias")
      .need(holdsVectors(getQuery()) && holdsVectors(getValue()), "rows of a fixed multiple of 4")
      .need(queries > 0 && group > 0 && group <= kMostRows / queries &&
                mod(heads.back(), group) == 0,
            "whole groups of heads, with 1 to 16 queries in each")
      .need(shapeOf(getKey()) == appended(heads, {keys, query.back()}) &&
                leading(value, 2) == heads &&
                (!getBias() || shapeOf(getBias()) == appended(leading(query), keys)),
            "keys, values and a bias that fit the query")
      .needResult(appended(leading(query), {result.end()[-2], value.back() + 2}), DType::F32);
}

bool JoinPartsOp::rereads(OpOperand &) { return true; }

LogicalResult JoinPartsOp::verify() {
  Constraints constraints(*this);
  Shape parts = shapeOf(getInput());
  if (!constraints.need(parts.size() >= 2 && dtypeOf(getInput()) == DType::F32, "f32 parts"))
    return failure();
  return constraints.needResult(appended(leading(parts, 2), parts.back() - 2), DType::F32);
}

} // namespace kiln::cpu
