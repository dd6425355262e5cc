// Matches the names in a checkpoint to a model's parameters.
#pragma once

#include "lib/Runtime/Manifest_generated.h"

#include <map>
#include <optional>
#include <span>

namespace kiln::runtime {

/// Turns a checkpoint's names into the model's. The dot that ends a prefix may be left out.
struct Renaming {
  /// Taken off those names that have it.
  std::string strip;
  /// Then put in front of every name.
  std::string add;

  auto operator<=>(const Renaming &) const = default;
};

/// What a front end calls its options, for advice in messages.
struct OptionNames {
  std::string_view strip, add, ignoreUnknown;
};

/// Finds a parameter by any of its names.
class ParameterIndex {
public:
  /// `manifest` must outlive this.
  explicit ParameterIndex(const manifest::ManifestT &manifest);

  std::optional<size_t> find(std::string_view name, const Renaming &renaming) const;

  /// In the manifest's order.
  std::vector<std::string> names;

private:
  std::map<std::string_view, size_t> indices;
};

/// Whether any method's result can depend on each of the manifest's parameters.
std::vector<bool> findReadParameters(const manifest::ManifestT &manifest);

/// How a checkpoint's names differ from the model's.
class NameCheck {
public:
  NameCheck(const manifest::ManifestT &manifest, std::vector<std::string> names, Renaming renaming);

  /// The checkpoint's names that the model does not have.
  std::vector<std::string> unknown;
  /// What a whole checkpoint has, and this one lacks. A tied weight needs only one of its names.
  std::vector<std::string> missing;
  /// The other buffers that the model reads and the checkpoint lacks. TorchScript does not record
  /// which buffers are persistent, so a whole checkpoint may lack these too.
  std::vector<std::string> absentBuffers;

  /// `name` without the prefix that is to be stripped.
  std::string stripped(const std::string &name) const;
  /// Lists the unknown names, of which there must be some, with what the user may have meant.
  std::string describeUnknown(const OptionNames &options) const;
  std::string describeMissing() const;

private:
  size_t countMatches(const Renaming &other) const;
  Renaming findBestRenaming() const;

  ParameterIndex index;
  std::vector<std::string> given;
  Renaming renaming;
};

} // namespace kiln::runtime
