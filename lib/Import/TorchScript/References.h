// What the references to the two kinds of file share.
#pragma once

#include "lib/Import/ModuleBuilder.h"
#include "lib/Import/Reference.h"
#include "lib/Import/TorchScript/TorchModel.h"

#include "llvm/Support/MemoryBuffer.h"

namespace kiln {

class TorchReference : public Reference {
public:
  void run(size_t method, llvm::ArrayRef<runtime::TensorView> inputs,
           llvm::function_ref<void(const runtime::TensorView &)> receive) final;
  void nudge(int direction) final;

protected:
  TorchReference();

  virtual const ImportOptions &options() const = 0;
  virtual llvm::ArrayRef<BoundInput> inputsOf(size_t method) const = 0;
  virtual c10::IValue call(size_t method, llvm::ArrayRef<c10::IValue> inputs) = 0;
  virtual std::vector<at::Tensor> parameters() const = 0;

private:
  int nudgeOfInputs = 0;
};

std::unique_ptr<Reference> referenceToScript(TorchModel model, const ImportOptions &options,
                                             mlir::MLIRContext &context);
std::unique_ptr<Reference> referenceToExport(std::unique_ptr<llvm::MemoryBuffer> file,
                                             const ImportOptions &options,
                                             mlir::MLIRContext &context);

} // namespace kiln
