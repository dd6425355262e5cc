#include "passes/targets/cpu/Nibbles.h"

#include "dialects/kiln/Ops.h"
#include "passes/targets/cpu/Tiles.h"

#include <numeric>

using namespace mlir;

namespace kiln::cpu {
namespace {

using Op = ExpandNibblesOp;

/// How far ahead of their use the nibbles are asked for.
constexpr int64_t kPrefetchBytes = 4096;

/// The part of one block that belongs to one vector of columns.
class BlockExpander {
public:
  BlockExpander(Emitter &emitter, exec::PackingAttr packing, int64_t vectorColumns, Value nibbles,
                Value bytes)
      : emitter(emitter), nibbles(nibbles), bytes(bytes), together(packing.getDepth()),
        width(vectorColumns * together), columns(packing.getColumns()) {}

  void emit() {
    for (int64_t first = 0; first < Op::kGroup; first += together) {
      Number pairs(emitter, emitter.reinterpret(load(Op::kHeader + first), factorType()));
      for (int64_t group : {0, 1}) {
        Number scaled = ((pairs >> 4 * static_cast<int>(group)) & 0x0f0f) * steps(group);
        Number values(emitter, emitter.reinterpret(scaled, emitter.getI8Type()));
        Run run = runFrom((group * Op::kGroup + first) * columns, width);
        emitter.store(values + offsets(group), bytes, run.position, run.lanes);
      }
    }
  }

private:
  /// No product passes 255, so a multiply of words serves for two bytes of a column.
  Type factorType() { return emitter.getIntegerType(together > 1 ? 16 : 8); }

  /// The vector that has byte `place` of each column.
  Value load(int64_t place) {
    Value &vector = loaded[place / together];
    Run run = runFrom(place / together * together * columns, width);
    if (!vector)
      vector = emitter.load(emitter.getI8Type(), nibbles, run.position, run.lanes);
    return vector;
  }

  int64_t laneOf(int64_t place, int64_t lane) const {
    return lane / together * together + place % together;
  }

  Number steps(int64_t group) {
    Value header = load(2 * group);
    Value words = emitter.shuffle(header, emitter.zero(header.getType()), width, [&](int64_t lane) {
      return lane % together % 2 == 0 ? laneOf(2 * group, lane) : width;
    });
    return {emitter, emitter.reinterpret(words, factorType())};
  }

  Number offsets(int64_t group) {
    Value header = load(2 * group + 1);
    return {emitter, emitter.shuffle(header, header, width,
                                     [&](int64_t lane) { return laneOf(2 * group + 1, lane); })};
  }

  Emitter &emitter;
  Value nibbles, bytes;
  /// A column has `together` bytes side by side, in vectors of `width`.
  int64_t together, width, columns;
  DenseMap<int64_t, Value> loaded;
};

} // namespace

void expandPanels(Emitter &emitter, exec::PackingAttr packing, int64_t lanes, Value nibbles,
                  Value bytes, const Size &blocks) {
  constexpr int64_t kLeastVectorBytes = 16;
  int64_t columns = packing.getColumns(), blockBytes = Op::kStoredBlock * columns;
  int64_t vectorColumns =
      std::gcd(columns, std::max(lanes, kLeastVectorBytes / packing.getDepth()));
  int64_t vectors = columns / vectorColumns;
  emitter.loop(blocks, [&](const Size &block) {
    emitter.loop(vectors, [&](const Size &vector) {
      int64_t share = blockBytes / vectors;
      Value ahead = emitter.advance(nibbles, block * blockBytes + vector * share + kPrefetchBytes);
      for (int64_t line = 0; line < share; line += kCacheLineBytes)
        prefetch(emitter, emitter.advance(ahead, line));
      Size column = vector * vectorColumns * packing.getDepth();
      BlockExpander(emitter, packing, vectorColumns,
                    emitter.advance(nibbles, block * blockBytes + column),
                    emitter.advance(bytes, block * Op::kBlock * columns + column))
          .emit();
    });
  });
}

} // namespace kiln::cpu
