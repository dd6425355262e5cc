include "mlir/Pass/PassBase.td"

def HoistWeightsPass : Pass<"kiln-hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Move work that depends on parameters alone out of the methods";
  let description = [{
    Each value that a method needs becomes a `kiln.weight` with a function that prepares it. The
    compiler runs those functions, and the artifact keeps them so that other parameters can be
    bound later. Work that only makes data larger, such as a broadcast, stays in the method. A
    gather from a table that is also packed reads the packed copy, so a tied embedding is stored
    once.
  }];
}

def FusePass : Pass<"kiln-fuse", "::mlir::ModuleOp"> {
  let summary = "Group ops into kernels";
  let description = [{
    A kernel has at most one anchor, such as a matmul or a softmax. Elementwise work, gathers and
    padding join the kernel that uses them unless it would compute them twice; views and constants
    join every kernel that uses them. Each kernel becomes a private function, equal kernels share
    one, and the methods are left with `kiln.launch`.
  }];
}

def PlanMemoryPass : Pass<"kiln-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Give each kernel's result a place in memory";
  let description = [{
    A result that is returned is written straight to its output. The others share the slots of one
    arena, by liveness; a slot's size is an expression in the inputs' named sizes. A result whose
    size is not known when the call starts gets a buffer that grows on demand. An insertion into
    a tensor that a loop carries is done in place.
  }];
}
