include "mlir/Pass/PassBase.td"

def SimplifyPass : Pass<"kiln-simplify", "::mlir::ModuleOp"> {
  let summary = "Apply the named graph rewrites until none matches";
  let description = [{
    Folds views and constants, moves work ahead of broadcasts, folds batch norm into convolutions
    and forms `kiln.attention`. A user's rewrites then run on the result, and Kiln's own run once
    more. `list` prints every rewrite with what it does.
  }];
  let options = [
    ListOption<"files", "rewrites", "std::string", "Files with a user's rewrites: PDLL, or saved from Python">,
    ListOption<"disabled", "disable", "std::string", "Rewrites to leave out">,
    Option<"list", "list", "bool", "false", "Print the rewrites and change nothing">,
    Option<"trace", "trace", "bool", "false", "Emit a remark for each rewrite applied">
  ];
}
