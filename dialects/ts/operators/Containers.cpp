// Python's lists, tuples and dicts.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

#include <numeric>

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;
using Items = std::vector<Datum>;

/// Python's `==`, as a condition.
Size areEqual(const Datum &first, const Datum &second) {
  auto a = as<Datum>(first);
  auto b = as<Datum>(second);
  if (a.is(Kind::Tensor) || b.is(Kind::Tensor))
    return Scalar::item(call("eq.Tensor", a, b)).toBool();
  if (a.isNumber() && b.isNumber())
    return python::eq(a.scalar(), b.scalar()).toBool();
  if (a.kind() != b.kind() || a.is(Kind::None))
    return a.kind() == b.kind();
  if (a.is(Kind::Text))
    return as<std::string>(a) == as<std::string>(b);
  if (!a.is(Kind::List) && !a.is(Kind::Tuple))
    unsupported("comparing " + a.describe());
  Size all = a.items().size() == b.items().size();
  for (auto [x, y] : llvm::zip(a.items(), b.items()))
    all = both(all, areEqual(x, y));
  return all;
}

/// The position that a Python index refers to. A run-time index is found by bisection.
size_t positionOf(const Size &index, size_t length) {
  Size wrapped = wrapIndex(index, length);
  if (length == 0)
    reject("the list is empty");
  size_t first = 0;
  for (size_t end = length; first + 1 < end;) {
    size_t middle = std::midpoint(first, end);
    (decide(less(wrapped, middle)) ? end : first) = middle;
  }
  return first;
}

/// The first of every `stride` items that equals `wanted`.
std::optional<size_t> find(const Items &items, const Datum &wanted, size_t stride = 1) {
  for (size_t position = 0; position < items.size(); position += stride)
    if (decide(areEqual(items[position], wanted)))
      return position;
  return std::nullopt;
}

Scalar contains(const Items &items, const Datum &wanted) {
  Size any = 0;
  for (const Datum &item : items)
    any = either(any, areEqual(item, wanted));
  return Scalar::boolean(any);
}

Items sliceItems(const Items &items, std::optional<int64_t> start, std::optional<int64_t> end,
                 int64_t step) {
  if (step == 0)
    reject("a slice's step must not be zero");
  int64_t length = std::ssize(items);
  int64_t least = step > 0 ? 0 : -1;
  auto bound = [&](std::optional<int64_t> given, bool atStart) {
    if (!given)
      return least + (atStart ? 0 : length);
    return std::clamp(*given < 0 ? *given + length : *given, least, least + length);
  };
  step = std::clamp(step, -length - 1, length + 1);
  Items picked;
  int64_t last = bound(end, step < 0);
  for (int64_t i = bound(start, step > 0); step > 0 ? i < last : i > last; i += step)
    picked.push_back(items[i]);
  return picked;
}

Items joined(Items items, const Items &more) {
  items.reserve(listLength(items.size() + more.size()));
  llvm::append_range(items, more);
  return items;
}

Items repeated(const Items &items, int64_t count) {
  Items result;
  int64_t length = items.empty() || count < 0 ? 0 : listLength(items.size() * listLength(count));
  while (std::ssize(result) < length)
    llvm::append_range(result, items);
  return result;
}

/// The best so far is the second operand, so that it stands where a NaN makes a comparison false.
Scalar fold(const std::vector<Scalar> &numbers, Scalar (*combine)(const Scalar &, const Scalar &)) {
  if (numbers.empty())
    reject("the list is empty");
  return std::accumulate(
      numbers.begin() + 1, numbers.end(), numbers.front(),
      [&](const Scalar &best, const Scalar &next) { return combine(next, best); });
}

/// Sorts by exchanges, so that the numbers may be known only at run time.
std::vector<Scalar> sorted(std::vector<Scalar> numbers) {
  for (size_t end = 1; end < numbers.size(); ++end)
    for (size_t i = end; i > 0; --i)
      std::tie(numbers[i - 1], numbers[i]) = std::pair(python::minimum(numbers[i - 1], numbers[i]),
                                                       python::maximum(numbers[i - 1], numbers[i]));
  return numbers;
}

void defineListQueries(OperatorTable &table) {
  table.define("len.{t,any}", [](Datum list) { return list.items().size(); });
  table.define("__getitem__.t select.t prim::TupleIndex", [](Datum sequence, Size index) {
    Items items = sequence.items();
    return items[positionOf(index, items.size())];
  });
  table.define("slice.t", sliceItems);
  table.define("list.t copy.t", [](Datum list) { return list.items(); });
  table.define("add.t", joined);
  table.define("mul.left_t", repeated);
  table.define("mul.right_", [](int64_t count, Items items) { return repeated(items, count); });
  table.define("__contains__.{int,float,str}_list", contains);
  table.define("eq.{int,float,bool,str,Tensor}_list eq.{str,device,enum}",
               [](Datum a, Datum b) { return Scalar::boolean(areEqual(a, b)); });
  table.define("ne.{int,float,bool,str,Tensor}_list ne.{str,device,enum}",
               [](Datum a, Datum b) { return Scalar::boolean(negate(areEqual(a, b))); });
  table.define("index.list_{int,float,bool,str}", [](Items items, Datum wanted) {
    std::optional<size_t> position = find(items, wanted);
    if (!position)
      reject("the value is not in the list");
    return *position;
  });
  table.define("prim::min.self_{int,float}",
               [](std::vector<Scalar> numbers) { return fold(numbers, python::minimum); });
  table.define("prim::max.self_{int,float}",
               [](std::vector<Scalar> numbers) { return fold(numbers, python::maximum); });
  table.define("sum.{int,float,bool}", [](std::vector<Scalar> numbers) {
    return std::accumulate(numbers.begin(), numbers.end(), Scalar(), python::add);
  });
  table.define("any.{int,bool}", [](Shape values) {
    return Scalar::boolean(
        std::accumulate(values.begin(), values.end(), Size(),
                        [](Size any, Size x) { return either(any, negate(equal(x, 0))); }));
  });
  table.define("all.{int,bool}", [](Items items) {
    return Scalar::boolean(negate(contains(items, Scalar()).toBool()));
  });
  table.define("count.{int,float,bool,str}", [](Items items, Datum wanted) {
    Size count;
    for (const Datum &item : items)
      count += areEqual(item, wanted);
    return count;
  });
  table.define("sorted.{int,float}", sorted);
  table.define("prim::rangelist",
               [](int64_t count) { return llvm::to_vector(llvm::seq(listLength(max(count, 0)))); });
  table.define("Size", [](Shape sizes) { return sizes; });
  table.define("_infer_size broadcast_shapes",
               [](Shape a, Shape b) { return broadcastShapes(a, b); });
  table.define("list_with_default", [](Shape sizes, Shape defaults) {
    if (sizes.size() > defaults.size())
      reject("the input needs at least {0} dimensions", {sizes.size()});
    return sizes;
  });
}

void defineListChanges(OperatorTable &table) {
  table.define("append.t", [](Datum list, Datum item) {
    list.assign(joined(list.items(), {item}));
    return list;
  });
  table.define("extend.t add_.t", [](Datum list, Datum more) {
    list.assign(joined(list.items(), more.items()));
    return list;
  });
  table.define("_set_item.t", [](Datum list, Size index, Datum item) {
    Items items = list.items();
    items[positionOf(index, items.size())] = item;
    list.assign(items);
    return list;
  });
  table.define("insert.t", [](Datum list, int64_t index, Datum item) {
    Items items = list.items();
    int64_t length = std::ssize(items);
    items.insert(items.begin() + std::clamp<int64_t>(index < 0 ? index + length : index, 0, length),
                 item);
    list.assign(items);
  });
  table.define("pop.t Delete.t", [](Datum list, Size index) {
    Items items = list.items();
    auto at = items.begin() + static_cast<int64_t>(positionOf(index, items.size()));
    Datum item = *at;
    items.erase(at);
    list.assign(items);
    return item;
  });
  table.define("remove.{int,float,bool,str}", [](Datum list, Datum wanted) {
    call<Datum>("pop.t", list, call<Size>("index.list_int", list, wanted));
  });
  table.define("sort.{int,float}", [](Datum list, bool descending) {
    Items items = toDatum(sorted(as<std::vector<Scalar>>(list))).items();
    list.assign(sliceItems(items, {}, {}, descending ? -1 : 1));
  });
  table.define("mul_.t", [](Datum list, int64_t count) {
    list.assign(repeated(list.items(), count));
    return list;
  });
  table.define("reverse.t", [](Datum list) { list.assign(sliceItems(list.items(), {}, {}, -1)); });
  table.define("clear.{t,str,int}", [](Datum container) { container.assign({}); });
}

void defineDicts(OperatorTable &table) {
  auto keysOf = [](const Datum &dict) { return sliceItems(dict.items(), 0, {}, 2); };
  auto get = [](const Datum &dict, const Datum &key) -> std::optional<Datum> {
    std::optional<size_t> position = find(dict.items(), key, 2);
    return position ? std::optional(dict.items()[*position + 1]) : std::nullopt;
  };
  auto set = [](const Datum &dict, const Datum &key, const Datum &value) {
    Items items = dict.items();
    if (std::optional<size_t> position = find(items, key, 2))
      items[*position + 1] = value;
    else
      items.insert(items.end(), {key, value});
    dict.assign(items);
  };
  auto rejectKey = [](const Datum &key) {
    reject("the dict has no key" + (key.is(Kind::Text) ? " '" + key.text().characters + "'" : ""));
  };

  table.define("dict", [] { return Datum::container(Kind::Dict, Datum::tuple({})); });
  table.define("copy.Dict_{str,int} dict.Dict_{str,int}",
               [](Datum dict) { return Datum::container(Kind::Dict, Datum::tuple(dict.items())); });
  table.define("len.Dict_{str,int}", [](Datum dict) { return dict.items().size() / 2; });
  table.define("keys.{str,int}", keysOf);
  table.define("values.{str,int}", [](Datum dict) { return sliceItems(dict.items(), 1, {}, 2); });
  table.define("items.{str,int}", [](Datum dict) {
    Items items = dict.items();
    Items pairs;
    for (size_t i = 0; i < items.size(); i += 2)
      pairs.push_back(Datum::tuple({items[i], items[i + 1]}));
    return pairs;
  });
  table.define("__contains__.{str,int}", [=](Datum dict, Datum key) {
    if (dict.is(Kind::Text))
      return Scalar::boolean(as<std::string>(dict).find(as<std::string>(key)) != std::string::npos);
    return contains(keysOf(dict), key);
  });
  table.define("__getitem__.Dict_{str,int}", [=](Datum dict, Datum key) {
    std::optional<Datum> value = get(dict, key);
    if (!value)
      rejectKey(key);
    return value;
  });
  table.define("get.{str,int}", get);
  table.define("get.default_{str,int}", [=](Datum dict, Datum key, Datum fallback) {
    return get(dict, key).value_or(fallback);
  });
  table.define("_set_item.{str,int}", set);
  table.define("setdefault.{str,int}", [=](Datum dict, Datum key, Datum fallback) {
    Datum value = get(dict, key).value_or(fallback);
    set(dict, key, value);
    return value;
  });
  table.define("dict.{str,int}", [=](std::vector<Items> pairs) {
    Datum dict = Datum::container(Kind::Dict, Datum::tuple({}));
    for (const Items &pair : pairs)
      set(dict, pair.front(), pair.back());
    return dict;
  });
  table.define("update.{str,int}", [=](Datum dict, Datum other) {
    for (const Datum &key : keysOf(other))
      set(dict, key, *get(other, key));
  });
  table.define("pop.Dict_{,default_}{str,int} Delete.Dict_{str,int}",
               [=](Datum dict, Datum key, Rest fallback) {
                 Items items = dict.items();
                 std::optional<size_t> position = find(items, key, 2);
                 if (!position && fallback.empty())
                   rejectKey(key);
                 if (!position)
                   return fallback[0];
                 auto at = items.begin() + static_cast<int64_t>(*position);
                 Datum value = at[1];
                 items.erase(at, at + 2);
                 dict.assign(items);
                 return value;
               });
}

} // namespace

void defineContainers(OperatorTable &table) {
  defineListQueries(table);
  defineListChanges(table);
  defineDicts(table);
}

} // namespace kiln::ts
