// `swapcontext` makes a system call, and a tensor-core instruction takes 32 switches.

#include "lib/Runtime/Simulator/Fiber.h"

#include "lib/Runtime/Base/Error.h"

#include <new>

namespace kiln::simulator {

#if defined(__x86_64__)

namespace {

/// What `switchStacks` leaves on top of a suspended fiber's stack.
struct Frame {
  void *r15, *r14, *r13;
  void (*r12)(void *);
  void *rbx, *rbp;
  void (*returnAddress)();
};

[[gnu::naked, gnu::noinline]] void switchStacks(void **save, void *next) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

[[gnu::naked]] void enter() { asm(".cfi_undefined rip; mov %rbx, %rdi; call *%r12; ud2"); }

/// A compiler that sees the function may assume that it leaves other registers and memory alone.
void (*const volatile opaqueSwitch)(void **, void *) = switchStacks;

} // namespace

void Fiber::start(std::byte *top, void (*entry)(void *), void *argument) {
  stackPointer =
      new (top - sizeof(Frame)) Frame{.r12 = entry, .rbx = argument, .returnAddress = enter};
}

void Fiber::switchTo(Fiber &next) { opaqueSwitch(&stackPointer, next.stackPointer); }

#else

void Fiber::start(std::byte *, void (*)(void *), void *) {
  throw runtime::Error(runtime::Cause::Unsupported, "the GPU simulator needs an x86-64 CPU");
}

void Fiber::switchTo(Fiber &next) { next.stackPointer = stackPointer; }

#endif

} // namespace kiln::simulator
