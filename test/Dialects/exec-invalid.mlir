// RUN: kiln-opt %s --split-input-file --verify-diagnostics

!v = tensor<4xf32>
// expected-error @below {{needs tensors as its arguments}}
exec.kernel @k(%x: !v, %y: i32) -> !v {
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs at most one anchor}}
exec.kernel @k(%x: !v) -> !v {
  %0 = kiln.softmax %x : (!v) -> !v
  %1 = kiln.softmax %0 : (!v) -> !v
  exec.return %1 : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs only an anchor and inlinable ops, not kiln.check}}
exec.kernel @k(%x: !v) -> !v {
  kiln.check <0> else "no" <>
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs only names in its 'sizes'}}
exec.kernel @k(%x: !v) -> !v attributes {sizes = #kiln.shape<3>} {
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs 'n' among its 'sizes'}}
exec.kernel @k(%x: !v) -> !v {
  %0 = kiln.slice %x dim 0 start <"n"> step <1> : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs results of one shape}}
exec.kernel @k(%x: !v) -> (!v, tensor<2x2xf32>) {
  %0 = kiln.reshape %x : (!v) -> tensor<2x2xf32>
  exec.return %x, %0 : !v, tensor<2x2xf32>
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs to return kiln.scatter alone, as it is}}
exec.kernel @k(%x: !v, %i: tensor<4xi64>) -> !v {
  %0 = kiln.scatter %x into %x[%i] dims [-1] : (!v, !v, tensor<4xi64>) -> !v
  %1 = kiln.map neg %0 : (!v) -> !v
  exec.return %1 : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs only elementwise ops after its anchor}}
exec.kernel @k(%x: !v) -> !v {
  %0 = kiln.softmax %x : (!v) -> !v
  %1 = kiln.slice %0 dim 0 start <3> step <-1> : (!v) -> !v
  exec.return %1 : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs results of its anchor's shape}}
exec.kernel @k(%x: !v) -> !v {
  %0 = kiln.reduce sum %x dims [0] : (!v) -> tensor<1xf32>
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs a tied result to be its only one, and an insertion}}
exec.kernel @k(%x: !v) -> !v attributes {ties = array<i64: 0>} {
  %0 = kiln.map neg %x : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
// expected-note @+2 {{the module has no exec.target}}
// expected-error @below {{kernel 'k' cannot have the schedule}}
exec.kernel @k(%x: !v) -> !v attributes {schedule = #cpu.vectors<lanes = 1>} {
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) {
  // expected-error @below {{needs a value of each result's type}}
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{belongs in a kernel, not in a program}}
  %0 = kiln.map neg %x : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs a kernel}}
  %0 = exec.dispatch @k(%x) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs a kernel of its types}}
  %0 = exec.dispatch @k(%x, %x) : (!v, !v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs its kernel's sizes}}
  %0 = exec.dispatch @k(%x) sizes <1> : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs a message for each of its kernel's 0 faults}}
  %0 = exec.dispatch @k(%x) faults ["oops"] : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v attributes {exec.prepares} {
  // expected-error @below {{needs a kernel that prepares weights if its program does}}
  %0 = exec.dispatch @k(%x) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
func.func @f(%x: !v) {
  // expected-error @below {{needs to be in a program}}
  %0 = exec.dispatch @k(%x) : (!v) -> !v
  return
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs to tie only results and operands that it has}}
  %0 = exec.dispatch @k(%x) tied(0 -> 1) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  // expected-error @below {{needs to overwrite only the last use of memory that a loop, a state or a written input owns}}
  %0 = exec.dispatch @k(%x) tied(0 -> 0) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  %0 = kiln.while <1> defines [] = <> (%x) : (!v) -> !v {
  ^bb0(%y: !v):
    // expected-error @below {{needs its kernel's ties}}
    %1 = exec.dispatch @k(%y) tied(0 -> 0) : (!v) -> !v
    kiln.yield <> %1 : !v
  }
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v, %count: tensor<i64>) -> !v {
  kiln.if <1> defines [] {
    kiln.bind "n" = %count : tensor<i64>
    kiln.yield <>
  } else {
    kiln.yield <>
  }
  // expected-error @below {{the size 'n' is used before it is defined}}
  %0 = exec.dispatch @k(%x) sizes <"n"> : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v, %count: tensor<i64>) -> !v {
  kiln.bind "n" = %count : tensor<i64>
  // expected-error @below {{needs sizes that the program's arguments give}}
  %b = exec.arena_buffer <"n">
  %0 = exec.dispatch @k(%x) into(%b) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  %b = exec.growing_buffer
  // expected-error @below {{needs a buffer for each result that is not tied}}
  %0 = exec.dispatch @k(%x) into(%b, %b) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  %b = exec.arena_buffer <15>
  // expected-error @below {{needs a buffer of 16 bytes}}
  %0 = exec.dispatch @k(%x) into(%b) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  %b = exec.output_buffer 0
  // expected-error @below {{needs to fill an output's buffer with that output}}
  %0 = exec.dispatch @k(%x) into(%b) : (!v) -> !v
  exec.return %x : !v
}

// -----

!v = tensor<4xf32>
exec.kernel @k(%x: !v) -> !v {
  exec.return %x : !v
}
exec.program @p(%x: !v) -> !v {
  %b = exec.arena_buffer <16>
  // expected-note @below {{they were written here}}
  %0 = exec.dispatch @k(%x) into(%b) : (!v) -> !v
  // expected-error @below {{overwrites a buffer whose contents are still needed}}
  %1 = exec.dispatch @k(%x) into(%b) : (!v) -> !v
  exec.return %0 : !v
}

// -----

!v = tensor<4xf32>
// expected-error @below {{needs parameters as its sources}}
exec.weight @w = @prepare [@missing] : !v

// -----

!v = tensor<4xf32>
// expected-error @below {{needs a function of its types that prepares weights}}
exec.weight @w = @missing [] : !v

// -----

// expected-error @below {{cannot have this "exec.target"}}
module attributes {exec.target = "cpu"} {}

// -----

!v = tensor<4xf32>
func.func @f(%a: !v, %b: !v) {
  // expected-error @below {{needs operands of rank 4 and 3}}
  %0 = exec.row_matmul %a, %b : (!v, !v) -> !v
  return
}

// -----

!v = tensor<4xf32>
func.func @f(%a: tensor<1x2x1x4xf32>, %b: tensor<1x3x5xf32>) {
  // expected-error @below {{needs rows of one length}}
  %0 = exec.row_matmul %a, %b : (tensor<1x2x1x4xf32>, tensor<1x3x5xf32>) -> !v
  return
}

// -----

!v = tensor<4xf32>
func.func @f(%a: tensor<1x2x1x4xf32>, %b: tensor<1x3x4xf64>) {
  // expected-error @below {{needs an lhs of the rhs's dtype}}
  %0 = exec.row_matmul %a, %b : (tensor<1x2x1x4xf32>, tensor<1x3x4xf64>) -> !v
  return
}

// -----

func.func @f(%a: tensor<1x3x4xf32>) {
  // expected-error @below {{needs a tensor of rank 3, and the panels that its packing gives}}
  %0 = exec.pack %a <columns = 2, depth = 1> : (tensor<1x3x4xf32>) -> tensor<1x1x4x2xf32>
  return
}

// -----

// expected-error @below {{a packing needs positive columns and depth}}
module attributes {kiln.x = #exec.packing<columns = 0, depth = 1>} {}

// -----

!x = tensor<1x1x1x4xf32>
!w = tensor<1x4x4xf32>
// expected-error @below {{needs at most one anchor}}
exec.kernel @no_target_stages_this(%x: !x, %w: !w) -> tensor<1x1x4xf32> {
  %0 = kiln.normalize %x epsilon 1.0e-5 : (!x) -> !x
  %1 = exec.row_matmul %0, %w : (!x, !w) -> tensor<1x1x4xf32>
  exec.return %1 : tensor<1x1x4xf32>
}

// -----

exec.program @p(%x: tensor<4xf32>) -> tensor<5xf32> {
  // expected-error @below {{needs to overwrite only the last use of memory}}
  %0 = exec.extend %x : (tensor<4xf32>) -> tensor<5xf32>
  exec.return %0 : tensor<5xf32>
}

// -----

exec.program @p(%x: tensor<4xf32>) -> tensor<5xi32> {
  // expected-error @below {{needs to keep the dtype}}
  %0 = exec.extend %x : (tensor<4xf32>) -> tensor<5xi32>
  exec.return %0 : tensor<5xi32>
}

// -----

exec.program @p(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs i64 offsets}}
  exec.preserve %x[%x] run <1> : tensor<4xf32>, tensor<4xf32>
  exec.return %x : tensor<4xf32>
}

// -----

!v = tensor<4xf32>
func.func @forward(%x: !v) -> !v {
  // expected-error @below {{needs to be in a program}}
  %0 = exec.call "f"(%x) : (!v) -> !v
  return %0 : !v
}

// -----

!v = tensor<4xf32>
exec.program @forward(%x: !v) -> !v {
  %slot = exec.arena_buffer <16>
  // expected-note @below {{they were written here}}
  %0 = exec.call "f"(%x) into(%slot) : (!v) -> !v
  // expected-error @below {{overwrites a buffer whose contents are still needed}}
  %1 = exec.call "f"(%0) into(%slot) : (!v) -> !v
  exec.return %1 : !v
}
