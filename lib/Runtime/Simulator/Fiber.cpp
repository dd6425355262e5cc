// `swapcontext` makes a system call, and a tensor-core instruction takes 32 switches.

#include "lib/Runtime/Simulator/Fiber.h"

#include <new>

namespace kiln::simulator {

namespace {

#if defined(__x86_64__)

/// What `switchStacks` leaves on top of a suspended fiber's stack.
struct Frame {
  void *r15, *r14, *r13;
  /// In `r12` and `rbx`.
  void (*entry)(void *);
  void *argument;
  void *rbp;
  void (*returnAddress)();
};

[[gnu::naked, gnu::noinline]] void switchStacks(void **save, void *next) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

[[gnu::naked]] void enter() { asm(".cfi_undefined rip; mov %rbx, %rdi; call *%r12; ud2"); }

#elif defined(__aarch64__)

struct Frame {
  /// In `x19` and `x20`.
  void (*entry)(void *);
  void *argument;
  void *x21ToX29[9];
  void (*returnAddress)();
  double d8ToD15[8];
};

// GCC has no naked functions for AArch64.
asm(R"(.pushsection .text
.p2align 2
kilnSwitchStacks:
  hint #34 // bti c
  stp x19, x20, [sp, #-160]!; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
  stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
  stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]
  stp d14, d15, [sp, #144]
  mov x2, sp; str x2, [x0]; mov sp, x1
  ldp d14, d15, [sp, #144]
  ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]
  ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x19, x20, [sp], #160
  ret
kilnEnterFiber:
  .cfi_startproc
  .cfi_undefined x30
  mov x0, x20; blr x19; brk #0
  .cfi_endproc
.globl kilnSwitchStacks, kilnEnterFiber
.hidden kilnSwitchStacks, kilnEnterFiber
.popsection)");

} // namespace

void switchStacks(void **save, void *next) asm("kilnSwitchStacks");
void enter() asm("kilnEnterFiber");

namespace {

#endif

/// A compiler that sees the function may assume that it leaves other registers and memory alone.
void (*const volatile opaqueSwitch)(void **, void *) = switchStacks;

} // namespace

void Fiber::start(std::byte *top, void (*entry)(void *), void *argument) {
  stackPointer =
      new (top - sizeof(Frame)) Frame{.entry = entry, .argument = argument, .returnAddress = enter};
}

void Fiber::switchTo(Fiber &next) { opaqueSwitch(&stackPointer, next.stackPointer); }

} // namespace kiln::simulator
