// Ops with which the first back ends said what the `exec` dialect now says. Version 1 of the
// bytecode may hold them, so they can be read and printed. No pass makes or takes them.

class Kiln_RetiredOp<string mnemonic, dag operands, string format>
    : Op<Kiln_Dialect, mnemonic, [Kiln_Retired, Pure]> {
  let arguments = operands;
  let results = (outs Kiln_Tensor:$result);
  let assemblyFormat = !strconcat(format, Kiln_Types);
}

def Kiln_RetiredPackedMatmulOp : Kiln_RetiredOp<"packed_matmul",
    (ins Kiln_Tensor:$lhs, Kiln_Tensor:$rhs), "$lhs `,` $rhs">;

def Kiln_RetiredToWinogradOp : Kiln_RetiredOp<"to_winograd",
    (ins Kiln_Tensor:$input, I64Attr:$tile, UnitAttr:$filter),
    "(`filter` $filter^)? $input `tile` $tile">;

def Kiln_RetiredFromWinogradOp : Kiln_RetiredOp<"from_winograd",
    (ins Kiln_Tensor:$input, Variadic<Kiln_Tensor>:$sources, I64Attr:$tile),
    "$input (`of` $sources^)? `tile` $tile">;

def Kiln_RetiredLaunchOp : Kiln_RetiredOp<"launch",
    (ins FlatSymbolRefAttr:$kernel, Variadic<Kiln_Tensor>:$inputs), "$kernel `(` $inputs `)`">;

def Kiln_RetiredWeightOp : Op<Kiln_Dialect, "weight",
    [Kiln_Retired, Symbol, DeclareOpInterfaceMethods<Kiln_StoredTensorInterface>]> {
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$prepare,
                       FlatSymbolRefArrayAttr:$sources, TypeAttrOf<Kiln_Tensor>:$type);
  let assemblyFormat = "$sym_name `=` $prepare $sources attr-dict `:` $type";
}
