// RUN: kiln-compile %s --target cuda-sim -o %t.kiln
// RUN: kiln-test-driver %t.kiln

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func @with_copy(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = kiln.map add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0, %x : tensor<4xf32>, tensor<4xf32>
}

func.func @large(%x: tensor<20000xf32>) -> tensor<20000xf32> {
  %0 = kiln.map add %x, %x : (tensor<20000xf32>, tensor<20000xf32>) -> tensor<20000xf32>
  return %0 : tensor<20000xf32>
}
