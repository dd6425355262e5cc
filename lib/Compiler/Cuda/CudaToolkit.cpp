#include "lib/Compiler/Cuda/CudaToolkit.h"

#include "lib/Compiler/MachineCode.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace kiln {
namespace {

SmallVector<std::string> toolkitRoots() {
  if (std::string home = sys::Process::GetEnv("CUDA_HOME").value_or(""); !home.empty())
    return {home};
  SmallVector<std::string> roots;
  SmallString<128> ptxas;
  if (ErrorOr<std::string> found = sys::findProgramByName("ptxas");
      found && !sys::fs::real_path(*found, ptxas))
    roots.push_back(sys::path::parent_path(sys::path::parent_path(ptxas)).str());
  roots.append({"/usr/local/cuda", "/usr/lib/cuda", "/opt/cuda"});
  return roots;
}

Expected<std::string> findInToolkit(StringRef file) {
  SmallVector<std::string> roots = toolkitRoots();
  for (const std::string &root : roots)
    if (std::string path = root + "/" + file.str(); sys::fs::exists(path))
      return path;
  return createStringError("--target cuda needs " + file +
                           " of the CUDA Toolkit, which is not in " + join(roots, ", ") +
                           ": set CUDA_HOME, or run pip install nvidia-cuda-nvcc and set it to "
                           "site-packages/nvidia/cu13");
}

} // namespace

Expected<std::string> findLibdevice() { return findInToolkit("nvvm/libdevice/libdevice.10.bc"); }
Expected<std::string> findPtxas() { return findInToolkit("bin/ptxas"); }

Expected<std::string> assemblePtx(StringRef ptx, StringRef architecture) {
  Expected<std::string> ptxas = findPtxas();
  if (!ptxas)
    return ptxas;
  return convertThroughFiles(
      ptx, [&](const std::string &input, const std::string &output) -> Error {
        std::string log = output + ".log";
        FileRemover removeLog(log);
        std::string problem;
        int status =
            sys::ExecuteAndWait(*ptxas, {*ptxas, "-arch", architecture, input, "-o", output},
                                std::nullopt, {"", log, log}, 0, 0, &problem);
        if (status == 0)
          return Error::success();
        if (auto printed = MemoryBuffer::getFile(log))
          problem += (*printed)->getBuffer().take_front(2000).rtrim();
        return createStringError(*ptxas + " failed (Kiln needs CUDA 12.1 or later): " + problem);
      });
}

} // namespace kiln
