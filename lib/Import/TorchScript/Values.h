// Builds `ts` values from LibTorch's.
#pragma once

#include "dialects/ts/Ops.h"
#include "lib/Import/TorchScript/Arguments.h"
#include "lib/Import/TorchScript/Parameters.h"

namespace kiln {

mlir::Type convertType(const c10::TypePtr &type, mlir::MLIRContext *context);

class ValueBuilder : public TsBuilder {
public:
  ValueBuilder(mlir::ModuleOp module, Parameters &parameters)
      : TsBuilder(module), parameters(parameters) {}

  /// A value that the graph spells out, or else that the attribute `holder` has.
  mlir::Value constant(const c10::IValue &value, std::optional<Slot> holder = std::nullopt);
  /// The value that an attribute was saved with.
  mlir::Value attribute(Slot slot);
  mlir::Value argument(const Argument &argument, mlir::func::FuncOp method);

  /// A named tuple, if `type` is one.
  mlir::Value tupleOf(mlir::ValueRange items, const c10::TupleType *type);
  mlir::Value object(const c10::ClassType &type);

private:
  /// `param` holds the elements of `saved`, or their pairs if it is complex.
  mlir::Value readAs(ParamOp param, const at::Tensor &saved);
  mlir::Value tensor(const at::Tensor &tensor, std::optional<Slot> holder);
  mlir::Value instance(const c10::ivalue::Object &object, std::optional<Slot> holder);

  Parameters &parameters;
};

} // namespace kiln
