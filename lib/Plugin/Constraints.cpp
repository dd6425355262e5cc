#include "lib/Plugin/Constraints.h"

#include "kiln/plugin.h"

namespace kiln {

static llvm::StringMap<AddedConstraint> constraints;

void addConstraint(llvm::StringRef name, AddedConstraint holds) {
  if (!constraints.try_emplace(name, std::move(holds)).second)
    throw std::invalid_argument("the constraint '" + name.str() + "' has been added already");
}

const llvm::StringMap<AddedConstraint> &addedConstraints() { return constraints; }

} // namespace kiln
