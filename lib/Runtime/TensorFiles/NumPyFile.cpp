#include "lib/Runtime/TensorFiles/NumPyFile.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/LittleEndian.h"
#include "lib/Runtime/TensorFiles/ZipArchive.h"

#include <cctype>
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

/// The header is a Python dict. This drops its spaces, and makes its quotes single.
std::string normalize(string_view header) {
  std::string plain;
  for (char letter : header)
    if (!std::isspace(static_cast<unsigned char>(letter)))
      plain += letter == '"' ? '\'' : letter;
  return plain;
}

/// The rest of a normalized header, from the value of `key` on.
string_view valueOf(string_view header, string_view key) {
  std::string label = concat("'", key, "':");
  size_t start = header.find(label);
  if (start == string_view::npos)
    rejectFile("an array's header has no ", key);
  return header.substr(start + label.size());
}

/// What stands between `open` and `close` as the value of `key`.
string_view field(string_view header, string_view key, char open, char close) {
  string_view value = valueOf(header, key);
  size_t end = value.find(close, 1);
  if (!value.starts_with(open) || end == string_view::npos)
    rejectFile("an array's header has no plain ", key);
  return value.substr(1, end - 1);
}

std::optional<DType> parseDescr(string_view descr) {
  string_view typeCode = after(descr, descr.find_first_not_of("<>=|"));
  for (auto [code, dtype] : kTypeCodes)
    if (code == (typeCode == "?" ? "b1" : typeCode))
      return dtype;
  return std::nullopt;
}

std::vector<int64_t> parseShape(string_view text) {
  std::vector<int64_t> shape;
  // Python 2 wrote an `L` after each size.
  for (size_t start; (start = text.find_first_not_of(",L")) != string_view::npos;) {
    auto [end, error] = std::from_chars(&text[start], text.end(), shape.emplace_back());
    if (error != std::errc() || shape.size() > kMaxRank)
      rejectFile("an array has no valid shape");
    text = {end, text.end()};
  }
  return shape;
}

Mapping swapBytes(const TensorView &tensor) {
  Bytes source = tensor.bytes();
  size_t width = dtypeSize(tensor.dtype);
  Mapping swapped = Mapping::allocate(source.size());
  for (size_t offset = 0; offset < source.size(); offset += width)
    std::ranges::reverse_copy(source.subspan(offset, width), swapped.data() + offset);
  return swapped;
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

void parseNpy(Bytes file, std::string name, FileContents &contents) {
  string_view text = asText(file);
  if (!text.starts_with(kMagic))
    rejectFile("it holds something that is not an array");
  // The header's size follows the version, and is wider after the first.
  size_t width = numberAt(text, kMagic.size(), 1) == 1 ? 2 : 4, start = kMagic.size() + 2 + width;
  uint64_t size = numberAt(text, start - width, width);
  if (start + size > file.size())
    rejectFile("it is truncated");
  std::string header = normalize(text.substr(start, size));
  Bytes elements = file.subspan(start + size);

  bool hasFields = valueOf(header, "descr").starts_with('[');
  string_view descr = hasFields ? "record" : field(header, "descr", '\'', '\'');
  std::optional<DType> dtype = parseDescr(descr);
  if (!dtype)
    return contents.foreign.push_back({std::move(name), std::string(descr)});
  TensorView tensor{*dtype, parseShape(field(header, "shape", '(', ')')), elements.data()};
  if (byteSize(tensor.dtype, tensor.shape) != elements.size())
    rejectFile("an array is ", formatType(tensor.dtype, tensor.shape), " but has ", elements.size(),
               " bytes");
  if (descr.starts_with('>'))
    tensor.data = contents.copies.emplace_back(swapBytes(tensor)).data();
  if (string_view byColumns = valueOf(header, "fortran_order"); byColumns.starts_with("True"))
    tensor.data = contents.copies.emplace_back(toRowMajor(tensor)).data();
  else if (!byColumns.starts_with("False"))
    rejectFile("an array's header has no plain fortran_order");
  contents.tensors.push_back({std::move(name), std::move(tensor)});
}

void writeNpy(AtomicFile &file, const NamedTensor &array) {
  file.write(formatHeader(array));
  file.write(array.tensor.bytes());
}

bool isNpz(Bytes file) {
  return firstZipName(file).ends_with(kSuffix) || asText(file).starts_with("PK\5\6");
}

void parseNpz(Bytes file, FileContents &contents) {
  std::vector<ZipEntry> entries;
  try {
    entries = readZipDirectory(file);
  } catch (const Error &error) {
    rejectFile("it is ", error.what());
  }
  for (const ZipEntry &entry : entries) {
    std::optional<Bytes> array = readWhole(entry, contents.copies);
    if (!array || !entry.name.ends_with(kSuffix))
      rejectFile(quote(entry.name), array ? " is not an array" : " is damaged");
    std::string name(entry.name.substr(0, entry.name.size() - kSuffix.size()));
    parseNpy(*array, std::move(name), contents);
  }
}

void writeNpz(AtomicFile &file, std::span<const NamedTensor> arrays) {
  ZipWriter archive(file);
  for (const NamedTensor &array : arrays)
    archive.add(concat(array.name, kSuffix), {asBytes(formatHeader(array)), array.tensor.bytes()});
  archive.finish();
}

} // namespace kiln::runtime
