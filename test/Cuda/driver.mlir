// RUN: kiln-compile %s --target cuda-sim -o %t.kiln
// RUN: kiln-test-driver %t.kiln

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
