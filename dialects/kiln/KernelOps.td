// Ops that exist only between the graph and a back end.

def Kiln_PackedMatmulOp : Kiln_TensorOp<"packed_matmul", [Kiln_Anchor, Kiln_TakesEpilogue]> {
  let summary = "A matmul whose operands are laid out for a CPU's register tiles";
  let description = [{
    `lhs` is `[B, M, T, R]`: each row is `T` runs of `R` elements, which lets a convolution read
    its windows in place. `rhs` is `[B, P, T * R, W]`: panels of `W` columns, the last one padded.
    The result is `[B, M, N]`. A half `rhs` goes with an `f32` `lhs`.

    ```mlir
    %2 = kiln.packed_matmul %0, %1
        : (tensor<1x6x1x8xf32>, tensor<1x2x8x16xf32>) -> tensor<1x6x20xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$lhs, Kiln_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # types;
}

def Kiln_ToWinogradOp : Kiln_TensorOp<"to_winograd", [Kiln_Anchor]> {
  let summary = "Cuts `[N, H, W, C]` into tiles, and transforms each for a 3x3 convolution";
  let description = [{
    Tiles are `tile + 2` pixels wide and `tile` apart, and cover the input exactly. The result is
    `[tiles, (tile + 2)², C]`. With `filter`, each of the `N` images is one 3x3 filter.

    ```mlir
    %1 = kiln.to_winograd %0 tile 2 : (tensor<1x6x4x8xf32>) -> tensor<2x16x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, I64Attr:$tile, UnitAttr:$filter);
  let assemblyFormat = "(`filter` $filter^)? $input `tile` $tile" # types;
}

def Kiln_FromWinogradOp : Kiln_TensorOp<"from_winograd", [Kiln_Anchor, Kiln_TakesEpilogue]> {
  let summary = "Turns products of transformed tiles into a convolution's `[N, H, W, F]`";
  let description = [{
    The tiles at the bottom and the right may overhang the result.

    The transforms spread one infinity or NaN over a whole tile. `sources`, if given, are the
    convolution's unpadded `[N, H, W, C]` input and the packed panels of its transformed filter,
    from which a tile that is not finite is computed again, directly.

    ```mlir
    %1 = kiln.from_winograd %0 tile 2 : (tensor<2x16x8xf32>) -> tensor<1x3x2x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Variadic<Kiln_Tensor>:$sources, I64Attr:$tile);
  let assemblyFormat = "$input (`of` $sources^)? `tile` $tile" # types;
}

def Kiln_WeightOp : Kiln_Op<"weight", [Symbol, HasParent<"::mlir::ModuleOp">,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A tensor that the function `prepare` computes from parameters alone";
  let description = [{
    ```mlir
    kiln.weight @weight0 = @prepare0 [@fc.weight] : tensor<1x1x4x16xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$prepare,
                       FlatSymbolRefArrayAttr:$sources, TypeAttrOf<Kiln_Tensor>:$type);
  let assemblyFormat = "$sym_name `=` $prepare $sources attr-dict `:` $type";
  let hasVerifier = 0;
}

def Kiln_LaunchOp : Kiln_TensorOp<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel: a function whose ops are fused into one pass over memory";
  let description = [{
    The operands and the result are dense and row-major in memory.

    ```mlir
    %1 = kiln.launch @softmax0(%0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Kiln_Tensor>:$inputs);
  let assemblyFormat = "$kernel `(` $inputs `)`" # types;
  let hasVerifier = 0;
}
