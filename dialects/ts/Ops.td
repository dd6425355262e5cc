#ifndef KILN_TS_OPS_TD
#define KILN_TS_OPS_TD

include "dialects/kiln/Base.td"
include "dialects/ts/Types.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Ts_Op<string mnemonic, list<Trait> traits = []> : Op<Ts_Dialect, mnemonic, traits>;
defvar Ts_SymbolUser = DeclareOpInterfaceMethods<SymbolUserOpInterface>;

//===-- Values ----------------------------------------------------------------------------------

def Ts_ConstantOp : Ts_Op<"constant", [Pure]> {
  let summary = "A Python int, float, bool, string or None";
  let description = [{
    The value is an `i64`, `f64`, bool, string or unit attribute. An int or a bool may also be an
    expression in named symbols.

    ```mlir
    %0 = ts.constant float 0.5
    %1 = ts.constant int "2*seq"
    %2 = ts.constant none
    ```
  }];
  let arguments = (ins AnyAttr:$value);
  let results = (outs Ts_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Attribute":$value)>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Ts_UninitializedOp : Ts_Op<"uninitialized", [Pure]> {
  let summary = "A value that nothing reads, such as the result of a branch that raised";
  let description = [{
    ```mlir
    %0 = ts.uninitialized : !ts.tensor
    ```
  }];
  let results = (outs Ts_Value:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Ts_ReadOp : Ts_Op<"read", [Pure, Ts_SymbolUser]> {
  let summary = "The tensor that a `kiln.param` holds";
  let description = [{
    ```mlir
    %0 = ts.read @fc.weight : !ts.tensor<[8, 4], f32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol);
  let results = (outs Ts_KnownTensor:$result);
  let assemblyFormat = "$symbol attr-dict `:` qualified(type($result))";
}

def Ts_ListOp : Ts_Op<"list"> {
  let summary = "Makes a list";
  let description = [{
    ```mlir
    %2 = ts.list [%0, %1] : !ts.int, !ts.int
    ```
  }];
  let arguments = (ins Variadic<Ts_Value>:$items);
  let results = (outs Ts_ListType:$result);
  let assemblyFormat = "`[` $items `]` attr-dict (`:` type($items)^)?";
}

def Ts_TupleOp : Ts_Op<"tuple", [Pure]> {
  let summary = "Makes a tuple, or with `fields` a named tuple";
  let description = [{
    ```mlir
    %2 = ts.tuple (%0, %1) fields ["values", "count"] : !ts.tensor, !ts.int
    ```
  }];
  let arguments = (ins Variadic<Ts_Value>:$items, OptionalAttr<StrArrayAttr>:$fields);
  let results = (outs Ts_TupleType:$result);
  let assemblyFormat = "` ` `(` $items `)` (`fields` $fields^)? attr-dict (`:` type($items)^)?";
  let hasVerifier = 1;
}

def Ts_DictOp : Ts_Op<"dict"> {
  let summary = "Makes a dict from alternating keys and values";
  let description = [{
    ```mlir
    %2 = ts.dict (%0, %1) : !ts.str, !ts.tensor
    ```
  }];
  let arguments = (ins Variadic<Ts_Value>:$items);
  let results = (outs Ts_DictType:$result);
  let assemblyFormat = "` ` `(` $items `)` attr-dict (`:` type($items)^)?";
  let hasVerifier = 1;
}

def Ts_UnpackOp : Ts_Op<"unpack"> {
  let summary = "The items of a tuple or a list";
  let description = [{
    ```mlir
    %1:2 = ts.unpack %0 : (!ts.tuple) -> (!ts.tensor, !ts.int)
    ```
  }];
  let arguments = (ins Ts_Value:$sequence);
  let results = (outs Variadic<Ts_Value>:$items);
  let assemblyFormat = "$sequence attr-dict `:` functional-type(operands, results)";
}

def Ts_OperatorOp : Ts_Op<"op"> {
  let summary = "Calls an operator, with every argument of its schema in order";
  let description = [{
    `callee` is the operator's name and overload. After type inference the results are the tensors
    and run-time floats that it returns, flattened. `binds` then names the symbols that it defines,
    and `decisions` holds the answers to what it asks about run-time sizes.

    ```mlir
    %3 = ts.op "aten::add.Tensor"(%0, %1, %2) : (!ts.tensor, !ts.tensor, !ts.int) -> !ts.tensor
    ```
  }];
  let arguments = (ins StrAttr:$callee, Variadic<Ts_Value>:$arguments,
                       OptionalAttr<StrArrayAttr>:$binds,
                       OptionalAttr<DenseBoolArrayAttr>:$decisions);
  let results = (outs Variadic<Ts_Value>:$results);
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "::llvm::StringRef":$callee,
                                 "::mlir::ValueRange":$arguments), [{
    build($_builder, $_state, types, callee, arguments, nullptr, nullptr);
  }]>];
  let assemblyFormat = "$callee `` `(` $arguments `)` (`binds` $binds^)? "
                       "(`decisions` $decisions^)? attr-dict `:` "
                       "functional-type($arguments, $results)";
  let hasVerifier = 1;
}

//===-- Objects and state -----------------------------------------------------------------------

def Ts_ObjectOp : Ts_Op<"object"> {
  let summary = "Makes an instance of a class that is not a module, with no attributes yet";
  let description = [{
    ```mlir
    %0 = ts.object "__torch__.Box"
    ```
  }];
  let arguments = (ins StrAttr:$class_name);
  let results = (outs Ts_AnyType:$result);
  let assemblyFormat = "$class_name attr-dict";
}

def Ts_GetAttrOp : Ts_Op<"get_attr"> {
  let summary = "Reads an attribute of an object";
  let description = [{
    ```mlir
    %1 = ts.get_attr %0["width"] : (!ts.any) -> !ts.int
    ```
  }];
  let arguments = (ins Ts_Value:$object, StrAttr:$field);
  let results = (outs Ts_Value:$result);
  let assemblyFormat = "$object `[` $field `]` attr-dict `:` functional-type(operands, results)";
}

def Ts_SetAttrOp : Ts_Op<"set_attr"> {
  let summary = "Assigns an attribute of an object";
  let description = [{
    ```mlir
    ts.set_attr %0["width"] = %1 : !ts.any, !ts.int
    ```
  }];
  let arguments = (ins Ts_Value:$object, StrAttr:$field, Ts_Value:$value);
  let assemblyFormat = "$object `[` $field `]` `=` $value attr-dict `:` type(operands)";
}

def Ts_StateOp : Ts_Op<"state", [Symbol, SingleBlock, NoRegionArguments, IsolatedFromAbove,
                                 HasParent<"::mlir::ModuleOp">]> {
  let summary = "An attribute of the model that a method changes";
  let description = [{
    The region yields its first value. A buffer that is only written in place needs no `ts.state`.

    ```mlir
    ts.state @calls {
      %0 = ts.constant int 0
      ts.yield %0 : !ts.int
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$initial);
  let assemblyFormat = "$sym_name $initial attr-dict";
  let hasRegionVerifier = 1;
}

def Ts_GetStateOp : Ts_Op<"get_state", [Ts_SymbolUser]> {
  let summary = "The current value of a `ts.state`";
  let description = [{
    ```mlir
    %0 = ts.get_state @calls : !ts.int
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol);
  let results = (outs Ts_Value:$result);
  let assemblyFormat = "$symbol attr-dict `:` type($result)";
}

def Ts_SetStateOp : Ts_Op<"set_state", [Ts_SymbolUser]> {
  let summary = "Assigns a `ts.state`";
  let description = [{
    ```mlir
    ts.set_state @calls = %0 : !ts.int
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol, Ts_Value:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict `:` type($value)";
}

//===-- Python's control flow -------------------------------------------------------------------

def Ts_IfOp : Ts_Op<"if", [SingleBlock, NoRegionArguments]> {
  let summary = "Runs the first region if `condition` holds, else the second";
  let description = [{
    ```mlir
    %3 = ts.if %0 : !ts.bool -> !ts.tensor {
      ts.yield %1 : !ts.tensor
    } else {
      ts.yield %2 : !ts.tensor
    }
    ```
  }];
  let arguments = (ins Ts_Value:$condition);
  let results = (outs Variadic<Ts_Value>:$results);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = "$condition `:` type($condition) (`->` type($results)^)? "
                       "$then_region `else` $else_region attr-dict";
  let hasRegionVerifier = 1;
}

def Ts_LoopOp : Ts_Op<"loop", [SingleBlock]> {
  let summary = "Repeats its body at most `trips` times, while a condition holds";
  let description = [{
    As `prim::Loop`. The body takes the iteration's number and the carried values, and yields the
    next condition and the next carried values.

    ```mlir
    %3 = ts.loop %0 while %1 (%2) : (!ts.int, !ts.bool, !ts.tensor) -> !ts.tensor {
    ^bb0(%i: !ts.int, %x: !ts.tensor):
      ts.yield %1, %x : !ts.bool, !ts.tensor
    }
    ```
  }];
  let arguments = (ins Ts_Value:$trips, Ts_Value:$condition, Variadic<Ts_Value>:$inputs);
  let results = (outs Variadic<Ts_Value>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$trips `while` $condition ` ` `(` $inputs `)` `:` "
                       "functional-type(operands, results) $body attr-dict";
  let hasRegionVerifier = 1;
}

def Ts_YieldOp : Ts_Op<"yield", [Pure, Terminator,
                                 ParentOneOf<["IfOp", "LoopOp", "StateOp", "BranchOp", "WhileOp"]>]> {
  let summary = "Ends a region";
  let description = [{
    In `ts.branch` and `ts.while`, `sizes` has a value for each symbol that they define.

    ```mlir
    ts.branch <"lt(n, 4)"> defines ["m"] {
      ts.yield sizes <"n + 1">
    } else {
      ts.yield sizes <4>
    }
    ```
  }];
  let arguments = (ins Variadic<Ts_Value>:$values, OptionalAttr<Kiln_ShapeAttr>:$sizes);
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$values), [{
    build($_builder, $_state, values, ::kiln::ShapeAttr());
  }]>];
  let assemblyFormat = "(`sizes` $sizes^)? ($values^ `:` type($values))? attr-dict";
}

//===-- What the passes leave -------------------------------------------------------------------

def Ts_BranchOp : Ts_Op<"branch", [SingleBlock, NoRegionArguments]> {
  let summary = "A branch that is decided at run time: `kiln.if` on mutable tensors";
  let description = [{
    ```mlir
    %2 = ts.branch <"lt(n, 4)"> defines ["m"] -> !ts.tensor<["m"], f32> {
      ts.yield sizes <2> %0 : !ts.tensor<[2], f32>
    } else {
      ts.yield sizes <3> %1 : !ts.tensor<[3], f32>
    }
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$condition, StrArrayAttr:$defines);
  let results = (outs Variadic<Ts_KnownTensor>:$results);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = "$condition `defines` $defines (`->` type($results)^)? "
                       "$then_region `else` $else_region attr-dict";
  let hasRegionVerifier = 1;
}

def Ts_WhileOp : Ts_Op<"while", [SingleBlock]> {
  let summary = "A loop that is not unrolled: `kiln.while` on mutable tensors";
  let description = [{
    ```mlir
    %1 = ts.while <"lt(i, n)"> defines ["i"] = <0> (%0)
        : (!ts.tensor<[2], f32>) -> !ts.tensor<[2], f32> {
    ^bb0(%x: !ts.tensor<[2], f32>):
      ts.yield sizes <"i + 1"> %x : !ts.tensor<[2], f32>
    }
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$condition, StrArrayAttr:$defines, Kiln_ShapeAttr:$initial,
                       Variadic<Ts_KnownTensor>:$inputs);
  let results = (outs Variadic<Ts_KnownTensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$condition `defines` $defines `=` $initial ` ` `(` $inputs `)` `:` "
                       "functional-type($inputs, $results) $body attr-dict";
  let hasRegionVerifier = 1;
}

def Ts_LoadOp : Ts_Op<"load"> {
  let summary = "The tensor that a `kiln.state` holds when a method starts";
  let description = [{
    It defines the symbols in its type.

    ```mlir
    %0 = ts.load @cache : !ts.tensor<["n", 4], f32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol);
  let results = (outs Ts_KnownTensor:$result);
  let assemblyFormat = "$symbol attr-dict `:` qualified(type($result))";
}

def Ts_StoreOp : Ts_Op<"store"> {
  let summary = "Leaves a tensor in a `kiln.state` for the next call";
  let description = [{
    ```mlir
    ts.store @cache = %0 : !ts.tensor<["n + 1", 4], f32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$symbol, Ts_KnownTensor:$value);
  let assemblyFormat = "$symbol `=` $value attr-dict `:` qualified(type($value))";
}

def Ts_WriteBackOp : Ts_Op<"write_back", [Pure]> {
  let summary = "A tensor, with the elements that one of its views shows replaced by `update`";
  let description = [{
    The view is result `index` of the operator `callee`, whose first argument is the tensor.

    ```mlir
    %4 = ts.write_back %3 to "aten::select.int"(%0, %1, %2)[0]
        : (!ts.tensor<[], f32>, !ts.tensor<[3], f32>, !ts.int, !ts.int) -> !ts.tensor<[3], f32>
    ```
  }];
  let arguments = (ins Ts_KnownTensor:$update, StrAttr:$callee, Variadic<Ts_Value>:$arguments,
                       I64Attr:$index, OptionalAttr<DenseBoolArrayAttr>:$decisions);
  let results = (outs Ts_KnownTensor:$result);
  let assemblyFormat = "$update `to` $callee `` `(` $arguments `)` `` `[` $index `]` "
                       "(`decisions` $decisions^)? attr-dict `:` "
                       "functional-type(operands, results)";
  let hasVerifier = 1;
}

#endif
