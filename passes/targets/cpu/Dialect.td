include "dialects/exec/Target.td"
include "dialects/kiln/Base.td"
include "dialects/kiln/Interfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Cpu_Dialect : Dialect {
  let name = "cpu";
  let cppNamespace = "::kiln::cpu";
  let summary = "A CPU, the schedules of its kernels, and the ops that only its layout makes";
  let dependentDialects = ["::kiln::exec::ExecDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Cpu_Attr<string name, list<Trait> traits = []> : AttrDef<Cpu_Dialect, name, traits> {
  let mnemonic = !tolower(name);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Cpu_TargetAttr : Cpu_Attr<"Target", [DeclareAttrInterfaceMethods<Exec_Target, ["packing"]>]> {
  let summary = "What schedules and machine code need to know of a CPU";
  let description = [{
    Code runs on every CPU of the architecture that has `features`, which go by LLVM's names.
    `tuning` is the CPU whose timings LLVM schedules for, and `cache_bytes` the second-level cache
    that one core can count on. With `emulated_on`, this CPU's schedules are compiled to the
    instructions of the one named, of any
    architecture, so that any machine can test them. `peers` lists the CPUs of an
    artifact that has several, the most capable first. They lay out and pack weights alike.
  }];
  let parameters = (ins StringRefParameter<>:$architecture, StringRefParameter<>:$name,
                        StringRefParameter<>:$tuning, "::mlir::ArrayAttr":$features,
                        "int64_t":$vector_bytes, "int64_t":$vector_registers,
                        "int64_t":$cache_bytes,
                        OptionalParameter<"::mlir::StringAttr">:$emulated_on,
                        OptionalParameter<"::mlir::ArrayAttr">:$peers);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool has(::llvm::StringRef feature) const;
    /// How many elements a kernel that computes in `dtype` handles at a time.
    int64_t lanes(DType dtype) const;
    /// The CPU whose instructions the code uses.
    TargetAttr runsOn() const;
    TargetAttr withFeatures(::llvm::StringRef name, ::llvm::ArrayRef<::llvm::StringRef> features) const;
    TargetAttr withPeers(::mlir::ArrayAttr peers) const;
    /// Its peers, or else itself alone.
    std::vector<TargetAttr> sharersOfWeights() const;
  }];
}

//===-- Schedules -------------------------------------------------------------------------------

def Cpu_LoopsAttr : Cpu_Attr<"Loops"> {
  let summary = "For a kernel with no anchor: vectors run over its last `merged` dimensions as one";
  let parameters = (ins "int64_t":$merged, "int64_t":$lanes);
}

def Cpu_InterleaveAttr : Cpu_Attr<"Interleave"> {
  let summary = "For such a kernel with a short last dimension: vectors run along the one before";
  let parameters = (ins "int64_t":$lanes);
}

def Cpu_TransposeAttr : Cpu_Attr<"Transpose"> {
  let summary = "For such a kernel that reads along `dim`: square tiles are turned in registers";
  let parameters = (ins "int64_t":$dim, "int64_t":$lanes);
}

def Cpu_PiecesAttr : Cpu_Attr<"Pieces"> {
  let summary = "For such a kernel that works on a concatenation: each piece has a loop of its own";
  let parameters = (ins "int64_t":$lanes);
}

def Cpu_VectorsAttr : Cpu_Attr<"Vectors"> {
  let summary = "For a kernel whose anchor leaves only the width of its vectors open";
  let parameters = (ins "int64_t":$lanes);
}

def Cpu_ReduceAttr : Cpu_Attr<"Reduce"> {
  let summary = "Vectors run along the input's `dim`, or along none for -1";
  let description = [{
    Unless `strip` is 0, that many neighbouring results share the loads of their windows. With
    `unrolled`, a window is written out without loops.
  }];
  let parameters = (ins "int64_t":$dim, "int64_t":$lanes, "int64_t":$strip, "bool":$unrolled);
}

def Cpu_MatmulAttr : Cpu_Attr<"Matmul"> {
  let summary = "A task multiplies a block of tiles by a group of `panels`";
  let description = [{
    The depth is taken in slabs of at most `depth_block` elements, `unroll` steps to an iteration.
    A block has up to `most_tiles` tiles, and down to `least_tiles` if tasks are few. From
    `halved_from` rows on, unless that is 0, the blocks are even in number. With `packing`, the
    panels are wider or deeper than the microkernel's own, because another CPU reads them too.
  }];
  let parameters = (ins StringRefParameter<>:$microkernel, "int64_t":$depth_block,
                        "int64_t":$unroll, "int64_t":$panels, "int64_t":$most_tiles,
                        "int64_t":$least_tiles, "int64_t":$halved_from,
                        OptionalParameter<"::kiln::exec::PackingAttr">:$packing);
}

def Cpu_AttentionAttr : Cpu_Attr<"Attention"> {
  let summary = "The microkernels of the two products, and the `tiles` of queries in a task";
  let parameters = (ins StringRefParameter<>:$keys, StringRefParameter<>:$values, "int64_t":$tiles);
}

//===-- Ops -------------------------------------------------------------------------------------

class Cpu_Op<string mnemonic, list<Trait> traits, list<string> answers>
    : Op<Cpu_Dialect, mnemonic, traits # [Pure, Kiln_Anchor, Kiln_Answers<answers>]> {
  let results = (outs Kiln_Tensor:$result);
  let hasVerifier = 1;
  string types = Kiln_Types;
}

def Cpu_ToWinogradOp : Cpu_Op<"to_winograd", [Kiln_Reformats], ["rereads"]> {
  let summary = "Cuts `[N, H, W, C]` into tiles, and transforms each for a 3x3 convolution";
  let description = [{
    Tiles are `tile + 2` pixels wide and `tile` apart, and cover the input exactly. The result is
    `[tiles, (tile + 2)², C]`. With `filter`, each of the `N` images is one 3x3 filter.

    ```mlir
    %1 = cpu.to_winograd %0 tile 2 : (tensor<1x6x4x8xf32>) -> tensor<2x16x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, I64Attr:$tile, UnitAttr:$filter);
  let assemblyFormat = "(`filter` $filter^)? $input `tile` $tile" # types;
}

def Cpu_FromWinogradOp
    : Cpu_Op<"from_winograd", [Kiln_TakesEpilogue], ["rereads", "seldomReads"]> {
  let summary = "Turns products of transformed tiles into a convolution's `[N, H, W, F]`";
  let description = [{
    The tiles at the bottom and the right may overhang the result.

    The transforms spread a NaN, an infinity or the rounding error of a large value over a whole
    tile. Such a tile is computed again, directly, from the convolution's unpadded `[N, H, W, C]`
    `image` and its transformed `[(tile + 2)², F, C]` `filter`.

    ```mlir
    %3 = cpu.from_winograd %0 of %1, %2 tile 2
        : (tensor<2x16x8xf32>, tensor<1x3x2x5xf32>, tensor<16x8x5xf32>) -> tensor<1x3x2x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_Tensor:$image, Kiln_Tensor:$filter, I64Attr:$tile);
  let assemblyFormat = "$input `of` $image `,` $filter `tile` $tile" # types;
}

def Cpu_AttendInPartsOp : Cpu_Op<"attend_in_parts", [], ["flops", "kernelName"]> {
  let summary = "A `kiln.attention` of few queries, with the keys shared out among parts";
  let description = [{
    The operands are as for that op, with at least one dimension of heads, but each may have any
    float dtype up to `f32`. Every `group` neighbouring heads have the same keys and values. The
    result is `[batch..., L, P, E + 2]`: for each part the weighted sums, the largest score and the
    total weight.

    ```mlir
    %3 = cpu.attend_in_parts %0, %1, %2 group 3 scale 0.5
        : (tensor<6x1x8xf32>, tensor<6x99x8xf16>, tensor<6x99x8xf16>) -> tensor<6x1x4x10xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$query, Kiln_Tensor:$key, Kiln_Tensor:$value,
                       Optional<Kiln_Tensor>:$bias, I64Attr:$group, F64Attr:$scale,
                       UnitAttr:$hides);
  let assemblyFormat = "$query `,` $key `,` $value (`bias` $bias^)? (`hides` $hides^)? "
                       "`group` $group `scale` $scale" # types;
  let extraClassDeclaration = [{
    /// The narrowest vectors that its rows hold, and the most queries that share their keys.
    static constexpr int64_t kLeastLanes = 4, kMostRows = 16;
  }];
}

def Cpu_JoinPartsOp : Cpu_Op<"join_parts", [Kiln_TakesEpilogue], ["rereads"]> {
  let summary = "Finishes a `cpu.attend_in_parts`";
  let description = [{
    Where `safe` holds, a query with no weights gets zeros.

    ```mlir
    %4 = cpu.join_parts %3 safe <1> : (tensor<6x1x4x10xf32>) -> tensor<6x1x8xf32>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Kiln_SizeAttr:$safe);
  let assemblyFormat = "$input `safe` $safe" # types;
}

def Cpu_SelectOp : Cpu_Op<"select", [], []> {
  let summary = "Some of a `kiln.argsort`, found without sorting the rest";
  let description = [{
    It gives the first positions of each row in order, or with `rank`, the one that has that rank.
    A rank out of range counts as the nearest.

    ```mlir
    %2 = cpu.select %0 : (tensor<2x999xf32>) -> tensor<2x5xi64>
    %3 = cpu.select %0 rank %1 : (tensor<2x999xf32>, tensor<2x1xi64>) -> tensor<2x1xi64>
    ```
  }];
  let arguments = (ins Kiln_Tensor:$input, Optional<Kiln_Tensor>:$rank, UnitAttr:$descending);
  let assemblyFormat = "(`descending` $descending^)? $input (`rank` $rank^)?" # types;
}
