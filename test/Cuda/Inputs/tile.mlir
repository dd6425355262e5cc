// A model with the signature of upstream-tile.mlir's kernel.
func.func @forward(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>) -> tensor<16x16xf32> {
  %0 = kiln.permute %b [1, 0] : (tensor<16x16xf16>) -> tensor<16x16xf16>
  %1 = kiln.matmul %a, %0 : (tensor<16x16xf16>, tensor<16x16xf16>) -> tensor<16x16xf32>
  return %1 : tensor<16x16xf32>
}
