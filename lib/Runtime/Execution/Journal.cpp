#include "lib/Runtime/Execution/Journal.h"

#include <algorithm>

namespace kiln::runtime {

void Journal::Tensor::save(Piece piece, Budget &budget) {
  budget.spend(piece.bytes + sizeof piece);
  // If memory runs out, the two must still agree.
  pieces.push_back({piece.offset, 0});
  contents.insert(contents.end(), memory + piece.offset, memory + piece.offset + piece.bytes);
  pieces.back() = piece;
}

Journal::Tensor &Journal::tensorAt(std::byte *memory) {
  for (Tensor &tensor : std::span(tensors).first(used))
    if (tensor.memory == memory)
      return tensor;
  tensors.resize(std::max(tensors.size(), used + 1));
  Tensor &tensor = tensors[used++];
  tensor.memory = memory;
  tensor.pieces.clear();
  tensor.contents.clear();
  tensor.isWhole = false;
  return tensor;
}

void Journal::preserve(std::span<std::byte> memory, std::span<const int64_t> offsets, size_t run,
                       size_t elementBytes, Budget &budget) {
  size_t elements = memory.size() / elementBytes;
  if (run == 0 || run > elements)
    return;
  Tensor &tensor = tensorAt(memory.data());
  if (tensor.isWhole)
    return;
  size_t taken = tensor.contents.size() + tensor.pieces.size() * sizeof(Piece);
  if (taken >= memory.size() ||
      offsets.size() > (memory.size() - taken) / (run * elementBytes + sizeof(Piece))) {
    tensor.save({0, memory.size()}, budget);
    tensor.isWhole = true;
    return;
  }
  for (int64_t offset : offsets)
    if (size_t(offset) <= elements - run)
      tensor.save({offset * elementBytes, run * elementBytes}, budget);
}

void Journal::follow(const std::byte *from, std::byte *to) {
  for (Tensor &tensor : std::span(tensors).first(used))
    if (tensor.memory == from)
      tensor.memory = to;
}

void Journal::undo() noexcept {
  for (Tensor &tensor : std::span(tensors).first(used)) {
    const std::byte *saved = tensor.contents.data() + tensor.contents.size();
    for (auto piece = tensor.pieces.rbegin(); piece != tensor.pieces.rend(); ++piece) {
      saved -= piece->bytes;
      std::copy_n(saved, piece->bytes, tensor.memory + piece->offset);
    }
  }
  clear();
}

void Journal::shrink() noexcept {
  constexpr size_t kWorthFreeing = size_t{64} << 10;
  for (Tensor &tensor : tensors)
    if (tensor.contents.capacity() >= kWorthFreeing)
      tensor = {};
}

} // namespace kiln::runtime
