include "mlir/Pass/PassBase.td"

def FollowQuantizedPass : Pass<"kiln-follow-quantized", "::mlir::ModuleOp"> {
  let summary = "Say where PyTorch rounds its quantised tensors";
  let description = [{
    A quantised tensor is held as the real numbers that it stands for. This follows its scale and
    zero point through ordinary operators, and adds `kiln::requantize` where PyTorch would round a
    result, and where a layer needs the integers. A use that is not known to be right becomes an
    operator that is refused if it can be reached. `--kiln-infer-types` does this first.
  }];
}

def InferTypesPass : Pass<"kiln-infer-types", "::mlir::ModuleOp"> {
  let summary = "Give every value a dtype and a shape, by partial evaluation";
  let description = [{
    Runs each method on what is known at compile time: dtypes, ranks, sizes, attributes and
    constants. Python's lists, dicts, objects, strings and arithmetic are worked out, dead branches
    go, and short fixed loops are unrolled. What is left is calls on typed tensors, `ts.branch`,
    `ts.while` and `kiln.check`. An attribute that changes becomes `kiln.state`, and a method's
    results are flattened, with their structure in `kiln.nesting`.

    Every unsupported operator that can be reached is reported in one run. A method that already
    has `kiln.nesting` is left alone.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
}

def PromoteScalarsPass : Pass<"kiln-promote-scalars", "::mlir::ModuleOp"> {
  let summary = "Turn Scalar overloads and implicit promotion into tensor operands and casts";
  let description = [{
    Applies PyTorch's promotion rule to each call. A Python scalar operand becomes a 0-dim tensor,
    and a tensor of another dtype goes through `aten::to`. An in-place call that computes in a
    wider dtype than its target becomes a plain call and `aten::copy_`. The pass ends by checking
    that the operands of every call have the one dtype that it works in.
  }];
}

def DedupParamsPass : Pass<"kiln-dedup-params", "::mlir::ModuleOp"> {
  let summary = "Leave one parameter, and one value per method, for each distinct weight";
  let description = [{
    Tied weights become one `kiln.param` that has all their names. Unnamed constants with equal
    contents merge, unless one may be written to. Named parameters that merely hold equal values
    stay apart, since they can be given different ones later.
  }];
}

def FunctionalizePass : Pass<"kiln-functionalize", "::mlir::ModuleOp"> {
  let summary = "Remove writes to tensors";
  let description = [{
    An in-place call becomes a plain one. A write through a view becomes `ts.write_back`, and other
    views are taken again from the new value. Branches and loops carry what they write. A written
    input becomes a result marked `kiln.writes`, and a written buffer becomes `kiln.state`.

    Where two tensors may or may not share memory, reading one after a write to the other is
    refused.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
}

def DifferentiatePass : Pass<"kiln-differentiate", "::mlir::ModuleOp"> {
  let summary = "Replace `torch.autograd.grad` with the calls that compute its results";
  let description = [{
    Goes back from the outputs to the inputs, and adds a `kiln::pull_back` for each call between
    them. That expands to the derivative of the core ops which the call expands to, so an operator
    needs no derivative of its own. A run-time branch gets a second one, which repeats its work. A
    loop that is not unrolled is refused.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
}

def TsToCorePass : Pass<"kiln-ts-to-core", "::mlir::ModuleOp"> {
  let summary = "Expand every operator into the kiln dialect";
  let description = [{
    Runs the same definitions that type inference ran, and keeps the core ops that they build. A
    run-time check that an earlier one implies is left out. Indices and integer divisors get a check
    of their own where the result is not all read, unless they are provably valid.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
}
