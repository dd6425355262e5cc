#include "lib/Runtime/Weights/Names.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Weights/Floats.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace kiln::runtime {
namespace {

using std::string_view;

string_view withoutPrefix(string_view name, const std::string &prefix) {
  if (prefix.empty() || !name.starts_with(prefix))
    return name;
  string_view rest = name.substr(prefix.size());
  if (rest.starts_with('.'))
    return rest.substr(1);
  // `model` is no prefix of `modeller.weight`.
  return std::isalnum(static_cast<unsigned char>(prefix.back())) ? name : rest;
}

string_view lastPart(string_view name) { return name.substr(name.rfind('.') + 1); }

/// Where an artifact does not say, only what cannot be trained is known for a buffer.
bool isBuffer(const manifest::ParameterT &parameter) {
  return parameter.buffer.value_or(!isFloat(parameter.dtype));
}

/// The length of the whole parts that end both names.
size_t sharedEnding(string_view left, string_view right) {
  auto startsPart = [](string_view name, size_t length) {
    return length == name.size() || name[name.size() - length - 1] == '.';
  };
  size_t length =
      std::mismatch(left.rbegin(), left.rend(), right.rbegin(), right.rend()).first - left.rbegin();
  while (length > 0 && !(startsPart(left, length) && startsPart(right, length)))
    --length;
  return length;
}

/// A few ways to turn `name` into one of the `known` names that end most like it.
std::vector<Renaming> proposeRenamings(const std::string &name,
                                       std::span<const std::string> known) {
  constexpr size_t kMaxProposals = 4;
  std::vector<Renaming> proposals;
  size_t longest = 1;
  for (const std::string &candidate : known) {
    size_t length = sharedEnding(name, candidate);
    // That both end in `weight` says nothing.
    bool isTelling =
        length > lastPart(name).size() || length == std::min(name.size(), candidate.size());
    if (length < longest || !isTelling)
      continue;
    if (std::exchange(longest, length) < length)
      proposals.clear();
    if (proposals.size() < kMaxProposals)
      proposals.push_back(
          {name.substr(0, name.size() - length), candidate.substr(0, candidate.size() - length)});
  }
  return proposals;
}

std::string advise(const Renaming &better, const Renaming &tried, const OptionNames &options) {
  if (better == Renaming())
    return "; the names need no prefix";
  std::string advice;
  auto mention = [&](const std::string &prefix, const std::string &old, string_view option) {
    if (!prefix.empty() || !old.empty())
      advice += concat(advice.empty() ? "; try " : ", and ",
                       prefix.empty() ? "nothing" : "the prefix " + quote(prefix), " as ", option);
  };
  mention(better.strip, tried.strip, options.strip);
  mention(better.add, tried.add, options.add);
  return advice;
}

} // namespace

ParameterIndex::ParameterIndex(const manifest::ManifestT &manifest) {
  for (size_t i = 0; i < manifest.parameters.size(); ++i)
    for (const std::string &name : manifest.parameters[i]->names) {
      indices.emplace(name, i);
      names.push_back(name);
    }
}

std::optional<size_t> ParameterIndex::find(string_view name, const Renaming &renaming) const {
  name = withoutPrefix(name, renaming.strip);
  auto found = indices.find(concat(renaming.add, name));
  if (found == indices.end() && !renaming.add.empty())
    found = indices.find(concat(renaming.add, ".", name));
  return found == indices.end() ? std::nullopt : std::optional(found->second);
}

std::vector<bool> findReadParameters(const manifest::ManifestT &manifest) {
  std::vector<bool> isRead(manifest.parameters.size());
  for (const auto &weight : manifest.weights)
    for (uint32_t source : weight->sources)
      isRead[source] = true;
  return isRead;
}

NameCheck::NameCheck(const manifest::ManifestT &manifest, std::vector<std::string> names,
                     Renaming how)
    : index(manifest), given(std::move(names)), renaming(std::move(how)) {
  std::vector<bool> isGiven(manifest.parameters.size()), isRead = findReadParameters(manifest);
  // The statistics of PyTorch's norms are persistent, as is a buffer that another layer has saved.
  std::set<string_view> persistent = {"running_mean", "running_var"};
  for (const std::string &name : given) {
    std::optional<size_t> found = index.find(name, renaming);
    if (!found) {
      unknown.push_back(name);
      continue;
    }
    isGiven[*found] = true;
    if (isBuffer(*manifest.parameters[*found]))
      persistent.insert(lastPart(name));
  }
  for (size_t i = 0; i < isGiven.size(); ++i) {
    const manifest::ParameterT &parameter = *manifest.parameters[i];
    if (isGiven[i] || parameter.names.empty() || (isBuffer(parameter) && !isRead[i]))
      continue;
    const std::string &name = parameter.names.front();
    bool isExpected = !isBuffer(parameter) || persistent.contains(lastPart(name));
    (isExpected ? missing : absentBuffers).push_back(name);
  }
}

std::string NameCheck::stripped(const std::string &name) const {
  return std::string(withoutPrefix(name, renaming.strip));
}

size_t NameCheck::countMatches(const Renaming &other) const {
  return std::ranges::count_if(given, [&](auto &name) { return bool(index.find(name, other)); });
}

Renaming NameCheck::findBestRenaming() const {
  // Any one name may belong to an extra head, and trying them all would take quadratic time.
  constexpr size_t kSamples = 8;
  std::set<Renaming> proposals;
  for (size_t i = 0; i < unknown.size(); i += unknown.size() / kSamples + 1)
    for (Renaming &proposal : proposeRenamings(unknown[i], index.names))
      proposals.insert(std::move(proposal));
  Renaming best = renaming;
  size_t most = given.size() - unknown.size();
  for (const Renaming &proposal : proposals)
    if (size_t count = countMatches(proposal); count > most) {
      most = count;
      best = proposal;
    }
  return best;
}

std::string NameCheck::describeUnknown(const OptionNames &options) const {
  std::string text = concat("the model has no parameter named ", quoteAll(unknown),
                            renaming.add.empty() ? "" : " under the prefix " + quote(renaming.add));
  if (Renaming better = findBestRenaming(); better != renaming)
    return text + advise(better, renaming, options);
  // With nothing missing, the checkpoint has more than the model, and no name is misspelt.
  text += suggest(renaming.add + stripped(unknown.front()), missing);
  if (unknown.size() < given.size())
    text += concat(text.ends_with('?') ? " Otherwise, " : "; ", options.ignoreUnknown,
                   " skips such names");
  return text;
}

std::string NameCheck::describeMissing() const {
  return "no value is given for " + quoteAll(missing);
}

} // namespace kiln::runtime
