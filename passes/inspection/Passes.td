include "mlir/Pass/PassBase.td"

def DescribeGraphPass : Pass<"kiln-describe-graph", "::mlir::ModuleOp"> {
  let summary = "Print the ops and values of any stage as one line of JSON";
  let description = [{
    This is what `kiln.graph` reads. Its layout may change from one release to the next.
  }];
}

def ExtractWeightsPass : Pass<"kiln-extract-weights", "::mlir::ModuleOp"> {
  let summary = "Leave one method, which returns some values that need no input";
  let description = [{
    Compiling and running it folds those values, as `kiln.graph` does. `bf16` is widened to `f32`.
  }];
  let options = [
    ListOption<"numbers", "values", "unsigned", "Their numbers, from `--kiln-describe-graph`">
  ];
}
