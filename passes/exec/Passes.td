include "mlir/Pass/PassBase.td"

def HoistWeightsPass : Pass<"kiln-hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Move work that depends on parameters alone out of the methods";
  let description = [{
    Each value that a method needs becomes an `exec.weight` with a function that prepares it. The
    compiler runs those functions, and the artifact keeps them so that other parameters can be
    bound later. Work that only makes data larger, such as a broadcast, stays in the method. A
    gather from a table that is also stored transposed reads that copy.
  }];
  let dependentDialects = ["::kiln::exec::ExecDialect"];
}

def FusePass : Pass<"kiln-fuse", "::mlir::ModuleOp"> {
  let summary = "Group ops into kernels";
  let description = [{
    A kernel has at most one anchor, such as a matmul or a softmax. Elementwise work, gathers and
    padding join the kernel that uses them unless it would compute them twice; views and constants
    join every kernel that uses them. An elementwise value that only later kernels share becomes a
    further result of the first. Equal kernels are one `exec.kernel`, and each function becomes an
    `exec.program` of dispatches. A write to a tensor that a loop carries, to a state or to an input
    is tied to it, and what an input or a state had there is preserved.
  }];
  let dependentDialects = ["::kiln::exec::ExecDialect"];
}

def SchedulePass : Pass<"kiln-schedule", "::mlir::ModuleOp"> {
  let summary = "Give each kernel the cheapest of its legal schedules";
  let description = [{
    The module's target lists and prices them. A kernel that has a schedule keeps it.
  }];
}

def PackPass : Pass<"kiln-pack", "::mlir::ModuleOp"> {
  let summary = "Store each matmul's right operand as its schedule wants it";
  let description = [{
    A weight is packed by the program that prepares it, and a gather from the same table then reads
    the packed copy, so a tied embedding is stored once. Any other operand is packed by the kernel
    that makes it, if that has no anchor and no other reader, or else by a kernel of its own.
  }];
}

def PlanMemoryPass : Pass<"kiln-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Give each kernel's result a place in memory";
  let description = [{
    A result that is returned is written straight to its output. The others share the buffers of one
    arena, by liveness; a buffer's size is an expression in the inputs' named sizes. A result whose
    size is not known when the call starts gets a buffer that grows on demand. Packing changes the
    sizes, so in a module with a target the two passes above are run first if they have not been.
  }];
}
