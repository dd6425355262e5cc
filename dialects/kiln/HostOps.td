// Ops that steer a program instead of computing tensors. They keep their order.

class Kiln_HostOp<string mnemonic, list<Trait> traits = []>
    : Kiln_Op<mnemonic, traits # [Kiln_Steers]>;

def Kiln_CheckOp : Kiln_HostOp<"check"> {
  let summary = "Ends the call with an error unless `condition` is non-zero";
  let description = [{
    `{N}` in the message stands for `values[N]`.

    ```mlir
    kiln.check <"eq(n, m)"> else "sizes {0} and {1} differ" <"n", "m">
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$condition, StrAttr:$message, Kiln_ShapeAttr:$values);
  let assemblyFormat = "$condition `else` $message $values attr-dict";
  let hasVerifier = 0;
  let hasCanonicalizeMethod = 1;
}

def Kiln_BindOp : Kiln_HostOp<"bind"> {
  let summary = "Defines a symbol as the value of a 0-dim `i64` tensor";
  let description = [{
    ```mlir
    kiln.bind "$n" = %0 : tensor<i64>
    ```
  }];
  let arguments = (ins StrAttr:$symbol, Kiln_Tensor:$input);
  let assemblyFormat = "$symbol `=` $input attr-dict `:` type($input)";
}

def Kiln_IfOp : Kiln_HostOp<"if", [SingleBlock, NoRegionArguments]> {
  let summary = "Runs the first region if `condition` is non-zero, else the second";
  let description = [{
    Each branch yields a tensor per result and a value per symbol in `defines`. A result's sizes
    may use those symbols, and a yielded tensor has that shape once they take the yielded values.

    ```mlir
    %2 = kiln.if <"lt(n, 4)"> defines ["m"] -> tensor<?xf32, #kiln.shape<"m">> {
      kiln.yield <2> %0 : tensor<2xf32>
    } else {
      kiln.yield <3> %1 : tensor<3xf32>
    }
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$condition, StrArrayAttr:$defines);
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = "$condition `defines` $defines (`->` type($results)^)? "
                       "$then_region `else` $else_region attr-dict";
  let hasCanonicalizeMethod = 1;
}

def Kiln_WhileOp : Kiln_HostOp<"while", [SingleBlock]> {
  let summary = "Repeats its body while `condition` is non-zero";
  let description = [{
    The loop carries tensors, and the symbols in `defines`, which start as `initial`. The condition,
    the body and the results' types may use them, and they keep their last values after the loop.
    The body's arguments have the results' types.

    ```mlir
    %1 = kiln.while <"lt(i, n)"> defines ["i"] = <0> (%0) : (tensor<2xf32>) -> tensor<2xf32> {
    ^bb0(%x: tensor<2xf32>):
      kiln.yield <"i + 1"> %x : tensor<2xf32>
    }
    ```
  }];
  let arguments = (ins Kiln_SizeAttr:$condition, StrArrayAttr:$defines, Kiln_ShapeAttr:$initial,
                       Variadic<Kiln_Tensor>:$inputs);
  let results = (outs Variadic<Kiln_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$condition `defines` $defines `=` $initial ` ` `(` $inputs `)` `:` "
                       "functional-type($inputs, $results) $body attr-dict";
  let hasCanonicalizeMethod = 1;
}

def Kiln_YieldOp : Kiln_HostOp<"yield", [Pure, Terminator, ParentOneOf<["IfOp", "WhileOp"]>]> {
  let summary = "Ends a branch or a loop body";
  let description = [{
    `sizes` has a value for each symbol that the branch or the loop defines.

    ```mlir
    kiln.if <"lt(n, 4)"> defines ["m"] {
      kiln.yield <"n + 1">
    } else {
      kiln.yield <4>
    }
    ```
  }];
  let arguments = (ins Kiln_ShapeAttr:$sizes, Variadic<Kiln_Tensor>:$values);
  let assemblyFormat = "$sizes ($values^ `:` type($values))? attr-dict";
  let hasVerifier = 0;
}

def Kiln_StateOp : Kiln_Op<"state", [Symbol, HasParent<"::mlir::ModuleOp">,
                                     DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A tensor that lasts from one call to the next";
  let description = [{
    It starts as the parameter `initial`, whose rank and dtype it keeps. Its sizes may change.

    ```mlir
    kiln.state @hidden = @hidden.initial
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$initial);
  let assemblyFormat = "$sym_name `=` $initial attr-dict";
  let hasVerifier = 0;
}

def Kiln_ReadStateOp
    : Kiln_HostOp<"read_state", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value that a state had when the call began";
  let description = [{
    Each `?` of the result defines a symbol. A fixed size must be one that the state always has.

    ```mlir
    %0 = kiln.read_state @hidden : tensor<?x8xf32, #kiln.shape<"n", 8>>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$state);
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = "$state attr-dict `:` type($result)";
}

def Kiln_WriteStateOp
    : Kiln_HostOp<"write_state", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Sets the value that a state has for the next call";
  let description = [{
    The last write of a call takes effect when the call succeeds. A failed call changes no state.

    ```mlir
    kiln.write_state @hidden = %0 : tensor<2x8xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$state, Kiln_Tensor:$value);
  let assemblyFormat = "$state `=` $value attr-dict `:` type($value)";
  let hasVerifier = 0;
}
