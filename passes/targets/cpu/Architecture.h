#pragma once

#include "lib/Support/Registry.h"
#include "passes/targets/common/Arithmetic.h"
#include "passes/targets/cpu/Dialect.h"
#include "passes/targets/cpu/Microkernel.h"

#include "llvm/ADT/StringSet.h"

namespace kiln::cpu {

/// A family of CPUs. Each has a folder, and adds itself to `Architectures`.
class Architecture {
public:
  virtual ~Architecture() = default;

  /// As an artifact's manifest has it.
  virtual llvm::StringRef name() const = 0;

  /// Null for a CPU that is not of this family, which `native` may not be.
  virtual TargetAttr describe(llvm::StringRef cpu, mlir::MLIRContext *context) const = 0;
  /// What every CPU of the family can run.
  virtual TargetAttr baseline(mlir::MLIRContext *context) const = 0;
  /// Names to offer in place of an unknown one.
  virtual llvm::StringRef exampleNames() const = 0;
  /// Those that `portable` stands for.
  virtual llvm::SmallVector<llvm::StringRef> portableCpus() const { return {}; }
  virtual bool usesFeature(llvm::StringRef feature) const = 0;
  /// `target` without the features that only microkernels use, but for those in `used`.
  virtual TargetAttr requiring(TargetAttr target, const llvm::StringSet<> &used) const = 0;

  /// The table of the target's widest instruction set.
  virtual llvm::ArrayRef<Microkernel> microkernels(TargetAttr target) const = 0;
  /// The rows of a matmul whose arithmetic takes a core well longer than fetching the weights.
  virtual int64_t rowsToHideWeights(TargetAttr target) const = 0;
  /// The maker whose CPUs alone the target's schedules are meant for, or nothing.
  virtual llvm::StringRef vendorOf(TargetAttr target) const { return ""; }
  virtual bool convertsF16(TargetAttr target) const = 0;
  virtual bool roundsToBF16(TargetAttr target) const = 0;

  /// What LLVM needs to make machine code.
  virtual void initializeLlvm() const = 0;
  virtual llvm::StringRef triple() const = 0;
  virtual llvm::StringRef genericCpu() const = 0;

  /// Whether the compiler itself runs on one of the family.
  bool isHost() const;
};

using Architectures = Registry<Architecture>;

const Architecture *findArchitecture(llvm::StringRef name);
const Architecture &architectureOf(TargetAttr target);
/// Null for a name that no architecture knows.
TargetAttr findCpu(llvm::StringRef name, mlir::MLIRContext *context);

/// The target of a scheduled module, without the features that none of its kernels uses.
TargetAttr requiredBy(mlir::ModuleOp module);

/// Those that the target can run for these dtypes. Without `lhs`, for any left operand.
llvm::SmallVector<const Microkernel *> microkernelsFor(std::optional<DType> lhs, DType rhs,
                                                       DType sums, TargetAttr target);
/// The most products that one of them adds up in a lane. 0 if there is none.
int64_t largestGroup(DType lhs, DType rhs, DType sums, TargetAttr target);
/// `name` is from a legal schedule.
const Microkernel &microkernelNamed(llvm::StringRef name, TargetAttr target);

Arithmetic arithmeticFor(Emitter &emitter, TargetAttr target);

} // namespace kiln::cpu
