#include "lib/Runtime/TensorFiles/NumPyFile.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/LittleEndian.h"
#include "lib/Runtime/TensorFiles/ZipArchive.h"

#include <charconv>
#include <cstring>

namespace kiln::runtime {
namespace {

using manifest::DType;
using std::string_view;

constexpr string_view kMagic = "\x93NUMPY";
constexpr string_view kSuffix = ".npy";

/// Each after the letter for the byte order.
constexpr std::pair<string_view, DType> kTypeCodes[] = {
    {"b1", DType::Bool}, {"u1", DType::U8},  {"i1", DType::I8},
    {"i2", DType::I16},  {"i4", DType::I32}, {"i8", DType::I64},
    {"f2", DType::F16},  {"f4", DType::F32}, {"f8", DType::F64}};

/// What stands between `open` and `close` after `key` in the header, which is a Python dict.
string_view field(string_view header, string_view key, char open, char close) {
  size_t start = header.find(concat("'", key, "': ", std::string(1, open)));
  size_t end = start == string_view::npos ? start : header.find(close, start += key.size() + 5);
  if (end == string_view::npos)
    rejectFile("an array's header has no plain ", key);
  return header.substr(start, end - start);
}

DType parseDescr(string_view descr) {
  for (auto [code, dtype] : kTypeCodes)
    if (after(descr, 1) == code && (descr[0] == '<' || dtypeSize(dtype) == 1))
      return dtype;
  throw Error(Cause::Unsupported, "an array has the unsupported dtype ", quote(descr));
}

std::vector<int64_t> parseShape(string_view text) {
  std::vector<int64_t> shape;
  for (size_t start; (start = text.find_first_not_of(", ")) != string_view::npos;) {
    auto [end, error] = std::from_chars(&text[start], text.end(), shape.emplace_back());
    if (error != std::errc() || shape.size() > kMaxRank)
      rejectFile("an array has no valid shape");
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

/// All that comes before the elements.
std::string formatHeader(const NamedTensor &array) {
  constexpr size_t kPreambleSize = 10, kAlignment = 64;
  const TensorView &tensor = array.tensor;
  const auto *type =
      std::ranges::find(kTypeCodes, tensor.dtype, [](auto &entry) { return entry.second; });
  if (type == std::end(kTypeCodes))
    throw Error(Cause::Unsupported, quote(array.name), " is ", dtypeName(tensor.dtype),
                ", which NumPy does not have; write a .safetensors file");
  std::string header = concat("{'descr': '", dtypeSize(tensor.dtype) == 1 ? "|" : "<", type->first,
                              "', 'fortran_order': False, 'shape': (");
  for (int64_t size : tensor.shape)
    header += concat(size, ", ");
  header += ")}";
  header.resize(alignUp(kPreambleSize + header.size() + 1, kAlignment) - kPreambleSize, ' ');
  header.back() = '\n';
  return concat(kMagic, packNumbers(/*version=*/uint16_t{1}, uint16_t(header.size())), header);
}

} // namespace

TensorView parseNpy(Bytes file, std::vector<Mapping> &copies) {
  string_view text = asText(file);
  if (!text.starts_with(kMagic))
    rejectFile("it holds something that is not an array");
  // The header's size follows the version, and is wider after the first.
  size_t width = numberAt(text, kMagic.size(), 1) == 1 ? 2 : 4, start = kMagic.size() + 2 + width;
  uint64_t size = numberAt(text, start - width, width);
  if (start + size > file.size())
    rejectFile("it is truncated");
  string_view header = text.substr(start, size);
  Bytes elements = file.subspan(start + size);

  TensorView tensor{parseDescr(field(header, "descr", '\'', '\'')),
                    parseShape(field(header, "shape", '(', ')')), elements.data()};
  if (byteSize(tensor.dtype, tensor.shape) != elements.size())
    rejectFile("an array is ", formatType(tensor.dtype, tensor.shape), " but has ", elements.size(),
               " bytes");
  if (header.find("'fortran_order': True") != string_view::npos)
    tensor.data = copies.emplace_back(toRowMajor(tensor)).data();
  else if (header.find("'fortran_order': False") == string_view::npos)
    rejectFile("an array's header has no plain fortran_order");
  return tensor;
}

void writeNpy(AtomicFile &file, const NamedTensor &array) {
  file.write(formatHeader(array));
  file.write(array.tensor.bytes());
}

bool isNpz(Bytes file) {
  return firstZipName(file).ends_with(kSuffix) || asText(file).starts_with("PK\5\6");
}

std::vector<NamedTensor> parseNpz(Bytes file, std::vector<Mapping> &copies) {
  std::vector<ZipEntry> entries;
  try {
    entries = readZipDirectory(file);
  } catch (const Error &error) {
    rejectFile("it is ", error.what());
  }
  std::vector<NamedTensor> arrays;
  for (const ZipEntry &entry : entries) {
    std::optional<Bytes> contents = readWhole(entry, copies);
    if (!contents || !entry.name.ends_with(kSuffix))
      rejectFile(quote(entry.name), contents ? " is not an array" : " is damaged");
    std::string name(entry.name.substr(0, entry.name.size() - kSuffix.size()));
    arrays.push_back({std::move(name), parseNpy(*contents, copies)});
  }
  return arrays;
}

void writeNpz(AtomicFile &file, std::span<const NamedTensor> arrays) {
  ZipWriter archive(file);
  for (const NamedTensor &array : arrays)
    archive.add(concat(array.name, kSuffix), {asBytes(formatHeader(array)), array.tensor.bytes()});
  archive.finish();
}

} // namespace kiln::runtime
