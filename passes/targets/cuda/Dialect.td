include "dialects/exec/Target.td"
include "mlir/IR/AttrTypeBase.td"

def Cuda_Dialect : Dialect {
  let name = "cuda";
  let cppNamespace = "::kiln::cuda";
  let summary = "An NVIDIA GPU, and the schedules of its kernels";
  let dependentDialects = ["::kiln::cpu::CpuDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Cuda_Attr<string name, list<Trait> traits = []> : AttrDef<Cuda_Dialect, name, traits> {
  let mnemonic = !tolower(name);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Cuda_TargetAttr : Cuda_Attr<"Target", [DeclareAttrInterfaceMethods<Exec_Target,
    ["stages", "sharesHostMemory"]>]> {
  let summary = "What schedules and machine code need to know of a GPU";
  let description = [{
    Code runs on the architecture of that `capability`, and unless it is `exact`, on every later
    one. With `tf32`, `f32` matmuls and convolutions round their operands for the tensor cores.
    `cpu` runs the host programs, and if the GPU is `simulated`, the kernels too.
  }];
  let parameters = (ins "int64_t":$capability, "bool":$tf32, "bool":$simulated,
                        "::kiln::cpu::TargetAttr":$cpu,
                        DefaultValuedParameter<"bool", "false">:$exact);
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Such as `sm_80` or `sm_90a`.
    std::string architecture() const;
    /// The version of PTX to write, times ten.
    int64_t ptxVersion() const;
    /// Of a large GPU of the architecture: the blocks that it takes to occupy it.
    int64_t multiprocessors() const;
    /// The shared memory that a block may have, wherever the code runs.
    int64_t mostSharedBytes() const;
    /// Whether blocks may form clusters, and a kernel start before the one ahead of it ends.
    bool hasClusters() const { return getCapability() >= 90; }
    /// Whether four warps can multiply as one, with `wgmma`.
    bool hasWarpgroups() const { return getExact(); }
  }];
}

//===-- Schedules -------------------------------------------------------------------------------
// A block has `threads` threads, each of which holds vectors of `lanes` elements. A `group` of
// neighbouring threads works on one row or one result.

def Cuda_LoopsAttr : Cuda_Attr<"Loops"> {
  let summary = "For a kernel with no anchor: each thread stores one vector";
  let parameters = (ins "int64_t":$lanes, "int64_t":$threads);
}

def Cuda_TransposeAttr : Cuda_Attr<"Transpose"> {
  let summary = "The same, with each warp on a patch that reaches along `dim` as well";
  let parameters = (ins "int64_t":$dim, "int64_t":$lanes);
}

def Cuda_RowsAttr : Cuda_Attr<"Rows"> {
  let summary = "For work on rows, and for a matmul of few rows, in which a group takes a column";
  let parameters = (ins "int64_t":$lanes, "int64_t":$group, "int64_t":$threads);
}

def Cuda_ReduceAttr : Cuda_Attr<"Reduce"> {
  let summary = "Vectors run along the input's `dim`. With `unrolled`, a window has no loop";
  let parameters = (ins "int64_t":$dim, "int64_t":$lanes, "int64_t":$group, "int64_t":$threads,
                        "bool":$unrolled);
}

def Cuda_ScatterAttr : Cuda_Attr<"Scatter"> {
  let summary = "Updates that may meet go in order, or an atomic maximum finds the `latest`";
  let parameters = (ins "bool":$latest, "int64_t":$lanes, "int64_t":$threads);
}

def Cuda_MatmulAttr : Cuda_Attr<"Matmul"> {
  let summary = "A block makes one `tile`, or one of `large` in a call that has enough of those";
  let description = [{
    A tile is named as in `64x96w/4:3`: rows and columns; `w` if it uses `wgmma`; if blocks share
    the depth, how many; and the slabs that shared memory holds at once.
  }];
  let parameters = (ins StringRefParameter<>:$tile, StringRefParameter<"", "\"\"">:$large);
}

def Cuda_AttentionAttr : Cuda_Attr<"Attention"> {
  let summary = "A block takes some `queries`, and goes through that many `keys` at a time";
  let description = "With `splits`, so many blocks of a cluster take turns at the keys.";
  let parameters = (ins "int64_t":$queries, "int64_t":$keys, "int64_t":$warps_down,
                        DefaultValuedParameter<"int64_t", "1">:$splits);
}
