#include "lib/Runtime/NumPyFile.h"

#include "lib/Runtime/Error.h"
#include "lib/Runtime/Text.h"

#include <array>
#include <charconv>
#include <cstring>

namespace kiln::runtime {
namespace {

using manifest::DType;
using std::string_view;

constexpr string_view kSuffix = ".npy";
constexpr uint32_t kMemberSignature = 0x04034b50;
constexpr uint32_t kDirectorySignature = 0x02014b50;

template <typename... Parts>
[[noreturn]] void reject(const Parts &...parts) {
  throw Error(Cause::BadFile, parts...);
}

struct Cursor {
  Bytes rest;

  Bytes take(uint64_t size) {
    if (size > rest.size())
      reject("it is truncated");
    return std::exchange(rest, rest.subspan(size)).first(size);
  }
  string_view text(uint64_t size) {
    return {reinterpret_cast<const char *>(take(size).data()), size};
  }
  template <typename Number>
  Number read() {
    Number number;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return number;
  }
};

/// What stands between `open` and `close` after `key` in the header, which is a Python dict.
string_view field(string_view header, string_view key, char open, char close) {
  size_t start = header.find(concat("'", key, "': ", std::string(1, open)));
  size_t end = start == string_view::npos ? start : header.find(close, start += key.size() + 5);
  if (end == string_view::npos)
    reject("an array's header has no plain ", key);
  return header.substr(start, end - start);
}

DType parseDescr(string_view descr) {
  static constexpr std::pair<string_view, DType> kKnown[] = {
      {"|b1", DType::Bool}, {"|u1", DType::U8},  {"|i1", DType::I8},
      {"<i2", DType::I16},  {"<i4", DType::I32}, {"<i8", DType::I64},
      {"<f2", DType::F16},  {"<f4", DType::F32}, {"<f8", DType::F64}};
  for (auto [name, dtype] : kKnown)
    if (descr == name)
      return dtype;
  throw Error(Cause::Unsupported, "an array has the unsupported dtype ", quote(descr));
}

std::vector<int64_t> parseShape(string_view text) {
  std::vector<int64_t> shape;
  for (size_t start; (start = text.find_first_not_of(", ")) != string_view::npos;) {
    auto [end, error] = std::from_chars(&text[start], text.end(), shape.emplace_back());
    if (error != std::errc() || shape.size() > kMaxRank)
      reject("an array has no valid shape");
    text = {end, text.end()};
  }
  return shape;
}

Mapping toRowMajor(const TensorView &columns) {
  Bytes source = columns.bytes();
  size_t width = dtypeSize(columns.dtype);
  Mapping rows = Mapping::allocate(source.size());
  for (size_t element = 0; element < source.size() / width; ++element) {
    size_t rest = element, place = 0;
    for (size_t size : columns.shape) {
      place = place * size + rest % size;
      rest /= size;
    }
    std::memcpy(rows.data() + place * width, &source[element * width], width);
  }
  return rows;
}

uint32_t crc32(Bytes bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
    return table;
  }();
  uint32_t crc = UINT32_MAX;
  for (std::byte byte : bytes)
    crc = (crc >> 8) ^ kTable[uint8_t(crc) ^ uint8_t(byte)];
  return ~crc;
}

/// A zip archive's local header, after its signature.
struct Member {
  explicit Member(Cursor &cursor) {
    constexpr uint16_t kSizesFollowData = 8, kZip64 = 1;
    cursor.take(2);
    isPlain = (cursor.read<uint16_t>() & kSizesFollowData) == 0;
    isPlain &= cursor.read<uint16_t>() == 0;
    cursor.take(4);
    crc = cursor.read<uint32_t>();
    cursor.take(4);
    size = cursor.read<uint32_t>();
    auto nameSize = cursor.read<uint16_t>(), extraSize = cursor.read<uint16_t>();
    name = cursor.text(nameSize);
    for (Cursor extra{cursor.take(extraSize)}; size == UINT32_MAX && !extra.rest.empty();) {
      auto kind = extra.read<uint16_t>();
      if (Cursor block{extra.take(extra.read<uint16_t>())}; kind == kZip64)
        size = block.read<uint64_t>();
    }
  }

  bool isPlain;
  uint32_t crc;
  uint64_t size;
  string_view name;
};

} // namespace

TensorView parseNpy(Bytes file, std::vector<Mapping> &copies) {
  Cursor cursor{file};
  if (cursor.text(6) != "\x93NUMPY")
    reject("it holds something that is not an array");
  bool isFirstVersion = cursor.read<uint16_t>() == 1;
  string_view header =
      cursor.text(isFirstVersion ? cursor.read<uint16_t>() : cursor.read<uint32_t>());
  TensorView tensor{parseDescr(field(header, "descr", '\'', '\'')),
                    parseShape(field(header, "shape", '(', ')')), cursor.rest.data()};
  if (byteSize(tensor.dtype, tensor.shape) != cursor.rest.size())
    reject("an array is ", formatType(tensor.dtype, tensor.shape), " but has ", cursor.rest.size(),
           " bytes");
  if (header.find("'fortran_order': True") != string_view::npos)
    tensor.data = copies.emplace_back(toRowMajor(tensor)).data();
  else if (header.find("'fortran_order': False") == string_view::npos)
    reject("an array's header has no plain fortran_order");
  return tensor;
}

bool isNpz(Bytes file) {
  try {
    Cursor cursor{file};
    return cursor.read<uint32_t>() == kMemberSignature && Member(cursor).name.ends_with(kSuffix);
  } catch (const Error &) {
    return false;
  }
}

std::vector<NamedTensor> parseNpz(Bytes file, std::vector<Mapping> &copies) {
  std::vector<NamedTensor> tensors;
  Cursor cursor{file};
  for (uint32_t signature; (signature = cursor.read<uint32_t>()) != kDirectorySignature;) {
    if (signature != kMemberSignature)
      reject("it is damaged");
    Member member(cursor);
    if (!member.isPlain)
      throw Error(Cause::Unsupported, "it is compressed or streamed; write it with numpy.savez");
    Bytes contents = cursor.take(member.size);
    if (!member.name.ends_with(kSuffix) || crc32(contents) != member.crc)
      reject(quote(member.name), " is damaged, or not an array");
    member.name.remove_suffix(kSuffix.size());
    tensors.push_back({std::string(member.name), parseNpy(contents, copies)});
  }
  return tensors;
}

} // namespace kiln::runtime
