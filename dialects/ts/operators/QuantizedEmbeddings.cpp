// Tables whose rows are stored in 8, 4 or 2 bits, each with a scale and an offset. Only the rows
// that are looked up are widened.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Quantization.h"

namespace kiln::ts {
namespace {

/// The `f32` values of the floats whose little-endian bytes are the last dimension: 4, or 2.
Tensor floatsFromBytes(const Tensor &bytes) {
  using enum Function;
  int64_t width = bytes.size(-1).constantTerm();
  int64_t fractionBits = width == 4 ? 23 : 10, mostExponent = width == 4 ? 255 : 31;
  Tensor bits = map(Shl, bytes.to(DType::I64), arange(width) * 8).sum({-1}, false);
  Tensor fraction = bits & tensorOf((int64_t{1} << fractionBits) - 1);
  Tensor exponent = map(Shr, bits, tensorOf(fractionBits)) & tensorOf(mostExponent);
  Tensor digits = where(eq(exponent, 0), fraction, fraction + tensorOf(int64_t{1} << fractionBits));
  Tensor power = maximum(exponent, 1) - tensorOf(mostExponent / 2 + fractionBits);
  Tensor size = (digits.to(DType::F64) * map(Pow, 2, power.to(DType::F64))).to(DType::F32);
  size = where(eq(exponent, tensorOf(mostExponent)),
               where(eq(fraction, 0), full({}, INFINITY, DType::F32), NAN), size);
  return where(ge(bytes.at(-1, width - 1), 128), -size, size);
}

/// A row holds its levels, lowest bits first, and then its scale and its offset.
class PackedTable {
public:
  PackedTable(const Tensor &rows, int64_t bits) : rows(rows), bits(bits) {
    requireRank(rows, 2, "the table");
    if (rows.dtype() != DType::U8)
      reject("a packed table must be u8, not " + nameOf(rows.dtype()));
    require(lessOrEqual(0, levelBytes()), "a packed row of {0} bytes is too short", {rows.size(1)});
  }

  Size length() const { return rows.size(0); }

  Tensor lookUp(const Tensor &indices) const {
    requireIndexDType(indices);
    auto parameter = [&](int64_t which) {
      Tensor bytes = rows.slice(1, levelBytes() + which * floatBytes(), floatBytes());
      return floatsFromBytes(bytes).take(0, indices).unsqueeze(-1);
    };
    Tensor levels = rows.slice(1, 0, levelBytes()).take(0, indices);
    if (bits < 8) {
      Tensor shifts = (arange(8 / bits) * tensorOf(bits)).to(DType::U8);
      levels = (map(Function::Shr, levels.unsqueeze(-1), shifts) & ((1 << bits) - 1)).flatten(-2);
    }
    return levels.to(DType::F32) * parameter(0) + parameter(1);
  }

private:
  int64_t floatBytes() const { return bits == 8 ? 4 : 2; }
  Size levelBytes() const { return rows.size(1) - 2 * floatBytes(); }

  Tensor rows;
  int64_t bits;
};

void refusePruned(bool isPruned) {
  if (isPruned)
    unsupported("a pruned table of embeddings");
}

/// PyTorch sums the bags, whatever the mode.
Tensor sumBags(const PackedTable &table, const Tensor &indices, const OptionalTensor &offsets,
               const OptionalTensor &factors, bool offsetsEnd) {
  requireMostRank(indices, 2);
  if (indices.rank() == 2) {
    if (offsets || offsetsEnd)
      unsupported("offsets for a matrix of indices");
    Tensor rows = table.lookUp(indices);
    if (factors)
      rows = rows * call("reshape", *factors, indices.shape()).to(DType::F32).unsqueeze(-1);
    return rows.sum({1}, false);
  }
  if (!offsets)
    reject("a vector of indices needs offsets");
  return call<Datum>("embedding_bag", table.lookUp(indices), arange(indices.size(0)), *offsets,
                     false, 0, false, factors, offsetsEnd)
      .parts()
      .front()
      .tensor();
}

} // namespace

void defineQuantizedEmbeddings(OperatorTable &table) {
  using Width = std::pair<const char *, int64_t>;
  for (auto [name, bits] : {Width{"byte", 8}, {"4bit", 4}, {"2bit", 2}}) {
    std::string width = name;
    std::string bag = "quantized::embedding_bag_" + width;
    table.defineDense(bag + "_unpack", [bits](Tensor rows) {
      PackedTable packed(rows, bits);
      return packed.lookUp(arange(packed.length()));
    });
    // A module's table is in an object, which the importer replaces with the rows.
    table.defineDense(bag + (bits == 2 ? "_rowwise_offsets" : "{,_rowwise_offsets}"),
                      [bits](Tensor rows, Tensor indices, OptionalTensor offsets, Ignored, Ignored,
                             bool isPruned, OptionalTensor factors, Ignored, bool offsetsEnd) {
                        refusePruned(isPruned);
                        return sumBags({rows, bits}, indices, offsets, factors, offsetsEnd);
                      });
    if (bits != 2)
      table.defineDense("quantized::embedding_" + width,
                        [bits](Tensor rows, Tensor indices, bool isPruned) {
                          refusePruned(isPruned);
                          return PackedTable(rows, bits).lookUp(indices);
                        });
  }
}

} // namespace kiln::ts
