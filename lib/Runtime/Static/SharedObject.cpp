// The static runtime's `SharedObject`, which needs no dynamic loader and no /proc. It takes only
// what Kiln generates: code and its data, that call nothing but the functions of Imports.cpp.
#include "lib/Runtime/Execution/SharedObject.h"

#include "lib/Runtime/Base/Error.h"
#include "lib/Runtime/Base/Mapping.h"
#include "lib/Runtime/Base/Text.h"
#include "lib/Runtime/Execution/Libraries.h"
#include "lib/Runtime/Static/Imports.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <elf.h>
#include <map>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace kiln::runtime {
namespace {

/// Each relocation here writes one address: the image's own, or a symbol's, plus an addend.
#if defined(__x86_64__)
constexpr int kMachine = EM_X86_64;
constexpr uint32_t kRelocations[] = {R_X86_64_RELATIVE, R_X86_64_64, R_X86_64_GLOB_DAT,
                                     R_X86_64_JUMP_SLOT};
#else
constexpr int kMachine = EM_AARCH64;
constexpr uint32_t kRelocations[] = {R_AARCH64_RELATIVE, R_AARCH64_ABS64, R_AARCH64_GLOB_DAT,
                                     R_AARCH64_JUMP_SLOT};
#endif

template <typename... Parts>
[[noreturn]] void refuse(Cause cause, const Parts &...parts) {
  throw Error(cause, "cannot load the model's code: ", parts...);
}

template <typename Byte>
std::span<Byte> part(std::span<Byte> whole, uint64_t offset, uint64_t size) {
  if (offset > whole.size() || size > whole.size() - offset)
    refuse(Cause::BadFile, "it is malformed");
  return whole.subspan(offset, size);
}

template <typename Entry>
std::vector<Entry> readTable(Bytes bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  std::ranges::copy(bytes.first(entries.size() * sizeof(Entry)),
                    reinterpret_cast<std::byte *>(entries.data()));
  return entries;
}

class Image {
public:
  explicit Image(Bytes file) {
    Elf64_Ehdr header = readTable<Elf64_Ehdr>(part(file, 0, sizeof header)).front();
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN ||
        header.e_machine != kMachine)
      refuse(Cause::BadFile, "it is not a shared object for this architecture");
    auto segments =
        readTable<Elf64_Phdr>(part(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
    std::erase_if(segments, [](const Elf64_Phdr &segment) { return segment.p_type != PT_LOAD; });
    auto sections =
        readTable<Elf64_Shdr>(part(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    copySegments(file, segments);
    link(file, sections);
    protect(segments);
  }

  /// Null unless the image defines it.
  std::byte *find(const std::string &symbol) const {
    auto found = exports.find(symbol);
    return found == exports.end() ? nullptr : found->second;
  }

private:
  std::span<std::byte> at(uint64_t address, uint64_t size) const {
    return part(std::span(memory.data(), memory.bytes().size()), address, size);
  }

  void copySegments(Bytes file, std::span<const Elf64_Phdr> segments) {
    uint64_t end = 0;
    for (const Elf64_Phdr &segment : segments)
      end = std::max(end, segment.p_vaddr + segment.p_memsz);
    memory = Mapping::allocate(end);
    for (const Elf64_Phdr &segment : segments)
      std::ranges::copy(part(file, segment.p_offset, segment.p_filesz),
                        part(at(segment.p_vaddr, segment.p_memsz), 0, segment.p_filesz).begin());
  }

  void link(Bytes file, std::span<const Elf64_Shdr> sections) {
    auto contents = [&](const Elf64_Shdr &each) {
      return part(file, each.sh_offset, each.sh_size);
    };
    auto table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size())
      refuse(Cause::BadFile, "it has no symbols");
    std::vector<const void *> addresses =
        resolve(readTable<Elf64_Sym>(contents(*table)), contents(sections[table->sh_link]));
    for (const Elf64_Shdr &section : sections) {
      if (section.sh_type == SHT_INIT_ARRAY || section.sh_flags & SHF_TLS)
        refuse(Cause::Unsupported, "it has constructors or thread-local data");
      if (section.sh_type == SHT_RELA)
        for (const Elf64_Rela &relocation : readTable<Elf64_Rela>(contents(section)))
          relocate(relocation, addresses);
    }
  }

  /// Symbol 0 is no symbol, and stands for the image's start.
  std::vector<const void *> resolve(std::span<const Elf64_Sym> symbols, Bytes names) {
    std::vector<const void *> addresses{memory.data()};
    for (size_t index = 1; index < symbols.size(); ++index) {
      const Elf64_Sym &symbol = symbols[index];
      std::string_view rest = asText(part(names, symbol.st_name, names.size() - symbol.st_name));
      std::string name(rest.substr(0, rest.find('\0')));
      if (symbol.st_shndx != SHN_UNDEF)
        addresses.push_back(exports[name] = at(symbol.st_value, 0).data());
      else if (!addresses.emplace_back(findImport(name)))
        refuse(Cause::Unsupported, "it calls ", quote(name), ", which the static runtime lacks");
    }
    return addresses;
  }

  void relocate(const Elf64_Rela &relocation, std::span<const void *const> addresses) {
    uint32_t type = ELF64_R_TYPE(relocation.r_info), symbol = ELF64_R_SYM(relocation.r_info);
    if (std::ranges::count(kRelocations, type) == 0 || symbol >= addresses.size())
      refuse(Cause::Unsupported, "it has a relocation of type ", type, " for symbol ", symbol);
    uintptr_t address = reinterpret_cast<uintptr_t>(addresses[symbol]) + relocation.r_addend;
    std::memcpy(at(relocation.r_offset, sizeof address).data(), &address, sizeof address);
  }

  /// The linker gives each segment its own pages, at any size that the architecture's may have.
  void protect(std::span<const Elf64_Phdr> segments) {
    for (const Elf64_Phdr &segment : segments) {
      size_t intoPage = segment.p_vaddr % sysconf(_SC_PAGESIZE);
      std::span pages = at(segment.p_vaddr - intoPage, intoPage + segment.p_memsz);
      int access = PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment.p_flags & PF_X ? PROT_EXEC : 0);
      auto *start = reinterpret_cast<char *>(pages.data());
      __builtin___clear_cache(start, start + pages.size());
      if (mprotect(start, pages.size(), access) != 0)
        refuse(Cause::Unsupported, "the system does not let it run: ", std::strerror(errno));
    }
  }

  Mapping memory;
  std::map<std::string, std::byte *> exports;
};

} // namespace

void *openDynamically(const char *name) {
  auto *open = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_DEFAULT, "dlopen"));
  if (!open)
    throw Error(Cause::Unsupported, "the model needs ", name,
                ", which a program that is linked with -static cannot load");
  return open(name, RTLD_NOW | RTLD_LOCAL);
}

SharedObject::SharedObject(Bytes image) : handle(new Image(image)) {}

SharedObject::~SharedObject() { delete static_cast<Image *>(handle); }

abi::Entry SharedObject::entry(const std::string &symbol) const {
  std::byte *address = static_cast<const Image *>(handle)->find(symbol);
  if (!address)
    throw Error(Cause::BadFile, "the model's code has no entry point ", quote(symbol));
  return reinterpret_cast<abi::Entry>(address);
}

abi::Alarm *SharedObject::alarm() const {
  return reinterpret_cast<abi::Alarm *>(
      static_cast<const Image *>(handle)->find(abi::kAlarmSymbol));
}

} // namespace kiln::runtime
