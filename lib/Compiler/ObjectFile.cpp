// The file is laid out here, since LLVM's writers would hold several copies of the weights.
#include "lib/Compiler/ObjectFile.h"

#include "lib/Import/IRFile.h"
#include "lib/Runtime/Abi.h"
#include "lib/Runtime/Artifact/Artifact.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/ELF.h"

using namespace mlir;
using namespace llvm::ELF;

namespace kiln {
namespace {

enum Section : uint16_t { None, Constants, Symbols, Names, NoExecutableStack, SectionCount };

/// All that comes before the names and the constants.
struct Tables {
  Elf64_Ehdr header;
  Elf64_Shdr sections[SectionCount];
  Elf64_Sym symbols[3];
};

std::string identifierFor(StringRef name) {
  std::string identifier = (name.empty() || llvm::isDigit(name.front()) ? "_" : "") + name.str();
  std::ranges::replace_if(identifier, std::not_fn(llvm::isAlnum), '_');
  return identifier;
}

Elf64_Ehdr headerFor(StringRef architecture) {
  return {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
          .e_type = ET_REL,
          .e_machine = convertArchNameToEMachine(architecture),
          .e_version = EV_CURRENT,
          .e_shoff = offsetof(Tables, sections),
          .e_ehsize = sizeof(Elf64_Ehdr),
          .e_shentsize = sizeof(Elf64_Shdr),
          .e_shnum = SectionCount,
          .e_shstrndx = Names};
}

/// The constants are the size, padded to the artifact's alignment, and then the artifact.
void writeObject(StringRef artifact, StringRef architecture, const std::string &symbol,
                 raw_ostream &out) {
  std::string names(1, '\0');
  auto named = [&](const std::string &name) {
    return static_cast<Elf64_Word>(std::exchange(names, names + name + '\0').size());
  };
  auto constant = [&](const std::string &name, uint64_t offset, uint64_t size) {
    Elf64_Sym entry{
        .st_name = named(name), .st_shndx = Constants, .st_value = offset, .st_size = size};
    entry.setBindingAndType(STB_GLOBAL, STT_OBJECT);
    return entry;
  };
  uint64_t size = artifact.size();
  Tables tables{.header = headerFor(architecture)};
  tables.symbols[1] = constant(symbol + "_size", 0, sizeof size);
  tables.symbols[2] = constant(symbol, abi::kAlignment, size);
  tables.sections[Constants] = {.sh_name = named(".rodata." + symbol),
                                .sh_type = SHT_PROGBITS,
                                .sh_flags = SHF_ALLOC,
                                .sh_size = abi::kAlignment + size,
                                .sh_addralign = abi::kAlignment};
  tables.sections[Symbols] = {.sh_name = named(".symtab"),
                              .sh_type = SHT_SYMTAB,
                              .sh_offset = offsetof(Tables, symbols),
                              .sh_size = sizeof tables.symbols,
                              .sh_link = Names,
                              .sh_info = 1,
                              .sh_addralign = alignof(Elf64_Sym),
                              .sh_entsize = sizeof(Elf64_Sym)};
  tables.sections[NoExecutableStack] = {.sh_name = named(".note.GNU-stack"),
                                        .sh_type = SHT_PROGBITS};
  tables.sections[Names] = {
      .sh_name = named(".strtab"), .sh_type = SHT_STRTAB, .sh_offset = sizeof tables};
  names.resize(llvm::alignTo(sizeof tables + names.size(), abi::kAlignment) - sizeof tables);
  tables.sections[Names].sh_size = names.size();
  tables.sections[Constants].sh_offset = sizeof tables + names.size();

  out.write(reinterpret_cast<const char *>(&tables), sizeof tables) << names;
  out.write(reinterpret_cast<const char *>(&size), sizeof size);
  out.write_zeros(abi::kAlignment - sizeof size) << artifact;
}

} // namespace

LogicalResult writeObjectFile(StringRef artifactPath, StringRef name, StringRef path,
                              MLIRContext &context) {
  return writeAtomically(path, context, [&](raw_ostream &out) {
    auto artifact = runtime::Artifact::load(artifactPath.str(), /*threads=*/0);
    // Each of its parts holds the mapping of the whole file.
    writeObject(runtime::asText(artifact.code.owner->bytes()), artifact.manifest->architecture,
                identifierFor(name) + "_kiln", out);
    return success();
  });
}

} // namespace kiln
