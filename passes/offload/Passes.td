include "mlir/Pass/PassBase.td"

def PartitionPass : Pass<"kiln-partition", "::mlir::ModuleOp"> {
  let summary = "Move the ops that a plugin's accelerator takes into functions";
  let description = [{
    Forms the fewest regions that make no cycle with the other ops. Each becomes a private function
    with the attribute `kiln.accelerator`, and a call. Work on weights alone stays outside, and its
    results are arguments with the attribute `kiln.weight`. Constants and broadcasts are copied
    into each region that uses them.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect"];
}

def OffloadPass : Pass<"kiln-offload", "::mlir::ModuleOp"> {
  let summary = "Have each accelerator compile its regions";
  let description = [{
    The bytes that come back for a region become a parameter, and each call of it a `kiln.extern`
    that reads them. A region that is declined is inlined. An op of a plugin's dialect that is left
    over is an error.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
}

def InlinePass : Pass<"kiln-inline", "::mlir::ModuleOp"> {
  let summary = "Replace each call by the body of its function";
  let description = [{
    A private function shares its caller's named sizes, and those that it defines are its own.
    Recursion is refused. An accelerator's regions stay functions, for `--kiln-offload`. The passes
    that narrow a graph or lay it out do this themselves.
  }];
}
