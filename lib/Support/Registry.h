#pragma once

#include <vector>

namespace kiln {

/// The objects of one kind that have registered themselves, each with a static `Registry::Add`.
template <typename Base>
class Registry {
public:
  template <typename Derived>
  struct Add {
    template <typename... Arguments>
    explicit Add(Arguments... arguments) : object(arguments...) {
      entries().push_back(&object);
    }
    const Derived object;
  };

  static const std::vector<const Base *> &all() { return entries(); }

private:
  static std::vector<const Base *> &entries() {
    static std::vector<const Base *> registered;
    return registered;
  }
};

} // namespace kiln
