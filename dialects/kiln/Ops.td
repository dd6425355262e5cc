#ifndef KILN_OPS_TD
#define KILN_OPS_TD

include "dialects/kiln/Base.td"
include "dialects/kiln/Interfaces.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Kiln_Op<string mnemonic, list<Trait> traits = []> : Op<Kiln_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// `answers` names the methods of `TensorOpInterface` whose defaults do not serve.
class Kiln_TensorOp<string mnemonic, list<Trait> traits = [], list<string> answers = []>
    : Kiln_Op<mnemonic, traits # [Pure, Kiln_Answers<answers>]> {
  let results = (outs Kiln_Tensor:$result);
  string types = Kiln_Types;
}

// An op whose operands and attributes settle its result's type, as ResultTypes.cpp says.
class Kiln_InferredOp<string mnemonic, list<Trait> traits = [], list<string> answers = []>
    : Kiln_TensorOp<mnemonic, traits # [DeclareOpInterfaceMethods<InferTypeOpInterface>], answers> {
  let extraClassDeclaration = "static ::mlir::Type resultType(Adaptor op);";
  string inference = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        MLIRContext *context, std::optional<Location>, ValueRange operands,
        DictionaryAttr attributes, OpaqueProperties properties, RegionRange,
        SmallVectorImpl<Type> &types) {
      return inferResultType<$cppClass>(context, operands, attributes, properties, types);
    }
  }];
  let extraClassDefinition = inference;
}

defvar Kiln_ViewTraits = [Kiln_View, Kiln_Inlinable, Kiln_FollowsOperands];

class Kiln_ViewOp<string mnemonic, list<string> answers = []>
    : Kiln_TensorOp<mnemonic, Kiln_ViewTraits, answers> {
  let extraClassDefinition = Kiln_ElementOfView;
}

//===-- Sources ---------------------------------------------------------------------------------

def Kiln_ParamOp : Kiln_Op<"param", [Symbol, HasParent<"::mlir::ModuleOp">,
                                     DeclareOpInterfaceMethods<Kiln_StoredTensorInterface>]> {
  let summary = "A tensor stored in the model";
  let description = [{
    `names` are its `state_dict` names: several for a tied weight, none for a constant. A named
    parameter can be given new values after compiling, so no pass folds its value into code.

    ```mlir
    kiln.param @fc.weight names ["fc.weight"] = dense_resource<fc.weight> : tensor<8x4xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$names, ElementsAttr:$data,
                       UnitAttr:$buffer);
  let assemblyFormat = "$sym_name (`buffer` $buffer^)? `names` $names `=` $data attr-dict";
}

def Kiln_ReadOp : Kiln_TensorOp<"read", [Kiln_Steers,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a parameter or of a prepared weight";
  let description = [{
    ```mlir
    %0 = kiln.read @fc.weight : tensor<8x4xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol);
  let assemblyFormat = "$symbol attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Kiln_ConstantOp : Kiln_TensorOp<"constant", [Kiln_Inlinable]> {
  let summary = "A tensor filled with one value";
  let description = [{
    ```mlir
    %0 = kiln.constant 0.5 : f32 -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins TypedAttrInterface:$value);
  let assemblyFormat = "$value attr-dict `->` type($result)";
}

def Kiln_SizeOp : Kiln_TensorOp<"size", [Kiln_Inlinable]> {
  let summary = "An `i64` tensor filled with the value of a size";
  let description = [{
    ```mlir
    %0 = kiln.size <"2*seq"> : tensor<i64>
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$value);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Kiln_IotaOp : Kiln_TensorOp<"iota", [Kiln_Inlinable]> {
  let summary = "An `i64` tensor that holds each element's index along `dim`";
  let description = [{
    ```mlir
    %0 = kiln.iota dim 1 : tensor<2x3xi64>
    ```
  }];
  let arguments = (ins I64Attr:$dim);
  let assemblyFormat = "`dim` $dim attr-dict `:` type($result)";
}

//===-- Elementwise -----------------------------------------------------------------------------

def Kiln_MapOp
    : Kiln_InferredOp<"map", [Kiln_Elementwise, Kiln_Inlinable], ["faultMessage", "kernelName"]> {
  let summary = "Applies a function to each element";
  let description = [{
    The operands have one shape, and one dtype but for the condition of `select`. Integers wrap.
    Integer `div` and `rem` round towards zero, and a zero divisor is a run-time error. `round`
    rounds ties to even. `min` and `max` keep NaN. `not`, `and`, `or` and `xor` are bitwise. A shift
    by a negative amount, or by the width or more, shifts every bit out. Integer `pow` with a
    negative exponent is the true power rounded towards zero, and 0 for a base of 0.

    ```mlir
    %2 = kiln.map add %0, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Kiln_Function:$function, Variadic<Kiln_Tensor>:$inputs);
  let assemblyFormat = "$function $inputs" # types;
  let hasFolder = 1;
}

def Kiln_CastOp : Kiln_TensorOp<"cast", [Kiln_Elementwise, Kiln_Inlinable], ["faultMessage"]> {
  let summary = "Converts each element as PyTorch does";
  let description = [{
    With `checked`, a finite value that the new dtype cannot hold is a run-time error.

    ```mlir
    %1 = kiln.cast %0 : (tensor<4xi64>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, UnitAttr:$checked);
  let assemblyFormat = "(`checked` $checked^)? $input" # types;
  let hasFolder = 1;
}

//===-- Views -----------------------------------------------------------------------------------

def Kiln_ReshapeOp : Kiln_ViewOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    Element counts that are not provably equal must have been checked by `kiln.check`.

    ```mlir
    %1 = kiln.reshape %0 : (tensor<2x6xf32>) -> tensor<3x4xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let assemblyFormat = "$input" # types;
  let hasFolder = 1;
}

def Kiln_PermuteOp : Kiln_InferredOp<"permute", Kiln_ViewTraits> {
  let summary = "Reorders dimensions: the result's `i` is the input's `order[i]`";
  let description = [{
    ```mlir
    %1 = kiln.permute %0 [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, DenseI64ArrayAttr:$order);
  let assemblyFormat = "$input $order" # types;
  let extraClassDefinition = !strconcat(inference, Kiln_ElementOfView);
  let hasFolder = 1;
}

def Kiln_BroadcastOp : Kiln_ViewOp<"broadcast", ["rereads"]> {
  let summary = "Repeats dimensions of size 1, keeping the rank";
  let description = [{
    An input size that is neither 1 nor provably the result's must be one of the two at run time,
    as checked by `kiln.check`.

    ```mlir
    %1 = kiln.broadcast %0 : (tensor<1x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let assemblyFormat = "$input" # types;
  let hasFolder = 1;
}

def Kiln_SliceOp : Kiln_ViewOp<"slice"> {
  let summary = "Elements `start`, `start + step`, ... along `dim`";
  let description = [{
    The result's type gives their number, and all are in bounds. `step` may be negative.

    ```mlir
    %1 = kiln.slice %0 dim 1 start <1> step <2> : (tensor<2x6xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, I64Attr:$dim, Kiln_SizeAttr:$start,
                       Kiln_SizeAttr:$step);
  let assemblyFormat = "$input `dim` $dim `start` $start `step` $step" # types;
  let hasFolder = 1;
}

def Kiln_WindowOp : Kiln_ViewOp<"window", ["rereads"]> {
  let summary = "Sliding windows along `dim`, as a new last dimension";
  let description = [{
    `result[..., i, ..., j]` is `input[..., i * stride + j * dilation, ...]`, which is in bounds.
    Pooling is a reduction of windows.

    ```mlir
    %1 = kiln.window %0 dim 0 stride 2 dilation 1 : (tensor<7xf32>) -> tensor<3x3xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, I64Attr:$dim, I64Attr:$stride, I64Attr:$dilation);
  let assemblyFormat = "$input `dim` $dim `stride` $stride `dilation` $dilation" # types;
}

//===-- Data movement ---------------------------------------------------------------------------

def Kiln_ConcatOp : Kiln_InferredOp<"concat", [Kiln_Inlinable, Kiln_FollowsOperands]> {
  let summary = "Joins tensors along `dim`";
  let description = [{
    ```mlir
    %2 = kiln.concat %0, %1 dim 0 : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
    ```
  }];
  let arguments = (ins Variadic<Kiln_Tensor>:$inputs, I64Attr:$dim);
  let assemblyFormat = "$inputs `dim` $dim" # types;
  let hasFolder = 1;
}

def Kiln_InsertOp : Kiln_InferredOp<"insert", [Kiln_Inlinable, Kiln_FollowsOperands]> {
  let summary = "`base`, with a slice replaced by `update`";
  let description = [{
    The slice starts at `starts`, moves by the positive `steps`, and is in bounds. Padding is an
    insertion into a constant.

    ```mlir
    %2 = kiln.insert %1 into %0 starts <1> steps <1>
        : (tensor<6xf32>, tensor<4xf32>) -> tensor<6xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$base, Kiln_Tensor:$update, Kiln_ShapeAttr:$starts,
                       Kiln_ShapeAttr:$steps);
  let assemblyFormat = "$update `into` $base `starts` $starts `steps` $steps" # types;
  let hasFolder = 1;
}

def Kiln_GatherOp : Kiln_TensorOp<"gather", [Kiln_Inlinable, Kiln_FollowsOperands],
                                  ["rereads", "seldomReads", "faultMessage"]> {
  let summary = "Reads `source` at computed positions";
  let description = [{
    `dims` has an entry per dimension of `source`: the result dimension whose index it takes, or -1
    to take the next of `indices`. Those are `i64` tensors of the result's shape. An index out of
    range is a run-time error; with `wrap`, a negative one counts from the end.

    ```mlir
    %2 = kiln.gather %0[%1] dims [-1, 1] : (tensor<9x4xf32>, tensor<2x4xi64>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$source, Variadic<Kiln_Tensor>:$indices,
                       DenseI64ArrayAttr:$dims, UnitAttr:$wrap);
  let assemblyFormat = "$source `[` $indices `]` `dims` $dims (`wrap` $wrap^)?" # types;
}

def Kiln_ScatterOp : Kiln_InferredOp<"scatter", [Kiln_Anchor], ["faultMessage"]> {
  let summary = "`base`, with `updates` written at computed positions";
  let description = [{
    The inverse of `kiln.gather`: `dims` and `indices` place each element of `updates` in `base`.
    They are applied in row-major order, each replacing the old value or combined with it.

    ```mlir
    %3 = kiln.scatter %1 into %0[%2] dims [-1] combine sum
        : (tensor<9xf32>, tensor<2xf32>, tensor<2xi64>) -> tensor<9xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$base, Kiln_Tensor:$updates, Variadic<Kiln_Tensor>:$indices,
                       DenseI64ArrayAttr:$dims, OptionalAttr<Kiln_Combiner>:$combiner,
                       UnitAttr:$wrap);
  let assemblyFormat = "$updates `into` $base `[` $indices `]` `dims` $dims "
                       "(`combine` $combiner^)? (`wrap` $wrap^)?" # types;
}

//===-- Reductions ------------------------------------------------------------------------------

def Kiln_ReduceOp : Kiln_InferredOp<"reduce", [Kiln_Anchor, Kiln_TakesEpilogue]> {
  let summary = "Combines the elements along `dims`, which keep a size of 1";
  let description = [{
    `dims` ascend. No elements give the combiner's identity. On `bool`, `min` is "all" and `max`
    is "any".

    ```mlir
    %1 = kiln.reduce sum %0 dims [1] : (tensor<2x3xf32>) -> tensor<2x1xf32>
    ```
  }];
  let arguments = (ins Kiln_Combiner:$combiner, Kiln_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$combiner $input `dims` $dims" # types;
  let hasFolder = 1;
}

def Kiln_ScanOp : Kiln_InferredOp<"scan", [Kiln_Anchor, Kiln_TakesEpilogue, Kiln_NeverLow]> {
  let summary = "Combines each element with those before it along `dim`";
  let description = [{
    ```mlir
    %1 = kiln.scan sum %0 dim 1 : (tensor<2x3xi64>) -> tensor<2x3xi64>
    ```
  }];
  let arguments = (ins Kiln_Combiner:$combiner, Kiln_Tensor:$input, I64Attr:$dim);
  let assemblyFormat = "$combiner $input `dim` $dim" # types;
}

def Kiln_ArgsortOp : Kiln_InferredOp<"argsort", [Kiln_Anchor]> {
  let summary = "The `i64` indices that sort the last dimension";
  let description = [{
    The sort is stable, and NaN is the largest value.

    ```mlir
    %1 = kiln.argsort descending %0 : (tensor<2x3xf32>) -> tensor<2x3xi64>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, UnitAttr:$descending);
  let assemblyFormat = "(`descending` $descending^)? $input" # types;
}

def Kiln_SoftmaxOp : Kiln_InferredOp<"softmax", [Kiln_Anchor, Kiln_TakesEpilogue, Kiln_NeverLow]> {
  let summary = "Softmax over the last dimension";
  let description = [{
    A row that is all `-inf` gives NaN, or zeros with `safe`.

    ```mlir
    %1 = kiln.softmax %0 : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, UnitAttr:$safe);
  let assemblyFormat = "(`safe` $safe^)? $input" # types;
}

def Kiln_NormalizeOp
    : Kiln_InferredOp<"normalize", [Kiln_Anchor, Kiln_TakesEpilogue, Kiln_NeverLow]> {
  let summary = "Scales the last dimension to a mean square of 1";
  let description = [{
    `x / sqrt(mean(x * x) + epsilon)`. With `centered`, the mean of `x` is subtracted first.

    ```mlir
    %1 = kiln.normalize centered %0 epsilon 1.0e-5 : (tensor<2x3xf32>) -> tensor<2x3xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, F64Attr:$epsilon, UnitAttr:$centered);
  let assemblyFormat = "(`centered` $centered^)? $input `epsilon` $epsilon" # types;
}

//===-- Contractions ----------------------------------------------------------------------------

class Kiln_ProductOp<string mnemonic> : Kiln_InferredOp<mnemonic, [Kiln_AlwaysLow], ["flops"]> {
  let extraClassDeclaration = [{
    static ::mlir::Type resultType(Adaptor op);
    static bool isCompatibleReturnTypes(::mlir::TypeRange inferred, ::mlir::TypeRange given);
  }];
}

def Kiln_MatmulOp : Kiln_ProductOp<"matmul"> {
  let summary = "`[batch..., M, K]` times `[batch..., K, N]`";
  let description = [{
    The operands have one dtype, which is not `bool`. Half operands accumulate in `f32`, and their
    result is `f32`. Operands of 8 bits may give `i32` instead, and then may differ in sign.

    ```mlir
    %2 = kiln.matmul %0, %1 : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$lhs, Kiln_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # types;
}

def Kiln_ConvOp : Kiln_ProductOp<"conv"> {
  let summary = "Convolves `[N, C, space...]` with `[F, C / groups, window...]`";
  let description = [{
    `padding` zeros go on both sides of each spatial dimension. Dtypes are as for `kiln.matmul`.

    ```mlir
    %2 = kiln.conv %0, %1 strides [1] padding [1] dilations [1] groups 1
        : (tensor<1x2x5xf32>, tensor<4x2x3xf32>) -> tensor<1x4x5xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Tensor:$filter, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$padding, DenseI64ArrayAttr:$dilations, I64Attr:$groups);
  let assemblyFormat = "$input `,` $filter `strides` $strides `padding` $padding "
                       "`dilations` $dilations `groups` $groups" # types;
}

def Kiln_AttentionOp
    : Kiln_InferredOp<"attention", [Kiln_Anchor, Kiln_TakesEpilogue, Kiln_AlwaysLow], ["flops"]> {
  let summary = "`softmax(scale * query * keyᵀ + bias) * value`";
  let description = [{
    Shapes are `[batch..., L, D]`, `[batch..., S, D]`, `[batch..., S, E]` and `[batch..., L, S]`.
    Floats are as for `kiln.matmul`, `bias` has the result's, and `safe` is as for `kiln.softmax`.
    With `hides`, a score whose bias is `-inf` is `-inf` even where the product is not finite.
    The `form-attention` rewrite makes this op from its parts.

    ```mlir
    %3 = kiln.attention %0, %1, %2 scale 0.5
        : (tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x8xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$query, Kiln_Tensor:$key, Kiln_Tensor:$value,
                       Optional<Kiln_Tensor>:$bias, F64Attr:$scale, UnitAttr:$safe,
                       UnitAttr:$hides);
  let assemblyFormat = "(`safe` $safe^)? $query `,` $key `,` $value (`bias` $bias^)? "
                       "(`hides` $hides^)? `scale` $scale" # types;
}

//===-- Outside code ----------------------------------------------------------------------------

def Kiln_ExternOp : Kiln_Op<"extern", [Pure]> {
  let summary = "Calls a C function";
  let description = [{
    `symbol` names a `kiln_kernel`, which is supplied when the artifact is loaded. It gets the
    operands dense and row-major, and fills one result or more, which Kiln allocates. Their values
    must depend on the operands alone: equal calls are merged, and an unused one is dropped. No
    pass changes the types of the operands or of the results.

    ```mlir
    %2:2 = kiln.extern "add_and_norm"(%0, %1)
        : (tensor<2x8xf32>, tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x8xf32>)
    ```
  }];
  let arguments = (ins StrAttr:$symbol, Variadic<Kiln_Tensor>:$inputs);
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let assemblyFormat = !strconcat("$symbol `(` $inputs `)`", Kiln_Types);
  let extraClassDeclaration = [{
    /// Whether `symbol` can be the name of a C function.
    static bool isValidSymbol(::llvm::StringRef symbol);
  }];
}

include "dialects/kiln/HostOps.td"
include "dialects/kiln/QuantizationOps.td"
include "dialects/kiln/RetiredOps.td"

#endif
