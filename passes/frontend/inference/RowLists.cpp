#include "passes/frontend/inference/RowLists.h"

using namespace mlir;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

Datum tensorOfRows(const Datum &rows) { return Datum::itself(rows.tensor()); }
Datum paddingOf(const Datum &rows) { return rows.parts().empty() ? Datum() : rows.parts()[0]; }
Shape itemShapeOf(const Datum &rows) { return Shape(llvm::drop_begin(rows.tensor().shape())); }

Datum contentsOfList(const Evaluator &evaluator, const Datum &given) {
  Datum list = evaluator.narrow(given);
  return list.is(Kind::List) ? evaluator.narrow(list.cell()->contents) : Datum();
}

class RowLists {
public:
  RowLists(Evaluator &evaluator, const Datum &model) : evaluator(evaluator), model(model) {}

  /// `contents` as rows that can be joined with the model's.
  Datum convert(const Datum &given) {
    Datum contents = evaluator.narrow(given);
    Datum rows = contents;
    if (contents.is(Kind::Tuple) && llvm::all_of(contents.parts(), [&](const Datum &item) {
          return fits(evaluator.narrow(item));
        }))
      rows =
          toRows(evaluator, contents, model.tensor().dtype(), itemShapeOf(model), model.itemKind());
    if (!rows.is(Kind::Rows) || rows.itemKind() != model.itemKind() ||
        rows.tensor().dtype() != model.tensor().dtype() ||
        rows.tensor().rank() != model.tensor().rank())
      unsupported("items of different types, dtypes or ranks in " + model.describe());
    return rows;
  }

  Datum join(const Datum &first, const Datum &second) {
    Datum a = convert(first);
    Datum b = convert(second);
    Datum joined =
        evaluator.call("kiln::join_rows", Datum::list({tensorOfRows(a), tensorOfRows(b)}));
    if (a.parts().empty() && b.parts().empty() && itemShapeOf(a) == itemShapeOf(b))
      return Datum::rows(joined.tensor(), a.itemKind());
    Datum extents = Datum::list({extentsOf(evaluator, a), extentsOf(evaluator, b)});
    return Datum::rows(joined.tensor(), a.itemKind(), {evaluator.call("kiln::join_rows", extents)});
  }

  Datum item(const Datum &index) {
    Datum row = evaluator.call("kiln::row", {tensorOfRows(model), paddingOf(model), index});
    return model.itemKind() ? evaluator.call("aten::item", row) : row;
  }

  Datum slice(const Datum &start, const Datum &end, const Datum &step) {
    auto take = [&](const Datum &tensor) {
      return evaluator.call("aten::slice.Tensor", {tensor, Scalar(), start, end, step});
    };
    if (!step.isNumber() || step.scalar().constant().value_or(0) <= 0)
      unsupported("a step that may not be positive in " + model.describe());
    return rearranged(take);
  }

  Datum replaced(const Datum &index, const Datum &value) {
    // `items[i] += x` writes to the item and puts it back, which repeats none of them.
    if (isItem(index, value))
      return rearranged([&](const Datum &tensor) {
        return evaluator.call("kiln::join_rows", Datum::list({tensor}));
      });
    Size position = index.scalar().toInt();
    position += less(position, 0) * model.tensor().size(0);
    // Reading the item checks the index.
    item(index);
    Datum one = Scalar::integer(1);
    return join(join(slice(Datum(), Scalar::integer(position), one), Datum::tuple({value})),
                slice(Scalar::integer(position + 1), Datum(), one));
  }

  Datum reversed() {
    return rearranged(
        [&](const Datum &tensor) { return evaluator.call("kiln::reverse_rows", tensor); });
  }

private:
  Datum rearranged(function_ref<Datum(const Datum &)> apply) const {
    Tensor rows = apply(tensorOfRows(model)).tensor();
    return Datum::rows(rows, model.itemKind(),
                       model.parts().empty() ? std::vector<Datum>()
                                             : std::vector{apply(model.parts()[0])});
  }

  bool isItem(const Datum &index, const Datum &value) const {
    auto call =
        value.is(Kind::Tensor) ? value.tensor().identity().getDefiningOp<OperatorOp>() : nullptr;
    return call && call.getCallee() == "kiln::row" &&
           call.getOperand(0) == model.tensor().identity() &&
           datumOf(call.getOperand(2)).isSameAs(index);
  }

  bool fits(const Datum &item) const {
    if (model.itemKind())
      return item.is(Kind::Scalar) && item.scalar().kind() == model.itemKind();
    return item.is(Kind::Tensor) && item.tensor().dtype() == model.tensor().dtype() &&
           item.tensor().rank() + 1 == model.tensor().rank();
  }

  Evaluator &evaluator;
  /// The rows that the operator was called on.
  Datum model;
};

} // namespace

Datum toRows(Evaluator &evaluator, const Datum &contents, DType dtype, const Shape &emptyShape,
             std::optional<Scalar::Kind> itemKind) {
  if (contents.is(Kind::Rows))
    return contents;
  Datum made = evaluator.call("kiln::rows", {Datum::container(Kind::List, contents),
                                             Scalar::integer(codeOf(dtype)), toDatum(emptyShape)});
  if (made.is(Kind::Unknown))
    unsupported("a list of values that depend on something unsupported");
  auto shapeOfItem = [&](const Datum &item) { return evaluator.narrow(item).tensor().shape(); };
  bool isUniform =
      itemKind || (contents.is(Kind::Tuple) &&
                   llvm::all_equal(llvm::map_to_vector(contents.parts(), shapeOfItem)));
  return Datum::rows(made.parts()[0].tensor(), itemKind,
                     isUniform ? std::vector<Datum>() : std::vector{made.parts()[1]});
}

Datum extentsOf(Evaluator &evaluator, const Datum &rows) {
  return rows.parts().empty() ? evaluator.call("kiln::row_extents", tensorOfRows(rows))
                              : rows.parts()[0];
}

std::optional<std::vector<Datum>> unpackRows(Evaluator &evaluator, const Datum &list,
                                             size_t count) {
  Datum rows = contentsOfList(evaluator, list);
  if (!rows.is(Kind::Rows))
    return std::nullopt;
  Size length = rows.tensor().size(0);
  Graph(evaluator.builder, evaluator.builder.getLoc())
      .check(equal(length, count), "cannot unpack {0} values into {1}", {length, count});
  std::vector<Datum> items;
  for (size_t index : llvm::seq(count))
    items.push_back(RowLists(evaluator, rows).item(Scalar::integer(index)));
  return items;
}

std::optional<Datum> callOnRows(Evaluator &evaluator, StringRef callee, ArrayRef<Datum> given,
                                WriteCell write) {
  auto contentsOf = [&](const Datum &argument) { return contentsOfList(evaluator, argument); };
  const Datum *found =
      llvm::find_if(given, [&](const Datum &x) { return contentsOf(x).is(Kind::Rows); });
  if (found == given.end() || !callee.consume_front("aten::"))
    return std::nullopt;
  auto arguments = llvm::map_to_vector(given, [&](const Datum &x) { return evaluator.narrow(x); });
  if (llvm::any_of(arguments, [](const Datum &x) { return x.is(Kind::Unknown); }))
    return Kind::Unknown;
  Datum rows = contentsOf(*found);
  RowLists lists(evaluator, rows);
  auto is = [&](std::initializer_list<StringRef> names, size_t count) {
    return llvm::is_contained(names, callee) && arguments.size() == count &&
           arguments[0].is(Kind::List);
  };
  auto listOf = [](const Datum &contents) { return Datum::container(Kind::List, contents); };
  auto change = [&](const Datum &contents) {
    write(arguments[0].cell(), contents);
    return arguments[0];
  };

  if (is({"add.t"}, 2))
    return listOf(lists.join(contentsOf(arguments[0]), contentsOf(arguments[1])));
  if (is({"extend.t", "add_.t"}, 2))
    return change(lists.join(contentsOf(arguments[0]), contentsOf(arguments[1])));
  if (arguments.size() == 3 && found == given.begin() + 1 && rows.itemKind() == Scalar::Kind::Int) {
    std::vector<Datum> split = {arguments[0], tensorOfRows(rows), arguments[2]};
    if (llvm::is_contained({"split", "split.sizes", "split_with_sizes", "unsafe_split_with_sizes"},
                           callee))
      return evaluator.call("kiln::split_by_lengths", split);
    if (callee == "tensor_split.indices")
      return evaluator.call("kiln::split_at_indices", split);
  }
  if (found != given.begin())
    return std::nullopt;
  Datum one = Scalar::integer(1);
  if (is({"len.t", "len.any"}, 1))
    return Scalar::integer(rows.tensor().size(0));
  if (is({"append.t"}, 2))
    return change(lists.join(rows, Datum::tuple({arguments[1]})));
  if (is({"__getitem__.t"}, 2))
    return lists.item(arguments[1]);
  if (is({"list.t", "copy.t"}, 1))
    return listOf(rows);
  if (is({"_set_item.t"}, 3) && arguments[1].isNumber() && !arguments[1].scalar().isFloat())
    return change(lists.replaced(arguments[1], arguments[2]));
  if (is({"clear.t"}, 1))
    return change(Datum::tuple({}));
  if (is({"reverse.t"}, 1))
    return change(lists.reversed());
  if (is({"insert.t"}, 3) && arguments[1].isSameAs(Scalar()))
    return change(lists.join(Datum::tuple({arguments[2]}), rows));
  if (is({"slice.t"}, 4) && arguments[1].is(Kind::None) && arguments[2].is(Kind::None) &&
      arguments[3].isSameAs(Scalar::integer(-1)))
    return listOf(lists.reversed());
  if (is({"slice.t"}, 4))
    return listOf(lists.slice(arguments[1], arguments[2], arguments[3]));
  if (is({"pop.t"}, 2) && arguments[1].isSameAs(Scalar::integer(-1))) {
    Datum last = lists.item(arguments[1]);
    change(lists.slice(Datum(), arguments[1], one));
    return last;
  }
  if (is({"pop.t"}, 2) && arguments[1].isSameAs(Scalar::integer(0))) {
    Datum first = lists.item(arguments[1]);
    change(lists.slice(one, Datum(), one));
    return first;
  }
  if (is({"stack"}, 2))
    return evaluator.call("kiln::stack_rows", {tensorOfRows(rows), paddingOf(rows), arguments[1]});
  if (is({"cat", "concat", "concatenate"}, 2))
    return evaluator.call("kiln::cat_rows", {tensorOfRows(rows), paddingOf(rows), arguments[1]});
  if (is({"pad_sequence"}, 4))
    return evaluator.call("kiln::pad_rows", {tensorOfRows(rows), paddingOf(rows), arguments[1],
                                             arguments[2], arguments[3]});
  if (is({"sum.int", "sum.float"}, 1))
    return evaluator.call("aten::item", evaluator.call("aten::sum", {tensorOfRows(rows), Datum()}));
  if (rows.itemKind() && (is({"tensor"}, 4) || is({"as_tensor.list"}, 3))) {
    Datum dtype = arguments[1];
    if (dtype.is(Kind::None) && rows.itemKind() == Scalar::Kind::Float)
      dtype = evaluator.call("aten::get_default_dtype", {});
    return evaluator.call("aten::to.prim_dtype",
                          {tensorOfRows(rows), dtype, Scalar::boolean(0), Scalar::boolean(1)});
  }
  return std::nullopt;
}

} // namespace kiln::ts
