#include "lib/Import/Export/Pickle.h"

#include "lib/Import/Error.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <deque>

using llvm::StringRef;

namespace kiln::pt2 {
namespace {

/// The opcodes of protocol 2 that torch.save uses for tensors.
enum Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
};

/// A number, a string or a global's name, or a container. A call is its callee's name, with its
/// arguments as items.
struct Object {
  int64_t integer = 0;
  StringRef text;
  std::vector<const Object *> items;

  const Object &operator[](size_t index) const {
    if (index >= items.size())
      throwDamaged("a pickled tensor is incomplete");
    return *items[index];
  }
};

class Reader {
public:
  explicit Reader(StringRef pickle) : rest(pickle) {}

  const Object &read() {
    for (auto opcode = Opcode(number(1)); opcode != Stop; opcode = Opcode(number(1)))
      step(opcode);
    return top();
  }

private:
  StringRef bytes(size_t count) {
    if (count > rest.size())
      throwDamaged("its pickled weights end too soon");
    return std::exchange(rest, rest.drop_front(count)).take_front(count);
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    for (unsigned char byte : llvm::reverse(bytes(width)))
      value = value << 8 | byte;
    return value;
  }
  void pushSigned(size_t width) {
    if (width > sizeof(int64_t))
      throwDamaged("a pickled number has more than 64 bits");
    push({width ? llvm::SignExtend64(number(width), 8 * width) : 0});
  }

  void push(Object object = {}) { stack.push_back(&objects.emplace_back(std::move(object))); }
  void need(size_t count) const {
    if (count > stack.size())
      throwDamaged("its pickled weights are out of order");
  }
  Object &top() const {
    need(1);
    return *stack.back();
  }
  std::vector<const Object *> pop(size_t count) {
    need(count);
    std::vector<const Object *> items(stack.end() - count, stack.end());
    stack.resize(stack.size() - count);
    return items;
  }
  std::vector<const Object *> popToMark() {
    return pop(marks.empty() ? SIZE_MAX : stack.size() - marks.pop_back_val());
  }
  void addItems(const std::vector<const Object *> &items) {
    llvm::append_range(top().items, items);
  }

  void step(Opcode opcode) {
    switch (opcode) {
    case Proto:
      return void(bytes(1));
    case Mark:
      return marks.push_back(stack.size());
    case BinFloat:
      bytes(sizeof(double));
      return push();
    case None:
    case NewFalse:
    case NewTrue:
    case EmptyTuple:
    case EmptyList:
    case EmptyDict:
      return push();
    case BinInt1:
    case BinInt2:
      return push({int64_t(number(opcode == BinInt1 ? 1 : 2))});
    case BinInt:
    case Long1:
      return pushSigned(opcode == BinInt ? 4 : number(1));
    case BinUnicode:
      return push({.text = bytes(number(4))});
    case Global:
      return push({.text = bytes(rest.find('\n', rest.find('\n') + 1) + 1).rtrim()});
    case Tuple1:
    case Tuple2:
    case Tuple3:
      return push({.items = pop(opcode - Tuple1 + 1)});
    case Tuple:
      return push({.items = popToMark()});
    case Append:
    case SetItem:
      return addItems(pop(opcode == Append ? 1 : 2));
    case Appends:
    case SetItems:
      return addItems(popToMark());
    case Build:
      return void(pop(1));
    case BinPersId:
      return;
    case Reduce:
    case NewObj: {
      std::vector<const Object *> call = pop(2);
      // No function of interest takes more, and a copy of a long tuple would cost time.
      constexpr size_t kMostArguments = 8;
      return push({.text = call[0]->text,
                   .items = llvm::ArrayRef(call[1]->items).take_front(kMostArguments).vec()});
    }
    case BinPut:
    case LongBinPut:
      return void(memo[number(opcode == BinPut ? 1 : 4)] = &top());
    case BinGet:
    case LongBinGet:
      if (Object *known = memo[number(opcode == BinGet ? 1 : 4)])
        return stack.push_back(known);
      throwDamaged("its pickled weights refer to nothing");
    default:
      throw ImportError("the file's weights are pickled objects that are not plain tensors");
    }
  }

  StringRef rest;
  std::deque<Object> objects;
  std::vector<Object *> stack;
  llvm::SmallVector<size_t> marks;
  std::map<uint64_t, Object *> memo;
};

/// In the order of `DType`.
constexpr StringRef kStorages[] = {"Bool", "Byte", "Char",     "Short", "Int",
                                   "Long", "Half", "BFloat16", "Float", "Double"};

std::vector<int64_t> integersIn(const Object &tuple) {
  constexpr size_t kMostDimensions = 64;
  if (tuple.items.size() > kMostDimensions)
    throwDamaged("a pickled tensor has too many dimensions");
  std::vector<int64_t> integers;
  llvm::transform(tuple.items, std::back_inserter(integers), std::mem_fn(&Object::integer));
  return integers;
}

StoredTensor tensorOf(const Object &given, llvm::function_ref<StringRef(StringRef)> storage) {
  const Object &call =
      given.text.starts_with("torch._utils\n_rebuild_parameter") ? given[0] : given;
  // A seventh argument says that the values are to be negated or conjugated.
  constexpr size_t kPlainArguments = 6;
  if (call.text != "torch._utils\n_rebuild_tensor_v2" || call.items.size() != kPlainArguments)
    return {.description = "Pickled"};
  StringRef type = call[0][1].text.split('\n').second;
  type.consume_back("Storage");
  bool isComplex = type.consume_front("Complex");
  const StringRef *known = llvm::find(kStorages, type);
  if (known == std::end(kStorages))
    return {.description = type.str()};
  StoredTensor tensor{static_cast<DType>(known - kStorages),
                      "",
                      storage(call[0][2].text),
                      call[1].integer,
                      integersIn(call[2]),
                      integersIn(call[3])};
  return isComplex ? asPairs(tensor) : tensor;
}

} // namespace

std::map<std::string, StoredTensor>
readPickledTensors(StringRef pickle, llvm::function_ref<StringRef(StringRef)> storage) {
  Reader reader(pickle);
  const Object &root = reader.read();
  if (root.text.starts_with("torch."))
    return {{"", tensorOf(root, storage)}};
  std::map<std::string, StoredTensor> tensors;
  for (size_t i = 0; i < root.items.size(); i += 2)
    tensors[root[i].text.str()] = tensorOf(root[i + 1], storage);
  return tensors;
}

} // namespace kiln::pt2
