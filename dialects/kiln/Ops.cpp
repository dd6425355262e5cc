#include "dialects/kiln/Ops.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

/// Never fails, since MLIR's builders and PDL would then abort. An op that is too malformed to have
/// a type gets any, and its verifier says what is wrong.
template <typename Op>
static LogicalResult inferResultType(MLIRContext *context, ValueRange operands,
                                     DictionaryAttr attributes, OpaqueProperties stored,
                                     SmallVectorImpl<Type> &types) {
  using Properties = typename Op::template InferredProperties<Op>;
  Properties properties = stored ? *stored.as<Properties *>() : Properties();
  if constexpr (Op::hasProperties())
    if (attributes)
      for (NamedAttribute attribute : attributes)
        Op::setInherentAttr(properties, attribute.getName(), attribute.getValue());
  Type type;
  if (!operands.empty() && llvm::all_of(operands.getTypes(), kiln::isCoreTensor))
    type = Op::resultType(typename Op::Adaptor(operands, attributes, properties));
  types.push_back(type ? type : kiln::tensorType({}, kiln::DType::F32, context));
  return success();
}

#define GET_OP_CLASSES
#include "dialects/kiln/Ops.cpp.inc"
