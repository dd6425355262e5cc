// A plugin with a dialect, a pass that has an option, and two accelerators.
//
// `chip_run` takes its dialect's ops, and the ops and functions that CHIP_TAKES lists. A region's
// bytes are its ops' names, unless CHIP_DOES is `decline`, `throw` or `report`. `spare_run` takes
// those in SPARE_TAKES.

#include "kiln/plugin.h"

#include "mlir/Pass/Pass.h"

#include <cstdlib>

using namespace mlir;

namespace {

struct FusedOp : Op<FusedOp, OpTrait::OneResult, OpTrait::VariadicOperands> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FusedOp)
  using Op::Op;

  static StringRef getOperationName() { return "chip.fused"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

struct ChipDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChipDialect)

  explicit ChipDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ChipDialect>()) {
    addOperations<FusedOp>();
  }
  static StringRef getDialectNamespace() { return "chip"; }
};

struct Fuse : PassWrapper<Fuse, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Fuse)

  Fuse() = default;
  Fuse(const Fuse &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "chip-fuse"; }
  StringRef getDescription() const override { return "Turn a function into chip.fused"; }

  void runOnOperation() override {
    getOperation()->walk([&](kiln::MapOp op) {
      if (stringifyEnum(op.getFunction()) != function)
        return;
      IRRewriter rewriter(op);
      OperationState state(op.getLoc(), FusedOp::getOperationName(), op.getInputs(), op.getType());
      rewriter.replaceOp(op, rewriter.create(state));
    });
  }

  Option<std::string> function{*this, "function", llvm::cl::desc("The function to replace")};
};

StringRef setting(const char *name) { return std::getenv(name); }

StringRef nameOf(Operation *op) {
  auto map = dyn_cast<kiln::MapOp>(op);
  return map ? stringifyEnum(map.getFunction()) : op->getName().stripDialect();
}

bool isListed(Operation *op, const char *list) {
  return llvm::is_contained(llvm::split(setting(list), ','), nameOf(op));
}

std::optional<std::string> compile(func::FuncOp region) {
  StringRef behaviour = setting("CHIP_DOES");
  if (behaviour == "throw")
    throw std::runtime_error("out of tiles");
  if (behaviour == "report")
    region.front().front().emitError("the chip cannot do this");
  std::string names;
  for (Operation &op : region.front().without_terminator())
    names += nameOf(&op);
  // It is a copy, so Kiln can still compile a region that is declined.
  region.eraseBody();
  return behaviour == "decline" ? std::nullopt : std::optional(names);
}

} // namespace

KILN_PLUGIN() {
  kiln::addDialect<ChipDialect>();
  kiln::addGraphPass([] { return std::make_unique<Fuse>(); });
  kiln::addAccelerator(
      {"chip_run", [](Operation *op) { return isa<FusedOp>(op) || isListed(op, "CHIP_TAKES"); },
       compile});
  StringRef spare = setting("SPARE_SYMBOL");
  kiln::addAccelerator({spare.empty() ? "spare_run" : spare.str(),
                        [](Operation *op) { return isListed(op, "SPARE_TAKES"); }, compile});
}
