// How the simulated driver refuses a call, and checks the handles that it is given.
#pragma once

#include "lib/Runtime/Cuda/DriverTypes.h"

#include <map>
#include <memory>
#include <string>

namespace kiln::simulator {

struct Refusal {
  runtime::cuda::Result result;
  std::string reason;
};

inline void require(bool condition, runtime::cuda::Result result, const char *reason) {
  if (!condition)
    throw Refusal{result, reason};
}

/// The objects of one kind that handles may name.
template <typename Object>
class Handles {
public:
  using Handle = runtime::cuda::Handle;

  template <typename... Arguments>
  Handle add(Arguments &&...arguments) {
    auto object = std::make_shared<Object>(std::forward<Arguments>(arguments)...);
    return objects.emplace(object.get(), object).first->first;
  }

  const std::shared_ptr<Object> &operator[](Handle handle) const {
    require(objects.contains(handle), runtime::cuda::kInvalidHandle,
            "the handle is stale, of another kind, or another GPU's");
    return objects.at(handle);
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
  }

  std::map<Handle, std::shared_ptr<Object>> objects;
};

} // namespace kiln::simulator
