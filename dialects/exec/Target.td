#ifndef EXEC_TARGET_TD
#define EXEC_TARGET_TD

include "mlir/IR/OpBase.td"

def Exec_Target : AttrInterface<"Target"> {
  let cppNamespace = "::kiln::exec";
  let description = [{
    The hardware that a module is laid out for. The passes that all targets share ask it these
    questions, and know nothing else of it.
  }];
  let methods = [
    InterfaceMethod<"The target that prepares this one's weights, on any machine that binds them.",
      "::kiln::exec::Target", "host">,
    InterfaceMethod<[{
        Where an anchor reads `operand` straight from memory: the use, at or beyond its views and
        padding, that must be a stored tensor. Null where it computes the operand's elements.
      }], "::mlir::OpOperand *", "useInMemory", (ins "::mlir::OpOperand &":$operand)>,
    InterfaceMethod<[{
        Whether `operand` is so small that each block of an anchor's kernel computes all of it, once,
        to spare a launch.
      }], "bool", "stages", (ins "::mlir::OpOperand &":$operand), "", "return false;">,
    InterfaceMethod<"Whether the host program can read tensors where they are.",
      "bool", "sharesHostMemory", (ins), "", "return true;">,
    InterfaceMethod<"Whether the launch of one scheduled kernel should also run the next.",
      "bool", "joins", (ins "const ::kiln::exec::Link &":$link)>,
    InterfaceMethod<"Every legal schedule of a kernel.",
      "::kiln::exec::Candidates", "schedules", (ins "const ::kiln::exec::Kernel &":$kernel)>,
    InterfaceMethod<"How a legal schedule wants a matmul's right operand. Null for as it lies.",
      "::kiln::exec::PackingAttr", "packing", (ins "::mlir::Attribute":$schedule), "",
      "return {};">,
  ];
}

#endif
