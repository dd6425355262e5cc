// RUN: kiln-opt %s --plugin %build/lib/libKilnChipPlugin.so --split-input-file --verify-diagnostics \
// RUN:   --kiln-offload

// Calls that nest too deeply, or that multiply, are refused quickly.
// DEFINE: %{chain} = %python %S/Inputs/chain.py
// RUN: %{chain} 300 1 | not kiln-opt --kiln-inline 2>&1 | FileCheck %s --check-prefix=DEEP
// DEEP: error: calls nest more than 200 deep
// RUN: %{chain} 40 2 | not kiln-opt --kiln-inline 2>&1 | FileCheck %s --check-prefix=MANY
// MANY: error: inlining the calls would copy more than 1000000 ops

func.func @forward() {
  call @again() : () -> ()
  return
}
func.func private @again() {
  // expected-error @below {{no support for recursion: @again calls itself}}
  call @again() : () -> ()
  return
}

// -----

!v = tensor<?xf32, #kiln.shape<"n">>
func.func @forward(%x: !v, %n: tensor<i64>) -> !v {
  // expected-error @below {{@ones defines the size 'n', so its arguments and results cannot have it}}
  %0 = call @ones(%n) : (tensor<i64>) -> !v
  return %0 : !v
}
func.func private @ones(%n: tensor<i64>) -> !v {
  kiln.bind "n" = %n : tensor<i64>
  %0 = kiln.constant 1.0 : f32 -> !v
  return %0 : !v
}

// -----

func.func @forward() -> tensor<i64> {
  %0 = call @size() : () -> tensor<i64>
  return %0 : tensor<i64>
}
func.func private @size() -> tensor<i64> {
  // expected-error @below {{the size 'n' is used before it is defined}}
  %0 = kiln.size <"n"> : tensor<i64>
  return %0 : tensor<i64>
}

// -----

// expected-error @below {{--kiln-offload needs functions of one block}}
func.func @forward() {
  return
^other:
  return
}

// -----

func.func @forward(%x: tensor<4xf32>) {
  // expected-error @below {{is in a graph, so it needs Kiln's tensors, and no region}}
  %0 = "chip.fused"(%x) : (tensor<4xf32>) -> i32
  return
}

// -----

func.func @forward() {
  call @outer() : () -> ()
  return
}
func.func private @outer() attributes {kiln.accelerator = "chip_run"} {
  // expected-error @below {{cannot be in an accelerator's region, which has only its arguments}}
  call @inner() : () -> ()
  return
}
func.func private @inner() attributes {kiln.accelerator = "chip_run"} { return }

// -----

func.func @forward() {
  call @region() : () -> ()
  return
}
// expected-error @below {{'kiln.accelerator' must be an accelerator's symbol}}
func.func private @region() attributes {kiln.accelerator = 1} { return }

// -----

// No error: a region that gives nothing is dropped.
func.func @forward() {
  call @region() : () -> ()
  return
}
func.func private @region() attributes {kiln.accelerator = "chip_run"} { return }
