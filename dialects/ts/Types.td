#ifndef KILN_TS_TYPES_TD
#define KILN_TS_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Ts_Dialect : Dialect {
  let name = "ts";
  let cppNamespace = "::kiln::ts";
  let summary = "What a TorchScript file says";
  let description = [{
    Tensors whose dtype and shape may be unknown, Python values, control flow, views and mutation.
    All of PyTorch's operators share `ts.op`, and the operator table gives them meaning, so a new
    operator needs no new op.

    Type inference evaluates the Python parts. What it leaves is fully typed, and steers with
    `ts.branch`, `ts.while` and `kiln.check`, whose conditions are expressions in named symbols.
  }];
  let dependentDialects = ["::kiln::KilnDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Ts_Type<string name, string spelling, string text> : TypeDef<Ts_Dialect, name> {
  let mnemonic = spelling;
  let summary = text;
}

def Ts_TensorType : Ts_Type<"Tensor", "tensor", "tensor"> {
  let description = [{
    `!ts.tensor` before type inference, and such as `!ts.tensor<["batch", 768], f32>` after it.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$core);
  let builders = [
    TypeBuilder<(ins), [{ return $_get($_ctxt, ::mlir::RankedTensorType()); }]>,
    TypeBuilder<(ins "::llvm::ArrayRef<::kiln::Size>":$shape, "::kiln::DType":$dtype), [{
      return $_get($_ctxt, ::kiln::tensorType(shape, dtype, $_ctxt));
    }]>
  ];
  let extraClassDeclaration = [{
    bool isKnown() const { return getCore() != nullptr; }
    ::kiln::Shape getShape() const { return ::kiln::shapeOf(getCore()); }
    ::kiln::DType getDType() const { return ::kiln::dtypeOf(getCore()); }
  }];
  let hasCustomAssemblyFormat = 1;
}

def Ts_IntType : Ts_Type<"Int", "int", "Python int">;
def Ts_FloatType : Ts_Type<"Float", "float", "Python float">;
def Ts_BoolType : Ts_Type<"Bool", "bool", "Python bool">;
def Ts_StrType : Ts_Type<"Str", "str", "Python string, or a device">;
def Ts_NoneType : Ts_Type<"None", "none", "None">;
def Ts_ListType : Ts_Type<"List", "list", "list">;
def Ts_TupleType : Ts_Type<"Tuple", "tuple", "tuple">;
def Ts_DictType : Ts_Type<"Dict", "dict", "dict">;
def Ts_AnyType : Ts_Type<"Any", "any", "optional, number or object">;

def Ts_Value : Type<CPred<"::mlir::isa<::kiln::ts::TsDialect>($_self.getDialect())">,
                    "value of a ts type">;
def Ts_KnownTensor : Type<And<[Ts_TensorType.predicate,
                               CPred<"::mlir::cast<::kiln::ts::TensorType>($_self).isKnown()">]>,
                          "tensor with a dtype and a shape", "::kiln::ts::TensorType">;

#endif
