// Launches and copies on the device that run one after another, with nothing between them.
#pragma once

#include "lib/Runtime/Cuda/Program.h"

namespace kiln::runtime::cuda {

class Batch {
public:
  /// A kernel for each command, and null for a copy. One graph can run all batches of an outline.
  using Outline = std::vector<const Program::Kernel *>;

  struct Command {
    const Program::Kernel *kernel;
    /// Whether it may start before the command in front of it has ended.
    bool overlaps;
    /// A kernel's blocks and then its arguments, or a copy's destination, source and size.
    std::span<const uint64_t> words;

    /// The result points into `parameters`, and into the batch.
    KernelNode asKernel(std::vector<void *> &parameters) const;
    CopyNode asCopy() const;
  };

  /// `arguments` has a word for each of the kernel's parameters.
  void addLaunch(const Program::Kernel &kernel, unsigned blocks,
                 std::span<const uint64_t> arguments);
  void addCopy(Address to, Address from, size_t bytes);
  void clear();

  size_t size() const { return kernels.size(); }
  Command operator[](size_t index) const;
  const Outline &outline() const { return kernels; }
  uint64_t hash() const;
  bool operator==(const Batch &) const = default;

private:
  Outline kernels;
  std::vector<uint64_t> words;
  /// Where the words of each command end.
  std::vector<size_t> ends;
};

} // namespace kiln::runtime::cuda
