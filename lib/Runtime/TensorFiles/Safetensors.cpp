#include "lib/Runtime/TensorFiles/Safetensors.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/TensorFiles/LittleEndian.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

namespace kiln::runtime {

using nlohmann::json;

static constexpr std::string_view kMetadataKey = "__metadata__";
static constexpr uint64_t kMaxHeaderBytes = 100'000'000;

static std::string fileDTypeName(manifest::DType dtype) {
  std::string name = dtypeName(dtype);
  for (char &letter : name)
    if (letter >= 'a')
      letter += 'A' - 'a';
  return name;
}

/// Parses the header, and lists its keys in order. A JSON object would hide a repeated one.
static json parseHeader(std::string_view text, std::vector<std::string> &keys) {
  auto watch = [&](int depth, json::parse_event_t event, json &value) {
    if (depth > 8)
      rejectFile("its header is nested too deeply");
    if (depth == 1 && event == json::parse_event_t::key)
      keys.push_back(value);
    return false;
  };
  // A parser with a callback takes quadratic time over what it keeps, so the first keeps nothing.
  std::ignore = json::parse(text, watch, /*allow_exceptions=*/false);
  json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    rejectFile("its header is not valid JSON");
  return header;
}

static std::vector<int64_t> parseSizes(const json &entry, const char *key,
                                       const std::string &name) {
  auto isSize = [](const json &item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), isSize))
    rejectFile("tensor ", quote(name), " has no valid ", key);
  return *list;
}

static std::optional<manifest::DType> parseFileDType(const std::string &text) {
  for (manifest::DType dtype : manifest::EnumValuesDType())
    if (text == fileDTypeName(dtype))
      return dtype;
  return std::nullopt;
}

/// E5M2 is the high byte of an `f16`. E4M3 has no infinities, and one NaN of each sign.
static Mapping widenFloat8(Bytes elements, bool isE4M3) {
  Mapping halves = Mapping::allocate(2 * elements.size());
  std::array<uint16_t, 256> table;
  for (size_t bits = 0; bits < table.size(); ++bits) {
    uint16_t sign = bits >> 7 << 15, magnitude = bits & 0x7f;
    // E4M3's exponent has a bias of 7, which is 8 less than that of `f16`.
    auto scaled = std::bit_cast<_Float16>(uint16_t(magnitude << 7));
    auto value = _Float16(magnitude == 0x7f ? NAN : 256 * float(scaled));
    table[bits] = isE4M3 ? sign | std::bit_cast<uint16_t>(value) : bits << 8;
  }
  std::ranges::transform(elements, reinterpret_cast<uint16_t *>(halves.data()),
                         [&](std::byte bits) { return table[size_t(bits)]; });
  return halves;
}

/// Adds the tensor to `contents`, and returns its part of `data`.
static Bytes parseTensor(const json &entry, const std::string &name, Bytes data,
                         FileContents &contents) {
  auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string())
    rejectFile("tensor ", quote(name), " has no valid dtype");
  const auto &dtypeText = field->get_ref<const std::string &>();
  bool isFloat8 = dtypeText == "F8_E4M3" || dtypeText == "F8_E5M2";
  std::optional<manifest::DType> dtype = isFloat8 ? manifest::DType::U8 : parseFileDType(dtypeText);
  std::vector<int64_t> shape = parseSizes(entry, "shape", name);
  if (shape.size() > kMaxRank)
    rejectFile("tensor ", quote(name), " has more than ", kMaxRank, " dimensions");
  std::vector<int64_t> range = parseSizes(entry, "data_offsets", name);
  if (range.size() != 2 || range[0] > range[1])
    rejectFile("tensor ", quote(name), " has no valid data_offsets");
  if (dtype && byteSize(*dtype, shape) != size_t(range[1] - range[0]))
    rejectFile("tensor ", quote(name), " is ", formatType(*dtype, shape), " but has ",
               range[1] - range[0], " bytes");
  if (size_t(range[1]) > data.size())
    rejectFile("it is truncated: tensor ", quote(name), " runs past its end");

  Bytes elements = data.subspan(range[0], range[1] - range[0]);
  if (isFloat8) {
    Mapping &halves = contents.copies.emplace_back(widenFloat8(elements, dtypeText == "F8_E4M3"));
    contents.tensors.push_back({name, {manifest::DType::F16, std::move(shape), halves.data()}});
  } else if (dtype) {
    contents.tensors.push_back({name, {*dtype, std::move(shape), elements.data()}});
  } else {
    contents.foreign.push_back({name, dtypeText});
  }
  return elements;
}

static Metadata parseMetadata(const json &entry) {
  if (entry.is_null())
    return {};
  auto isString = [](const json &item) { return item.is_string(); };
  if (!entry.is_object() || !std::all_of(entry.begin(), entry.end(), isString))
    rejectFile("its metadata is not a map of strings");
  return entry;
}

/// The format requires that each byte of data belongs to exactly one tensor.
static void checkCoverage(std::vector<Bytes> ranges, Bytes data) {
  std::ranges::sort(ranges, {}, [](Bytes range) { return std::pair(range.data(), range.size()); });
  const std::byte *next = data.data();
  for (Bytes range : ranges) {
    if (range.data() != next)
      rejectFile(range.data() < next ? "its tensors overlap"
                                     : "there is a gap between its tensors");
    next += range.size();
  }
  if (next != data.data() + data.size())
    rejectFile("it has bytes after its last tensor");
}

void parseSafetensors(Bytes file, FileContents &contents) {
  uint64_t headerSize = numberAt(asText(file), 0, sizeof headerSize);
  std::string_view rest = after(asText(file), sizeof headerSize);
  if (headerSize > rest.size())
    rejectFile("it is truncated: its header runs past its end");
  if (headerSize > kMaxHeaderBytes)
    rejectFile("its header is larger than ", kMaxHeaderBytes, " bytes");
  std::vector<std::string> keys;
  const json header = parseHeader(rest.substr(0, headerSize), keys);

  Bytes data = asBytes(rest.substr(headerSize));
  std::vector<Bytes> ranges;
  std::set<std::string_view> seen;
  for (const std::string &name : keys) {
    if (!seen.insert(name).second)
      rejectFile("it has two tensors named ", quote(name));
    if (name == kMetadataKey)
      contents.metadata = parseMetadata(header[name]);
    else
      ranges.push_back(parseTensor(header[name], name, data, contents));
  }
  checkCoverage(std::move(ranges), data);
}

static std::string formatHeader(std::span<const NamedTensor> tensors,
                                std::span<const uint64_t> offsets, const Metadata &metadata) {
  std::string members;
  auto add = [&](std::string_view key, const json &value) {
    try {
      members += concat(members.empty() ? "" : ",", json(key).dump(), ":", value.dump());
    } catch (const json::type_error &) {
      throw Error(Cause::InvalidArgument, "cannot store ", quote(key), ": it is not valid UTF-8");
    }
  };
  if (!metadata.empty())
    add(kMetadataKey, metadata);
  std::set<std::string_view> taken = {kMetadataKey};
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto &[name, tensor] = tensors[i];
    if (!taken.insert(name).second)
      throw Error(Cause::InvalidArgument, "cannot store ", quote(name), ": the name is taken");
    add(name, {{"dtype", fileDTypeName(tensor.dtype)},
               {"shape", tensor.shape},
               {"data_offsets", {offsets[i], offsets[i] + tensor.bytes().size()}}});
  }
  std::string header = "{" + members + "}";
  header.resize(alignUp(header.size(), 8), ' ');
  return header;
}

void writeSafetensors(AtomicFile &file, std::span<const NamedTensor> tensors,
                      const Metadata &metadata) {
  // The format has no padding, so the widest elements go first to keep every tensor aligned.
  std::vector<uint64_t> offsets(tensors.size());
  std::vector<Bytes> contents;
  uint64_t end = 0;
  for (size_t width : {8, 4, 2, 1})
    for (size_t i = 0; i < tensors.size(); ++i)
      if (dtypeSize(tensors[i].tensor.dtype) == width) {
        offsets[i] = end;
        end += contents.emplace_back(tensors[i].tensor.bytes()).size();
      }

  std::string header = formatHeader(tensors, offsets, metadata);
  file.write(packNumbers(uint64_t{header.size()}));
  file.write(header);
  for (Bytes bytes : contents)
    file.write(bytes);
}

} // namespace kiln::runtime
