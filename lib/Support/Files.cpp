#include "lib/Support/Files.h"

#include "lib/Runtime/Base/AtomicFile.h"

namespace kiln {

llvm::Error writeError(const llvm::Twine &path, const llvm::Twine &reason) {
  return llvm::createStringError("cannot write '" + path + "': " + reason);
}

llvm::Error writeFile(const llvm::Twine &path, llvm::StringRef contents) {
  try {
    runtime::AtomicFile file(path.str());
    file.write(std::string_view(contents));
    file.commit();
    return llvm::Error::success();
  } catch (const std::exception &error) {
    return llvm::createStringError(error.what());
  }
}

} // namespace kiln
