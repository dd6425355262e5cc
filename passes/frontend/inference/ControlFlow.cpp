// Branches and loops. One that the running program decides is evaluated path by path, and what the
// paths leave is described by one `Form`.

#include "dialects/ts/Limits.h"
#include "passes/frontend/inference/Form.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Use = Form::Use;
using Cells = SmallVector<std::shared_ptr<Cell>>;

/// A loop of fixed length stays a loop if unrolling it would write more calls than this, or take
/// more iterations.
constexpr double kMostUnrolledCalls = 1500;
constexpr int64_t kMostUnrolledIterations = 10'000;
/// The limit for a loop that can only be unrolled.
constexpr int64_t kMostIterations = 100'000;
/// How often the body of a run-time loop is evaluated before its types must have settled.
constexpr int kMostRounds = 24;
/// After a branch, a list of this many possible lengths is still followed item by item.
constexpr size_t kMostLengths = 4;
/// The longest expression that may stand for a value which a branch chooses.
constexpr size_t kLongestSelection = 200;

Datum withContents(const Datum &value, const Cells &cells) {
  std::vector<Datum> items = {value};
  for (const std::shared_ptr<Cell> &cell : cells)
    items.push_back(cell->contents);
  return Datum::tuple(std::move(items));
}

/// An expression for `a` where `condition` holds and `b` elsewhere, if a good one exists.
std::optional<Size> selection(Use use, const Size &condition, const Size &a, const Size &b) {
  if (a == b)
    return a;
  if (use == Use::Dimension && !(a.isConstant() && b.isConstant()))
    return std::nullopt;
  Size result = select(condition, a, b);
  if (use == Use::Bool && (a == 1 || b == 1) && a != 0 && b != 0)
    result = a == 1 ? either(condition, b) : either(negate(condition), a);
  return result.str().size() <= kLongestSelection ? std::optional(result) : std::nullopt;
}

Size valueOfSymbol(Use use, StringRef name) {
  return use == Use::Bool ? less(0, Size::symbol(name)) : Size::symbol(name);
}

ArrayAttr namesOf(ArrayRef<std::string> symbols, Builder &builder) {
  return builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(symbols));
}

void yield(CallBuilder &builder, ValueRange values, const Shape &sizes) {
  YieldOp::create(builder, values,
                  sizes.empty() ? nullptr : ShapeAttr::get(builder.getContext(), sizes));
}

void emitFailure(const Failure &failure, OpBuilder &builder) {
  Graph(builder, failure.location).check(0, failure.refusal.message, failure.refusal.values);
}

} // namespace

struct Evaluator::Path {
  Path(const Evaluator &evaluator, Boundary boundary)
      : boundary(std::move(boundary)), knowledge(evaluator.knowledge) {}

  /// Adds to `cells` those that were written, and says whether any was new.
  bool addWritten(Cells &cells) const {
    size_t known = cells.size();
    for (const auto &[cell, contents] : writes)
      if (!llvm::is_contained(cells, cell))
        cells.push_back(cell);
    return cells.size() > known;
  }

  Boundary boundary;
  Knowledge knowledge;
  std::unique_ptr<Block> block = std::make_unique<Block>();
  /// The new contents of the cells from outside.
  Writes writes;
  Datum result;
  std::optional<Failure> failure;
};

// Runs `body` at the end of the path, and comes back to where evaluation was.
void Evaluator::follow(Path &path, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(path.block.get());
  std::swap(knowledge, path.knowledge);
  openBlocks.push_back(path.block.get());
  size_t start = journal.size();
  for (const auto &[cell, contents] : std::exchange(path.writes, {}))
    journal.emplace_back(cell, std::exchange(cell->contents, contents));

  llvm::scope_exit leave([&, location = builder.getLoc()] {
    DenseSet<const Cell *> undone;
    for (auto &[cell, earlier] : llvm::drop_begin(journal, start))
      if (path.boundary.sees(*cell) && undone.insert(cell.get()).second)
        path.writes.emplace_back(cell, std::exchange(cell->contents, earlier));
    journal.resize(start);
    openBlocks.pop_back();
    std::swap(knowledge, path.knowledge);
    builder.setLoc(location);
  });
  body();
}

void Evaluator::explore(Path &path, function_ref<Datum()> body) {
  follow(path, [&] {
    try {
      path.result = body();
    } catch (const Failure &failure) {
      path.failure = failure;
    }
  });
}

Size Evaluator::integerOf(const Datum &datum, bool asCondition) {
  Datum value = inspect([&] {
    Scalar scalar = as<Datum>(datum).scalar();
    if (scalar.isFloat())
      reject("expected an int or a bool, but got a float");
    return Scalar::integer(asCondition ? scalar.toBool() : scalar.toInt());
  });
  if (value.is(Kind::Unknown))
    return valueOfSymbol(asCondition ? Use::Bool : Use::Int, freshSymbol(/*nonNegative=*/true));
  return value.scalar().toInt();
}

Datum Evaluator::branch(const Size &condition, function_ref<Datum(bool)> side) {
  if (std::optional<bool> known = knowledge.facts.evaluate(condition))
    return side(*known);
  if (openBlocks.size() > kDeepestNesting)
    unsupported("run-time choices that nest more than " + Twine(kDeepestNesting) + " deep");
  Path paths[] = {{*this, boundary()}, {*this, boundary()}};
  for (bool holds : {true, false}) {
    Path &path = paths[holds ? 0 : 1];
    path.knowledge.facts.assume(holds ? condition : negate(condition));
    explore(path, [&] { return side(holds); });
  }
  Size simple = knowledge.facts.simplify(condition);
  if (paths[0].failure)
    return continueAfterFailure(simple, paths[0], paths[1]);
  if (paths[1].failure)
    return continueAfterFailure(negate(simple), paths[1], paths[0]);
  return merge(simple, paths);
}

Datum Evaluator::continueAfterFailure(const Size &fails, Path &dead, Path &live) {
  follow(dead, [&] { emitFailure(*dead.failure, builder); });
  Path paths[] = {std::move(dead), {*this, boundary()}};
  emitWithoutResults(fails, paths);

  builder.getBlock()->getOperations().splice(builder.getInsertionPoint(),
                                             live.block->getOperations());
  knowledge = std::move(live.knowledge);
  for (const auto &[cell, contents] : live.writes)
    store(cell, contents);
  if (live.failure)
    throw Failure(*live.failure);
  return live.result;
}

// Sides that only check need no branch.
void Evaluator::emitWithoutResults(const Size &condition, MutableArrayRef<Path> paths) {
  bool onlyChecks = llvm::all_of(
      paths, [](const Path &path) { return llvm::all_of(*path.block, llvm::IsaPred<CheckOp>); });
  if (!onlyChecks) {
    auto op = BranchOp::create(builder, TypeRange(), condition, builder.getArrayAttr({}));
    for (auto [region, path] : llvm::zip_equal(op->getRegions(), paths)) {
      follow(path, [&] { yield(builder, {}, {}); });
      region.push_back(path.block.release());
    }
    return;
  }
  for (auto [path, skipped] : llvm::zip_equal(paths, std::array{negate(condition), condition}))
    for (CheckOp check : path.block->getOps<CheckOp>())
      Graph(builder, check.getLoc())
          .check(check.getCondition() == 0 ? skipped : either(skipped, check.getCondition()),
                 check.getMessage(), check.getValues());
}

Datum Evaluator::merge(const Size &condition, MutableArrayRef<Path> paths) {
  Cells cells;
  for (const Path &path : paths)
    path.addWritten(cells);
  const Boundary &outside = paths[0].boundary;
  Form forms[2];
  for (auto [path, form] : llvm::zip_equal(paths, forms))
    follow(path, [&] {
      Datum all = withContents(path.result, cells);
      form = Form::Survey(*this, outside).noteSharing(all).of(all);
    });
  Form &form = forms[0];
  form.join(forms[1], kMostLengths);
  Slots given[2];
  for (auto [path, slots] : llvm::zip_equal(paths, given))
    follow(path, [&] { form.flatten(withContents(path.result, cells), *this, slots); });

  Slots merged;
  SmallVector<std::string> defines;
  Shape yielded[2];
  auto fill = [&](Use use) -> Size {
    const Size &a = given[0].sizes[merged.sizes.size()];
    const Size &b = given[1].sizes[merged.sizes.size()];
    if (outside.sees(a) && outside.sees(b))
      if (std::optional<Size> selected = selection(use, condition, a, b))
        return *selected;
    for (auto [name, first, second] : llvm::zip_equal(defines, yielded[0], yielded[1]))
      if (first == a && second == b)
        return valueOfSymbol(use, name);
    yielded[0].push_back(a);
    yielded[1].push_back(b);
    return valueOfSymbol(use, defines.emplace_back(freshSymbol(use != Use::Int)));
  };
  SmallVector<Type> types;
  form.describe([&](Use use) { return merged.sizes.emplace_back(fill(use)); }, builder.getContext(),
                types);

  if (types.empty() && defines.empty()) {
    emitWithoutResults(condition, paths);
  } else {
    auto op = BranchOp::create(builder, types, condition, namesOf(defines, builder));
    for (auto [region, path, slots, sizes] :
         llvm::zip_equal(op->getRegions(), paths, given, yielded)) {
      follow(path, [&] { yield(builder, slots.tensors, sizes); });
      region.push_back(path.block.release());
    }
    merged.tensors = op.getResults();
  }
  return storeContents(form.build(merged, builder), cells);
}

Datum Evaluator::storeContents(const Datum &all, ArrayRef<std::shared_ptr<Cell>> cells) {
  for (auto [cell, contents] : llvm::zip_equal(cells, all.parts().drop_front()))
    store(cell, contents);
  return all.parts().front();
}

Evaluator::Datums Evaluator::loop(LoopOp op, const Datums &operands) {
  Size trips = integerOf(operands[0], /*asCondition=*/false);
  // The condition, and then the values.
  Datums carried(operands.begin() + 1, operands.end());
  size_t firstCall = callCount;
  for (int64_t done = 0; done < kMostIterations; ++done) {
    Size goesOn = integerOf(carried[0], /*asCondition=*/true);
    carried[0] = Scalar::boolean(goesOn);
    std::optional<bool> runs = knowledge.facts.evaluate(both(less(done, trips), goesOn));
    if (runs == false)
      return {carried.begin() + 1, carried.end()};
    if (!runs || !trips.isConstant())
      return keepLoop(op, done, trips, carried);

    // A `while` loop has the largest int for its length.
    int64_t expected = trips == INT64_MAX ? done : trips.constantTerm();
    double callsPerTrip = static_cast<double>(callCount - firstCall) / std::max<double>(done, 1);
    bool isLong = callsPerTrip * static_cast<double>(expected) > kMostUnrolledCalls;
    if (setting.mayKeepLoops && done > 0 && less(done + 1, trips) == 1 &&
        (isLong || expected > kMostUnrolledIterations)) {
      setting.hasKeptLoop = true;
      llvm::SaveAndRestore kept(inKeptLoop, true);
      return keepLoop(op, done, trips, carried);
    }
    carried[0] = Scalar::integer(done);
    carried = evaluate(op.getBody().front(), carried);
  }
  unsupported("a loop that must be unrolled more than " + Twine(kMostIterations) + " times");
}

// The body is evaluated on a guess at what the iterations have in common, which is widened until
// the body gives back nothing new.
Evaluator::Datums Evaluator::keepLoop(LoopOp op, int64_t done, const Size &trips,
                                      const Datums &carried) {
  const Boundary outside = boundary();
  Cells cells;
  auto survey = [&](const Datum &values) {
    Datum all = withContents(values, cells);
    return Form::Survey(*this, outside).noteSharing(all).of(all);
  };
  Form form = survey(Datum::tuple(carried));
  for (int round = 0; round < kMostRounds; ++round) {
    ++epoch;
    symbolCount = outside.firstSymbol - 1;
    SmallVector<std::string> defines = {freshSymbol(/*nonNegative=*/true)};
    Size index = Size::symbol(defines.front());
    Slots entry;
    SmallVector<Type> types;
    form.describe(
        [&](Use use) {
          defines.push_back(freshSymbol(use != Use::Int));
          return entry.sizes.emplace_back(valueOfSymbol(use, defines.back()));
        },
        builder.getContext(), types);

    Path body(*this, outside);
    for (Type type : types)
      entry.tensors.push_back(body.block->addArgument(type, op.getLoc()));
    Size condition;
    explore(body, [&] {
      Datums arguments = storeContents(form.build(entry, builder), cells).parts();
      condition = both(less(index, trips), integerOf(arguments[0], /*asCondition=*/true));
      knowledge.facts.assume(condition);
      arguments[0] = Scalar::integer(index);
      Datums next = evaluate(op.getBody().front(), arguments);
      next[0] = Scalar::boolean(integerOf(next[0], /*asCondition=*/true));
      return Datum::tuple(next);
    });
    if (setting.report.hasErrors())
      return Datums(op.getNumResults(), Kind::Unknown);

    Slots next = entry;
    if (body.failure) {
      follow(body, [&] { emitFailure(*body.failure, builder); });
    } else if (body.addWritten(cells)) {
      form = survey(Datum::tuple(carried));
      continue;
    } else {
      Form guess = form;
      follow(body, [&] { form.join(survey(body.result), /*mostLengths=*/1); });
      if (form != guess)
        continue;
      next = {};
      follow(body, [&] { form.flatten(withContents(body.result, cells), *this, next); });
    }
    next.sizes.insert(next.sizes.begin(), index + 1);
    follow(body, [&] { yield(builder, next.tensors, next.sizes); });

    Slots initial{{done}};
    form.flatten(withContents(Datum::tuple(carried), cells), *this, initial);
    auto kept = WhileOp::create(builder, types, condition, namesOf(defines, builder), initial.sizes,
                                initial.tensors);
    kept.getBody().push_back(body.block.release());
    entry.tensors = kept.getResults();
    return storeContents(form.build(entry, builder), cells).parts().drop_front().vec();
  }
  unsupported("a run-time loop whose types keep changing");
}

} // namespace kiln::ts
