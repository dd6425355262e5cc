#include "lib/Import/BytecodeChecksum.h"

#include "dialects/kiln/Version.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CRC.h"

using namespace mlir;

namespace kiln {
namespace {

/// After the magic number and the format's version.
constexpr size_t kProducerOffset = 5;
constexpr StringLiteral kPrefix = "Kiln,crc32=";
constexpr StringLiteral kZeros = "00000000";

class ChecksumStream : public raw_ostream {
public:
  ChecksumStream() : raw_ostream(/*unbuffered=*/true) {}

  std::string digits() const { return llvm::utohexstr(crc, /*LowerCase=*/true, kZeros.size()); }

private:
  void write_impl(const char *data, size_t size) override {
    crc = llvm::crc32(crc, llvm::arrayRefFromStringRef({data, size}));
    position += size;
  }
  uint64_t current_pos() const override { return position; }

  uint32_t crc = 0;
  uint64_t position = 0;
};

LogicalResult writeWithDigits(Operation *op, StringRef digits, raw_ostream &out) {
  std::string producer = (kPrefix + digits).str();
  BytecodeWriterConfig config(producer);
  config.setDesiredBytecodeVersion(kBytecodeFormat);
  return writeBytecodeToFile(op, out, config);
}

} // namespace

// Writing twice needs neither a copy of the weights nor a stream that can seek.
LogicalResult writeBytecodeWithChecksum(Operation *op, raw_ostream &out) {
  ChecksumStream checksum;
  return success(succeeded(writeWithDigits(op, kZeros, checksum)) &&
                 succeeded(writeWithDigits(op, checksum.digits(), out)));
}

bool failsItsChecksum(StringRef bytecode) {
  StringRef rest = bytecode.substr(kProducerOffset);
  if (!rest.consume_front(kPrefix))
    return false;
  ChecksumStream checksum;
  checksum << bytecode.drop_back(rest.size()) << kZeros << rest.substr(kZeros.size());
  return !rest.starts_with(checksum.digits());
}

} // namespace kiln
