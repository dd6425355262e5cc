#include "lib/Runtime/Cuda/Batch.h"

#include "lib/Runtime/Base/Checksum.h"

namespace kiln::runtime::cuda {

KernelNode Batch::Command::asKernel(std::vector<void *> &parameters) const {
  parameters.clear();
  for (const uint64_t &argument : words.subspan(1))
    parameters.push_back(const_cast<uint64_t *>(&argument));
  return {.function = kernel->function,
          .grid = {unsigned(words[0]), 1, 1},
          .block = {kernel->threads, 1, 1},
          .sharedBytes = kernel->sharedBytes,
          .parameters = parameters.data()};
}

CopyNode Batch::Command::asCopy() const {
  return {.from = {.device = words[1]}, .to = {.device = words[0]}, .bytes = words[2]};
}

void Batch::addLaunch(const Program::Kernel &kernel, unsigned blocks,
                      std::span<const uint64_t> arguments) {
  words.push_back(blocks);
  words.insert(words.end(), arguments.begin(), arguments.end());
  ends.push_back(words.size());
  kernels.push_back(&kernel);
}

void Batch::addCopy(Address to, Address from, size_t bytes) {
  words.insert(words.end(), {to, from, bytes});
  ends.push_back(words.size());
  kernels.push_back(nullptr);
}

void Batch::clear() {
  kernels.clear();
  words.clear();
  ends.clear();
}

Batch::Command Batch::operator[](size_t index) const {
  const Program::Kernel *kernel = kernels[index];
  size_t start = index ? ends[index - 1] : 0;
  return {.kernel = kernel,
          .overlaps = kernel && kernel->overlaps && index > 0 && kernels[index - 1],
          .words = std::span(words).subspan(start, ends[index] - start)};
}

uint64_t Batch::hash() const { return checksum(std::as_bytes(std::span(words))); }

} // namespace kiln::runtime::cuda
