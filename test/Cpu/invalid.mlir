// RUN: kiln-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{unknown architecture 'z80'}}
module attributes {exec.target = #cpu.target<architecture = "z80", name = "mine", tuning = "generic", features = [], vector_bytes = 16, vector_registers = 16, cache_bytes = 65536>} {}

// -----

// expected-error @below {{Kiln uses no feature "3dnow" of x86_64}}
module attributes {exec.target = #cpu.target<architecture = "x86_64", name = "mine", tuning = "generic", features = ["3dnow"], vector_bytes = 16, vector_registers = 16, cache_bytes = 65536>} {}

// -----

// expected-error @below {{a CPU needs vectors of 16, 32 or 64 bytes}}
module attributes {exec.target = #cpu.target<architecture = "x86_64", name = "mine", tuning = "generic", features = [], vector_bytes = 8, vector_registers = 16, cache_bytes = 65536>} {}

// -----

// expected-error @below {{a CPU's peers must be CPUs of its architecture}}
module attributes {exec.target = #cpu.target<architecture = "x86_64", name = "mine", tuning = "generic", features = [], vector_bytes = 16, vector_registers = 16, cache_bytes = 65536, peers = ["haswell"]>} {}

// -----

// expected-error @below {{cannot emulate on the unknown CPU "z80"}}
module attributes {exec.target = #cpu.target<architecture = "x86_64", name = "mine", tuning = "generic", features = [], vector_bytes = 16, vector_registers = 16, cache_bytes = 65536, emulated_on = "z80">} {}

// -----

!v = tensor<4xf32>
module attributes {exec.target = #cpu.target<architecture = "x86_64", name = "mine", tuning = "generic", features = [], vector_bytes = 16, vector_registers = 16, cache_bytes = 65536>} {
  // expected-note @+3 {{it can have #cpu.vectors<lanes = 4>}}
  // expected-note @+2 {{it can have #cpu.vectors<lanes = 1>}}
  // expected-error @below {{kernel 'k' cannot have the schedule #cpu.vectors<lanes = 8>}}
  exec.kernel @k(%x: !v) -> !v attributes {schedule = #cpu.vectors<lanes = 8>} {
    %0 = kiln.softmax %x : (!v) -> !v
    exec.return %0 : !v
  }
}

// -----

func.func @f(%a: tensor<1x4x4x8xf32>) {
  // expected-error @below {{needs tiles of 2 or 4}}
  %0 = cpu.to_winograd %a tile 3 : (tensor<1x4x4x8xf32>) -> tensor<1x16x8xf32>
  return
}

// -----

!v = tensor<4xf32>
func.func @f(%a: !v) {
  // expected-error @below {{needs f32 or half images of rank 4}}
  %0 = cpu.to_winograd %a tile 2 : (!v) -> tensor<1x16x8xf32>
  return
}

// -----

func.func @f(%a: tensor<1x4x4x8xf32>) {
  // expected-error @below {{needs tiles that fit its images}}
  %0 = cpu.to_winograd %a tile 4 : (tensor<1x4x4x8xf32>) -> tensor<1x16x8xf32>
  return
}

// -----

!v = tensor<4xf32>
func.func @f(%t: tensor<1x16x8xf32>, %a: !v) {
  // expected-error @below {{needs an image and a filter that fit its result}}
  %0 = cpu.from_winograd %t of %a, %a tile 2
      : (tensor<1x16x8xf32>, !v, !v) -> tensor<1x2x2x8xf32>
  return
}

// -----

func.func @f(%q: tensor<2x1x6xf32>, %k: tensor<2x9x6xf32>) {
  // expected-error @below {{needs rows of a fixed multiple of 4}}
  %0 = cpu.attend_in_parts %q, %k, %k group 1 scale 0.5
      : (tensor<2x1x6xf32>, tensor<2x9x6xf32>, tensor<2x9x6xf32>) -> tensor<2x1x1x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x10xf64>) {
  // expected-error @below {{needs f32 parts}}
  %0 = cpu.join_parts %x safe <1> : (tensor<2x10xf64>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{needs no more results than a row has elements}}
  %0 = cpu.select %x : (tensor<4xf32>) -> tensor<5xi64>
  return
}
