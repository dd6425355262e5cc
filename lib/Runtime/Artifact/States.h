// Tells the model's own states from the one that holds the random key.
#pragma once

#include "lib/Runtime/Base/RandomKeys.h"
#include "lib/Runtime/Manifest_generated.h"

#include <algorithm>

namespace kiln::runtime {

inline bool isRandomKey(const manifest::StateT &state) { return state.name == kRandomKeyState; }

inline bool drawsRandomNumbers(const manifest::ManifestT &manifest) {
  return std::ranges::any_of(manifest.states, [](auto &state) { return isRandomKey(*state); });
}

inline bool hasOwnState(const manifest::ManifestT &manifest) {
  return manifest.states.size() > size_t{drawsRandomNumbers(manifest)};
}

} // namespace kiln::runtime
