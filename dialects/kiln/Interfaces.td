// What passes ask of an op on tensors, in this dialect or in one of a target's. Traits.h has the
// questions that are answered by yes or no.

#ifndef KILN_INTERFACES_TD
#define KILN_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Kiln_Interface<string name, list<Interface> bases = []> : OpInterface<name, bases> {
  let cppNamespace = "::kiln";
}

def Kiln_TensorOpInterface : Kiln_Interface<"TensorOpInterface"> {
  let description = "A pure op that computes tensors: one, unless it is an anchor.";
  let methods = [
    InterfaceMethod<"Twice the multiply-adds of a contraction.",
      "::kiln::Size", "flops", (ins), "", "return 0;">,
    InterfaceMethod<"Whether the op reads an element of the operand more than once.",
      "bool", "rereads", (ins "::mlir::OpOperand &":$operand), "", "return false;">,
    InterfaceMethod<"Whether the op reads only a small part of the operand, or seldom reads it.",
      "bool", "seldomReads", (ins "::mlir::OpOperand &":$operand), "", "return false;">,
    InterfaceMethod<"What to tell the user when the op meets bad data. Empty if it cannot.",
      "std::string", "faultMessage", (ins), "", "return {};">,
    InterfaceMethod<"What profiles call a kernel whose main op this is.",
      "::llvm::StringRef", "kernelName", (ins), "", "return $_op->getName().stripDialect();">,
  ];
}

def Kiln_InlinableOpInterface : Kiln_Interface<"InlinableOpInterface"> {
  let description = "Any one element is cheap to compute alone, so the op can join its users.";
  let methods = [
    InterfaceMethod<"Element `index` of the result.", "::mlir::Value", "computeElement",
      (ins "::kiln::ElementBuilder &":$elements, "const ::kiln::Index &":$index)>,
  ];
}

def Kiln_ViewOpInterface : Kiln_Interface<"ViewOpInterface"> {
  let description = "Only renumbers the elements of its operand, so it is free inside a kernel.";
  let methods = [
    InterfaceMethod<"Where element `index` of the result is in the operand.",
      "::kiln::Index", "sourceIndex", (ins "const ::kiln::Index &":$index)>,
  ];
}

def Kiln_StoredTensorInterface : Kiln_Interface<"StoredTensorInterface"> {
  let description = "A symbol that `kiln.read` can read.";
  let methods = [InterfaceMethod<"", "::mlir::Type", "storedType">];
}

class Kiln_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::kiln::trait"; }
def Kiln_Elementwise : Kiln_Trait<"Elementwise">;
def Kiln_Anchor : Kiln_Trait<"Anchor">;
def Kiln_TakesEpilogue : Kiln_Trait<"TakesEpilogue">;
def Kiln_Reformats : Kiln_Trait<"Reformats">;
def Kiln_Steers : Kiln_Trait<"Steers">;
def Kiln_Retired : Kiln_Trait<"Retired">;
def Kiln_AlwaysLow : Kiln_Trait<"AlwaysLow">;
def Kiln_FollowsOperands : Kiln_Trait<"FollowsOperands">;
def Kiln_NeverLow : Kiln_Trait<"NeverLow">;

def Kiln_Inlinable : DeclareOpInterfaceMethods<Kiln_InlinableOpInterface>;
def Kiln_View : DeclareOpInterfaceMethods<Kiln_ViewOpInterface>;
class Kiln_Answers<list<string> methods>
    : DeclareOpInterfaceMethods<Kiln_TensorOpInterface, methods>;

// Definitions that several ops share.
defvar Kiln_Types = " attr-dict `:` functional-type(operands, results)";
defvar Kiln_ElementOfView = [{
  ::mlir::Value $cppClass::computeElement(ElementBuilder &elements, const Index &index) {
    return elements.at(getInput(), sourceIndex(index));
  }
}];

#endif
