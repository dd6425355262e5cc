#include "lib/Import/Export/Json.h"

#include "lib/Import/Error.h"
#include "lib/Import/Export/Limits.h"

#include <cmath>

using llvm::StringRef;
using llvm::Twine;
namespace json = llvm::json;

namespace kiln::pt2 {
namespace {

constexpr std::pair<StringRef, double> kNonFinite[] = {
    {"Infinity", INFINITY}, {"-Infinity", -INFINITY}, {"NaN", NAN}};

size_t lengthOfString(StringRef text) {
  size_t at = 1;
  while (at < text.size() && text[at] != '"')
    at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

/// Enforces the limits, as LLVM's parser has none, and puts quotes around the `Infinity` and `NaN`
/// of older releases, which JSON does not allow.
std::string prepare(StringRef text, StringRef what) {
  auto limit = [&](size_t count, size_t most, StringRef unit) {
    if (count > most)
      throw ImportError(what + " is above the limit of " + Twine(most) + " " + unit);
  };
  limit(text.size(), kMostJsonBytes, "bytes");
  std::string prepared;
  prepared.reserve(text.size());
  size_t depth = 0, containers = 0;
  while (!text.empty()) {
    char next = text.front();
    if (next == '{' || next == '[') {
      limit(++depth, kDeepestJson, "levels of nesting");
      limit(++containers, kMostJsonContainers, "objects and arrays");
    }
    depth -= depth > 0 && (next == '}' || next == ']');
    const auto *word =
        llvm::find_if(kNonFinite, [&](const auto &entry) { return text.starts_with(entry.first); });
    bool isBare = word != std::end(kNonFinite);
    size_t length = isBare ? word->first.size() : next == '"' ? lengthOfString(text) : 1;
    prepared.append(isBare, '"').append(text.take_front(length)).append(isBare, '"');
    text = text.substr(length);
  }
  return prepared;
}

} // namespace

json::Value parseJson(StringRef text, StringRef what) {
  llvm::Expected<json::Value> parsed = json::parse(prepare(text, what));
  if (!parsed)
    throwDamaged(what + " is not JSON: " + llvm::toString(parsed.takeError()));
  return std::move(*parsed);
}

void Json::refuse(const Twine &expected) const {
  throwDamaged("'" + name + "' should be " + expected);
}

template <typename Found>
auto Json::expect(Found found, StringRef what) const -> std::decay_t<decltype(*found)> {
  if (!found)
    refuse(what);
  return *found;
}

const json::Object &Json::object() const {
  if (!value->getAsObject())
    refuse("an object");
  return *value->getAsObject();
}

std::optional<Json> Json::find(StringRef key) const {
  auto field = object().find(key);
  if (field == object().end() || field->second.getAsNull())
    return std::nullopt;
  return Json(field->second, field->first);
}

Json Json::operator[](StringRef key) const {
  std::optional<Json> field = find(key);
  if (!field)
    throwDamaged("'" + name + "' has no '" + key + "'");
  return *field;
}

std::vector<Json::Field> Json::fields() const {
  std::vector<Field> found;
  for (const auto &[key, field] : object())
    if (!field.getAsNull())
      found.emplace_back(key, Json(field, key));
  llvm::sort(found, llvm::less_first());
  return found;
}

Json::Field Json::choice() const {
  std::vector<Field> found = fields();
  if (found.size() != 1)
    refuse("an object with one field");
  return found.front();
}

std::vector<Json> Json::items(std::optional<size_t> count) const {
  const json::Array *array = value->getAsArray();
  if (!array || array->size() != count.value_or(array->size()))
    refuse(count ? "an array of " + std::to_string(*count) : "an array");
  std::vector<Json> found;
  for (const json::Value &item : *array)
    found.emplace_back(item, name);
  return found;
}

bool Json::boolean() const { return expect(value->getAsBoolean(), "true or false"); }

int64_t Json::integer() const {
  // LLVM would convert a double of 2^63, which no integer of 64 bits holds.
  if (std::optional<double> number = value->getAsNumber();
      number >= 0x1p63 && !value->getAsUINT64())
    refuse("an integer of 64 bits");
  return expect(value->getAsInteger(), "an integer of 64 bits");
}

double Json::real() const {
  for (auto [word, number] : kNonFinite)
    if (value->getAsString() == word)
      return number;
  return expect(value->getAsNumber(), "a number");
}

StringRef Json::string() const { return expect(value->getAsString(), "a string"); }

} // namespace kiln::pt2
