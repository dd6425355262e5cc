// Builds `ts` values from LibTorch's.
#pragma once

#include "dialects/ts/Ops.h"
#include "lib/Import/Arguments.h"
#include "lib/Import/Parameters.h"

namespace kiln {

mlir::Type convertType(const c10::TypePtr &type, mlir::MLIRContext *context);

class ValueBuilder : public mlir::ImplicitLocOpBuilder {
public:
  ValueBuilder(mlir::ModuleOp module, Parameters &parameters)
      : ImplicitLocOpBuilder(module.getLoc(), module.getContext()), parameters(parameters) {}

  /// A value that the graph spells out, or else that the attribute `holder` has.
  mlir::Value constant(const c10::IValue &value, std::optional<Slot> holder = std::nullopt);
  /// The value that an attribute was saved with.
  mlir::Value attribute(Slot slot);
  mlir::Value argument(const Argument &argument, mlir::func::FuncOp method);

  mlir::Value call(llvm::StringRef callee, mlir::ValueRange arguments, mlir::Type result);
  mlir::Value list(mlir::ValueRange items);
  mlir::Value tuple(mlir::ValueRange items, const c10::TupleType *type = nullptr);
  mlir::Value dict(mlir::ValueRange keysAndValues);
  mlir::Value object(const c10::ClassType &type);

private:
  mlir::Value tensor(const at::Tensor &tensor, std::optional<Slot> holder);
  mlir::Value instance(const c10::ivalue::Object &object, std::optional<Slot> holder);
  mlir::Value read(ParamOp param);
  mlir::Value literal(mlir::Attribute value) { return ts::ConstantOp::create(*this, value); }
  /// An operator that nothing defines, so that the value is an error only where it is reached.
  mlir::Value unsupported(const std::string &what);

  Parameters &parameters;
};

} // namespace kiln
