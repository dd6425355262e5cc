#ifndef EXEC_OPS_TD
#define EXEC_OPS_TD

include "dialects/kiln/Base.td"
include "dialects/kiln/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Exec_Dialect : Dialect {
  let name = "exec";
  let cppNamespace = "::kiln::exec";
  let summary = "Kernels, their schedules, and the memory that their results take";
  let description = [{
    Each decision between a graph and its code is written here by one pass, and checked by the
    verifier, so that it can be printed, changed and tested. Emitters read it and decide nothing.
    Every tensor that a kernel takes or gives is dense and row-major in memory.

    The module's `exec.target` names the hardware. `exec.prepares` marks the functions, programs
    and kernels that make weights, which run on that target's host.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Exec_PackingAttr : AttrDef<Exec_Dialect, "Packing"> {
  let mnemonic = "packing";
  let summary = "Panels of `columns` columns, each of which has `depth` elements together";
  let parameters = (ins "int64_t":$columns, "int64_t":$depth);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// From `[B, N, K]` to `[B, panels, steps, columns * depth]`.
    Shape packedShape(::llvm::ArrayRef<Size> shape) const;
  }];
}

def Exec_Buffer : TypeDef<Exec_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "Memory that the results of dispatches take in turn";
}

def Exec_Launch : OpInterface<"Launch"> {
  let cppNamespace = "::kiln::exec";
  let description = "Runs code that fills the op's results, whose memory is planned.";
  let methods = [
    InterfaceMethod<"One for each result that is not tied. Empty before planning.",
      "::mlir::OperandRange", "getBuffers">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getBuffersMutable">,
    InterfaceMethod<"Null unless `result` is tied.",
      "::mlir::Value", "tiedOperand", (ins "::mlir::OpResult":$result)>,
    InterfaceMethod<"The operand that `result` is tied to, or else its buffer, or null before planning.",
      "::mlir::Value", "memoryOf", (ins "::mlir::OpResult":$result)>,
  ];
}

class Exec_Op<string mnemonic, list<Trait> traits = []> : Op<Exec_Dialect, mnemonic, traits>;

//===-- Kernels and programs --------------------------------------------------------------------

class Exec_FunctionOp<string mnemonic> : Exec_Op<mnemonic,
    [FunctionOpInterface, IsolatedFromAbove, HasParent<"::mlir::ModuleOp">]> {
  dag signature = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::Region *getCallableRegion() { return isExternal() ? nullptr : &getBody(); }
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
    bool isDeclaration() { return isExternal(); }
  }];
}

def Exec_KernelOp : Exec_FunctionOp<"kernel"> {
  let summary = "Ops that are fused into one pass over memory";
  let description = [{
    A kernel has at most one *anchor*, which sets its loops. The rest are inlinable ops, and those
    that follow the anchor are elementwise. There may be any number of results. They have one
    shape, but for a last `kiln.permute` of each, unless they are an anchor's own. Where the target
    stages a matmul's left operand, a `kiln.normalize` of its rows may come before the anchor.

    `sizes` are the named sizes that the kernel uses. `schedule` is one of those that the target
    lists for it. `ties` has, for each result, the operand whose memory it takes, or -1. Such a
    result is an insertion or a scatter into that operand, and the rest of it is not touched.

    ```mlir
    exec.kernel @softmax_0(%x: tensor<2x8xf32>) -> tensor<2x8xf32>
        attributes {schedule = #cpu.vectors<lanes = 8>} {
      %0 = kiln.softmax %x : (tensor<2x8xf32>) -> tensor<2x8xf32>
      exec.return %0 : tensor<2x8xf32>
    }
    ```
  }];
  let arguments = !con(signature, (ins OptionalAttr<Kiln_ShapeAttr>:$sizes,
      OptionalAttr<DenseI64ArrayAttr>:$ties, OptionalAttr<AnyAttr>:$schedule));
  let regions = (region SizedRegion<1>:$body);
}

def Exec_ProgramOp : Exec_FunctionOp<"program"> {
  let summary = "A method, or the making of a weight, as dispatches and what steers them";
  let description = [{
    Its tensors come from arguments, reads, reshapes and dispatches. Each size is defined before it
    is used: by an argument, by `kiln.bind`, by a state, or by a branch or a loop.

    ```mlir
    exec.program @forward(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {
      %0 = exec.dispatch @softmax_0(%x) : (tensor<2x8xf32>) -> tensor<2x8xf32>
      exec.return %0 : tensor<2x8xf32>
    }
    ```
  }];
  let arguments = signature;
  let regions = (region MaxSizedRegion<1>:$body);
}

def Exec_ReturnOp : Exec_Op<"return",
    [Pure, Terminator, Kiln_Steers, ParentOneOf<["KernelOp", "ProgramOp"]>]> {
  let summary = "Ends a kernel or a program";
  let description = [{
    ```mlir
    exec.return %0 : tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Variadic<Kiln_Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 1;
}

class Exec_LaunchOp<string mnemonic, list<Trait> traits = []> : Exec_Op<mnemonic, traits # [
    Kiln_Steers, AttrSizedOperandSegments, Exec_Launch,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let extraClassDeclaration = [{
    ::mlir::Value tiedOperand(::mlir::OpResult result);
    ::mlir::Value memoryOf(::mlir::OpResult result);
  }];
}

def Exec_DispatchOp
    : Exec_LaunchOp<"dispatch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    `sizes` and `ties` are the kernel's. An operand that a result is tied to must be the last use
    of memory that a loop, a state or a written input owns. Once memory is planned, every other
    result has a buffer. `faults` has a message for each op of the kernel that can meet bad data.
    The launch of one that is `joined` may also run the next dispatch, at the same time.

    ```mlir
    %1 = exec.dispatch @insert_0(%rows, %x) sizes <"i"> tied(0 -> 0) : (!rows, !row) -> !rows
    %2:2 = exec.dispatch @add_0(%x) into(%slot, %output) : (!row) -> (!row, !row)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Kiln_Tensor>:$inputs,
                       Variadic<Exec_Buffer>:$buffers, OptionalAttr<Kiln_ShapeAttr>:$sizes,
                       OptionalAttr<DenseI64ArrayAttr>:$ties, OptionalAttr<StrArrayAttr>:$faults,
                       UnitAttr:$joined);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` (`sizes` $sizes^)? (`tied` `(` custom<Ties>($ties)^ `)`)?
    (`into` `(` $buffers^ `)`)? (`faults` $faults^)? attr-dict `:`
    functional-type($inputs, $results)
  }];
  let builders = [OpBuilder<(ins "KernelOp":$kernel, "::mlir::ValueRange":$inputs,
                                 CArg<"::mlir::ArrayAttr", "{}">:$faults)>];
}

def Exec_CallOp : Exec_LaunchOp<"call"> {
  let summary = "Runs an external kernel";
  let description = [{
    What `kiln.extern` becomes. Once memory is planned, every result has a buffer.

    ```mlir
    %1 = exec.call "chip_gelu"(%x) into(%slot) : (tensor<2x8xf32>) -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins StrAttr:$symbol, Variadic<Kiln_Tensor>:$inputs,
                       Variadic<Exec_Buffer>:$buffers);
  let assemblyFormat = [{
    $symbol `(` $inputs `)` (`into` `(` $buffers^ `)`)? attr-dict `:`
    functional-type($inputs, $results)
  }];
  let hasVerifier = 1;
}

def Exec_ExtendOp : Exec_Op<"extend", [Kiln_Steers]> {
  let summary = "The same memory, with room for more elements after those that it has";
  let description = [{
    The new elements are undefined. The operand must be the last use of memory that a loop or a
    state owns, which grows by doubling.

    ```mlir
    %1 = exec.extend %0 : (!n_rows) -> !one_more_row
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type($input, $result)";
  let hasVerifier = 1;
}

def Exec_PreserveOp : Exec_Op<"preserve", [Kiln_Steers]> {
  let summary = "Saves parts of a state or an input, which are put back if the call fails";
  let description = [{
    Each of the `i64` `offsets` is the first of `run` elements. Those out of range are left out.

    ```mlir
    exec.preserve %cache[%0] run <64> : tensor<3x99x64xf32>, tensor<3xi64>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$tensor, Kiln_Tensor:$offsets, Kiln_SizeAttr:$run);
  let assemblyFormat = [{
    $tensor `[` $offsets `]` `run` $run attr-dict `:` type($tensor) `,` type($offsets)
  }];
  let hasVerifier = 1;
}

def Exec_WeightOp : Exec_Op<"weight", [Symbol, HasParent<"::mlir::ModuleOp">,
    DeclareOpInterfaceMethods<Kiln_StoredTensorInterface>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A tensor that the function `prepare` computes from parameters alone";
  let description = [{
    ```mlir
    exec.weight @weight_0 = @prepare_0 [@fc.weight] : tensor<1x1x4x16xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$prepare,
                       FlatSymbolRefArrayAttr:$sources, TypeAttrOf<Kiln_Tensor>:$type);
  let assemblyFormat = "$sym_name `=` $prepare $sources attr-dict `:` $type";
}

//===-- Buffers ---------------------------------------------------------------------------------

class Exec_BufferOp<string mnemonic> : Exec_Op<mnemonic, [Kiln_Steers, HasParent<"ProgramOp">]> {
  let results = (outs Res<Exec_Buffer, "", [MemAlloc]>:$buffer);
}

def Exec_ArenaBufferOp : Exec_BufferOp<"arena_buffer"> {
  let summary = "A part of the call's one arena";
  let description = [{
    It has as many bytes as the largest of `bytes`, which the inputs' shapes settle.

    ```mlir
    %0 = exec.arena_buffer <"4*n", 64>
    ```
  }];
  let arguments = (ins Kiln_ShapeAttr:$bytes);
  let assemblyFormat = "$bytes attr-dict";
}

def Exec_GrowingBufferOp : Exec_BufferOp<"growing_buffer"> {
  let summary = "Memory that grows on demand, for sizes that are not known when the call starts";
  let description = [{
    ```mlir
    %0 = exec.growing_buffer
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Exec_OutputBufferOp : Exec_BufferOp<"output_buffer"> {
  let summary = "The memory of the program's result number `index`";
  let description = [{
    ```mlir
    %0 = exec.output_buffer 1
    ```
  }];
  let arguments = (ins I64Attr:$index);
  let assemblyFormat = "$index attr-dict";
}

//===-- Ops inside kernels ----------------------------------------------------------------------

class Exec_TensorOp<string mnemonic, list<Trait> traits, list<string> answers = []>
    : Exec_Op<mnemonic, traits # [Pure, Kiln_Answers<answers>]> {
  let results = (outs Kiln_Tensor:$result);
  let hasVerifier = 1;
  string types = Kiln_Types;
}

def Exec_RowMatmulOp
    : Exec_TensorOp<"row_matmul", [Kiln_Anchor, Kiln_TakesEpilogue], ["flops", "kernelName"]> {
  let summary = "Every row of `lhs` times every row of `rhs`";
  let description = [{
    What matmuls and convolutions become. `lhs` is `[B, M, T, R]`: each row is `T` runs of `R`
    elements, which lets a convolution read its windows in place. `rhs` is `[B, N, T * R]`, and the
    result is `[B, M, N]`. A half `rhs` may go with an `f32` `lhs`. An `rhs` of bytes may give
    `i32`, with an `lhs` of 8 or 16 bits.

    ```mlir
    %2 = exec.row_matmul %0, %1 : (tensor<1x6x1x8xf32>, tensor<1x20x8xf32>) -> tensor<1x6x20xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$lhs, Kiln_Tensor:$rhs);
  let assemblyFormat = "$lhs `,` $rhs" # types;
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs, "DType":$sums)>];
  let extraClassDeclaration = [{
    /// The op that makes `rhs` from nibbles, if the kernel can do that a slab at a time.
    ExpandNibblesOp expansion();
    /// The use of what memory holds of `rhs`: that, or its nibbles.
    ::mlir::OpOperand &storedRhs();
  }];
}

def Exec_PackOp : Exec_TensorOp<"pack", [Kiln_Inlinable]> {
  let summary = "Cuts the right operand of a matmul into panels, and fills the last with zeros";
  let description = [{
    ```mlir
    %1 = exec.pack %0 <columns = 16, depth = 1> : (tensor<1x20x8xf32>) -> tensor<1x2x8x16xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Exec_PackingAttr:$packing);
  let assemblyFormat = "$input $packing" # types;
}

def Exec_UnpackOp : Exec_TensorOp<"unpack", [Kiln_View, Kiln_Inlinable]> {
  let summary = "The view that undoes `exec.pack`";
  let description = [{
    ```mlir
    %1 = exec.unpack %0 <columns = 16, depth = 1> : (tensor<1x2x8x16xf32>) -> tensor<1x20x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Exec_PackingAttr:$packing);
  let assemblyFormat = "$input $packing" # types;
  let extraClassDefinition = Kiln_ElementOfView;
}

#endif
