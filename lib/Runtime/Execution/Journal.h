// What a call has overwritten in its states and inputs.
#pragma once

#include "lib/Runtime/Execution/Budget.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace kiln::runtime {

/// It takes time in proportion to what is saved, and memory of at most thrice each tensor's size.
class Journal {
public:
  /// Saves `run` elements from each of `offsets` on, unless they are not all within the tensor.
  void preserve(std::span<std::byte> tensor, std::span<const int64_t> offsets, size_t run,
                size_t elementBytes, Budget &budget);
  /// The tensor that was at `from` is now at `to`.
  void follow(const std::byte *from, std::byte *to);

  /// Puts everything back.
  void undo() noexcept;
  /// Forgets everything, but keeps its memory for the next call.
  void clear() noexcept { used = 0; }
  /// While it holds nothing: gives back its larger pieces of memory.
  void shrink() noexcept;

private:
  struct Piece {
    size_t offset, bytes;
  };
  struct Tensor {
    void save(Piece piece, Budget &budget);

    std::byte *memory = nullptr;
    std::vector<Piece> pieces;
    std::vector<std::byte> contents;
    /// Once all of it has been saved, later writes need nothing.
    bool isWhole = false;
  };

  Tensor &tensorAt(std::byte *memory);

  std::vector<Tensor> tensors;
  size_t used = 0;
};

} // namespace kiln::runtime
