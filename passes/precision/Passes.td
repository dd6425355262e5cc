include "mlir/Pass/PassBase.td"

defvar OverrideOptions = [
  ListOption<"fp32Ops", "fp32-ops", "std::string", "Kinds of op that never go low">,
  ListOption<"halfOps", "half-ops", "std::string", "Kinds of op that always go low">,
  ListOption<"fp32Modules", "fp32-modules", "std::string", "Modules that stay in f32">,
  ListOption<"halfModules", "half-modules", "std::string",
             "Modules that go low despite a hazard or an enclosing f32 module">,
  Option<"report", "report", "bool", "false", "Emit a remark that says what went low">
];

def MixedPrecisionPass : Pass<"kiln-mixed-precision", "::mlir::ModuleOp"> {
  let summary = "Compute and store in half precision where that is safe";
  let description = [{
    Matmuls, convolutions, attention and lookups in large tables read half operands, and an op that
    follows its operands goes low where all its activations are. Known hazards stay in `f32`. Run it
    after `--kiln-simplify`, so that weights are folded before they are rounded. The module records
    the dtype, and a second run changes nothing.
  }];
  let options = [
    Option<"dtype", "dtype", "std::string", "\"f16\"", "f16 or bf16">,
    Option<"keepOutputDType", "keep-output-dtype", "bool", "true",
           "Give every output its original dtype">
  ] # OverrideOptions;
}

def QuantizePass : Pass<"kiln-quantize", "::mlir::ModuleOp"> {
  let summary = "Store weights as integers, and multiply in integers";
  let description = [{
    A matmul or a convolution with weights multiplies bytes, and a lookup reads them. Activations
    are quantized at run time, by `kiln.quantize_rows`. A convolution with the attribute
    `kiln.range`, which holds the least and the greatest value of each input channel, takes fixed
    scales from that. Attention and products of activations go to `bf16`. Hazards, options and a
    second run are as for `--kiln-mixed-precision`.
  }];
  let options = [
    Option<"bits", "bits", "int", "8", "8, or 4 to store the weights of matmuls as nibbles">
  ] # OverrideOptions;
}

def Narrow64BitPass : Pass<"kiln-narrow-64bit", "::mlir::ModuleOp"> {
  let summary = "Compute `i64` and `f64` in 32 bits";
  let description = [{
    Inputs, outputs, parameters and states keep their dtypes, and pass through checked casts. A
    constant that does not fit is an error. Sizes and addresses stay 64 bits wide.
  }];
}
