// kiln-run's command line.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace kiln::run {

struct Options {
  std::string model;
  std::optional<std::string> inputs, outputs, weightsPrefix, stripPrefix, save, method;
  std::vector<std::string> weights, kernels;
  std::optional<uint64_t> seed;
  /// For both, 0 is none.
  double timeout = 0;
  size_t memoryLimit = 0;
  int threads = 0;
  int bench = 0;
  /// Negative unless it is given.
  int device = -1;
  bool strict = false, ignoreUnknown = false;
  bool withoutWeights = false, describe = false, profile = false, help = false, version = false;
};

struct UsageError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// `arguments` leaves out the program's name. Throws `UsageError`.
Options parseOptions(std::span<const char *const> arguments);

std::string helpText();

} // namespace kiln::run
