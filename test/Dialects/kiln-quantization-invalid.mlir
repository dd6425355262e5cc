// RUN: kiln-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<4xf32>, %b: tensor<1xf32>, %c: tensor<4xi8>) {
  // expected-error @below {{needs operands of one shape}}
  %0 = kiln.quantize %a, %b, %c : (tensor<4xf32>, tensor<1xf32>, tensor<4xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%a: tensor<4xi8>, %b: tensor<4xi8>, %c: tensor<4xi8>) {
  // expected-error @below {{needs an f32 scale}}
  %0 = kiln.dequantize %a, %b, %c : (tensor<4xi8>, tensor<4xi8>, tensor<4xi8>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xi32>) {
  // expected-error @below {{needs an f32 input, and a zero point of 8 bits}}
  %0 = kiln.quantize %a, %b, %c : (tensor<4xf32>, tensor<4xf32>, tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @f(%a: tensor<4xi8>, %b: tensor<4xf32>, %c: tensor<4xi32>) {
  // expected-error @below {{needs an input and a zero point that are both i8, u8 or i32}}
  %0 = kiln.dequantize %a, %b, %c : (tensor<4xi8>, tensor<4xf32>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xi8>) {
  // expected-error @below {{needs f32 rows that are not empty}}
  %0, %1 = kiln.quantize_rows %a block 1 : (tensor<4xi8>) -> (tensor<4xui8>, tensor<1xf32>)
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @below {{needs a block that is a power of two up to 64}}
  %0, %1 = kiln.quantize_rows %a block 3 : (tensor<4xf32>) -> (tensor<4xui8>, tensor<1xf32>)
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @below {{needs u8 or i16 values in whole blocks}}
  %0, %1 = kiln.quantize_rows %a block 8 : (tensor<4xf32>) -> (tensor<4xui8>, tensor<1xf32>)
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @below {{needs an f32 scale for each row}}
  %0, %1 = kiln.quantize_rows %a block 4 : (tensor<4xf32>) -> (tensor<4xui8>, tensor<4xf32>)
  return
}

// -----

func.func @f(%a: tensor<40xi8>) {
  // expected-error @below {{needs i8 rows of whole blocks of 36}}
  %0 = kiln.expand_nibbles %a : (tensor<40xi8>) -> tensor<64xi8>
  return
}

// -----

func.func @f(%a: tensor<1x1xi8>, %b: tensor<1x1xui8>) {
  // expected-error @below {{needs one dtype other than bool}}
  %0 = kiln.matmul %a, %b : (tensor<1x1xi8>, tensor<1x1xui8>) -> tensor<1x1xi8>
  return
}
