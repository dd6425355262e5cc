// Real numbers as integers and scales. Ops.td includes this file.

def Kiln_QuantizeOp : Kiln_InferredOp<"quantize", [Kiln_Elementwise, Kiln_Inlinable]> {
  let summary = "`round(input * (1 / scale)) + zero`, clamped to the dtype of `zero`";
  let description = [{
    `input` and `scale` are `f32`, and `zero` is `i8` or `u8`. They have one shape, so a broadcast
    says whether a scale serves a tensor, a channel, a row or a block. NaN gives the least integer.

    ```mlir
    %3 = kiln.quantize %0, %1, %2 : (tensor<4xf32>, tensor<4xf32>, tensor<4xui8>) -> tensor<4xui8>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Tensor:$scale, Kiln_Tensor:$zero);
  let assemblyFormat = "$input `,` $scale `,` $zero" # types;
}

def Kiln_DequantizeOp : Kiln_InferredOp<"dequantize", [Kiln_Elementwise, Kiln_Inlinable]> {
  let summary = "`(input - zero) * scale`, in `f32`";
  let description = [{
    `input` and `zero` are both `i8`, `u8` or `i32`, and are subtracted in `i32`. The
    `integer-contraction` rewrite moves this op from the operands of a matmul to its result.

    ```mlir
    %3 = kiln.dequantize %0, %1, %2 : (tensor<4xi8>, tensor<4xf32>, tensor<4xi8>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Tensor:$scale, Kiln_Tensor:$zero);
  let assemblyFormat = "$input `,` $scale `,` $zero" # types;
}

def Kiln_QuantizeRowsOp
    : Kiln_Op<"quantize_rows", [Pure, Kiln_Anchor, Kiln_Reformats, Kiln_Answers<[]>]> {
  let summary = "Rotates the last dimension, and quantizes it with a scale of its own";
  let description = [{
    A row is filled up with zeros to whole blocks, and each block is multiplied by the orthogonal
    Hadamard matrix. That spreads an outlier over its block, and keeps the products of rows. `block`
    is a power of two up to 64, and 1 rotates nothing.

    `values` are `u8` or `i16`, from 1 to 255, with a zero point of 128. A row that has a NaN or an
    infinity gets a scale of NaN.

    ```mlir
    %1, %2 = kiln.quantize_rows %0 block 16
        : (tensor<2x30xf32>) -> (tensor<2x32xui8>, tensor<2x1xf32>)
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, I64Attr:$block);
  let results = (outs Kiln_Tensor:$values, Kiln_Tensor:$scales);
  string types = Kiln_Types;
  let assemblyFormat = "$input `block` $block" # types;
  let extraClassDeclaration = [{
    static constexpr int64_t kLargestBlock = 64, kZeroPoint = 128, kMostSteps = 127;
  }];
}

def Kiln_ExpandNibblesOp : Kiln_InferredOp<"expand_nibbles", [Kiln_Inlinable], ["rereads"]> {
  let summary = "Makes 64 `i8` values of every 36 along the last dimension";
  let description = [{
    A block holds two groups of 32. It starts with a step and an offset for each, and then has 32
    bytes: the first group's nibbles in their low halves, and the second's in their high ones. A
    value is `nibble * step + offset`. A step is from 0 to 17.

    ```mlir
    %1 = kiln.expand_nibbles %0 : (tensor<2x72xi8>) -> tensor<2x128xi8>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let assemblyFormat = "$input" # types;
  let extraClassDeclaration = [{
    static ::mlir::Type resultType(Adaptor op);
    static constexpr int64_t kGroup = 32, kBlock = 2 * kGroup, kHeader = 4;
    static constexpr int64_t kStoredBlock = kHeader + kGroup, kLargestStep = 17;
    /// How many bytes hold `values` values, which are whole blocks.
    static Size storedLength(const Size &values) { return floorDiv(values, kBlock) * kStoredBlock; }
  }];
}
