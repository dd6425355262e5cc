#ifndef KILN_BASE_TD
#define KILN_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Kiln_Dialect : Dialect {
  let name = "kiln";
  let cppNamespace = "::kiln";
  let summary = "A small core of tensor operations";
  let description = [{
    Operations on builtin ranked tensors, with value semantics and no implicit promotion or
    broadcasting. Only these reach a back end. Arithmetic on `f16` and `bf16` is done in `f32` and
    rounds once per operation.

    A size that is not fixed shows as `?`, and the type's encoding gives it as an expression in
    named symbols: `tensor<?x768xf32, #kiln.shape<"batch*seq", 768>>`. A function's arguments,
    `kiln.bind` and control flow define symbols.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasCanonicalizer = 1;
}

def Kiln_SizeAttr : AttrDef<Kiln_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "An integer expression in named symbols";
  let parameters = (ins "::kiln::Size":$value);
  let hasCustomAssemblyFormat = 1;
  let constBuilderCall = "::kiln::SizeAttr::get($_builder.getContext(), $0)";
  let returnType = "::kiln::Size";
  let convertFromStorage = "$_self.getValue()";
}

def Kiln_ShapeAttr : AttrDef<Kiln_Dialect, "Shape"> {
  let mnemonic = "shape";
  let summary = "A list of integer expressions in named symbols";
  let parameters = (ins "::kiln::Shape":$value);
  let hasCustomAssemblyFormat = 1;
  let constBuilderCall = "::kiln::ShapeAttr::get($_builder.getContext(), $0)";
  let returnType = "::kiln::Shape";
  let convertFromStorage = "$_self.getValue()";
}

def Kiln_Tensor : Type<CPred<"::kiln::isCoreTensor($_self)">,
    "ranked tensor of a Kiln dtype, with an expression for each `?`", "::mlir::RankedTensorType">;

class Kiln_Enum<string name, string summary, list<string> spellings>
    : I32EnumAttr<name, summary, !foreach(i, !range(spellings), I32EnumAttrCase<
        !toupper(!substr(spellings[i], 0, 1)) # !substr(spellings[i], 1), i, spellings[i]>)> {
  let cppNamespace = "::kiln";
}

// Functions.cpp says which dtypes each takes.
def Kiln_Function : Kiln_Enum<"Function", "elementwise function", [
  "neg", "abs", "not", "floor", "ceil", "round", "trunc", "sqrt", "exp", "expm1", "log", "log1p",
  "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh",
  "acosh", "atanh", "erf", "erfc", "lgamma", "sigmoid",
  "add", "sub", "mul", "div", "rem", "min", "max", "pow", "atan2", "hypot", "copysign",
  "nextafter", "and", "or", "xor", "shl", "shr",
  "eq", "ne", "lt", "le",
  "select"]>;

def Kiln_Combiner : Kiln_Enum<"Combiner", "way to combine two values",
  ["sum", "product", "min", "max"]>;

#endif
