// A thread that keeps time for the calls under way, and gives back memory that has gone unused. It
// exists from the first call until nothing is left to give back.
#pragma once

namespace kiln::runtime {

class Context;

namespace housekeeper {

void add(Context &context);
/// With the last context, the shared memory and the thread go too.
void remove(Context &context) noexcept;

/// Each call does this once its `Watch` has begun.
void wake() noexcept;

/// Gives back the memory and ends the threads that no call is using.
void trim() noexcept;

} // namespace housekeeper
} // namespace kiln::runtime
