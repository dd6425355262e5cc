// Threads of control that take turns on one thread of the system.
#pragma once

#include <cstddef>

namespace kiln::simulator {

/// A fiber that is never resumed is not unwound, so it must own nothing while it is suspended.
class Fiber {
public:
  /// `entry` runs when the fiber is next resumed, on the stack that ends at `top`, and never
  /// returns. `top` is aligned to 16 bytes.
  void start(std::byte *top, void (*entry)(void *), void *argument);
  /// Suspends the caller as this fiber, and resumes `next`.
  void switchTo(Fiber &next);

private:
  void *stackPointer = nullptr;
};

} // namespace kiln::simulator
