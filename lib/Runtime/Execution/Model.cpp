#include "lib/Runtime/Execution/Model.h"

#include "lib/Runtime/Execution/Host.h"

namespace kiln::runtime {

Model::Model(Artifact artifact) : contents(std::move(artifact)) {
  requireTarget(manifest());
  code = std::make_shared<SharedObject>(contents.code.bytes);
  for (const auto &method : manifest().methods)
    entries.push_back(code->entry(method->symbol));
  for (const SharedBytes &weight : contents.weights)
    weightAddresses.push_back(weight.bytes.data());
  if (manifest().gpu) {
    program = std::make_shared<cuda::Program>(contents);
    weightAddresses = program->weightAddresses;
  }
}

} // namespace kiln::runtime
