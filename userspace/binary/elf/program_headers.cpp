#include "binary/elf/program_headers.h"

#include <gelf.h>

#include <algorithm>

namespace microflow {
namespace {

std::optional<GElf_Phdr> dynamic_segment(const ElfFile& file) {
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(file.handle(), index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_DYNAMIC) return segment;
  }
  return std::nullopt;
}

}  // namespace

uint64_t entry_point_of(const ElfFile& file) {
  return load<Elf64_Ehdr>(file.bytes()).value_or(Elf64_Ehdr{}).e_entry;
}

std::optional<uint64_t> dynamic_section_of(const ElfFile& file) {
  const auto segment = dynamic_segment(file);
  return segment ? std::optional(segment->p_vaddr) : std::nullopt;
}

std::optional<uint64_t> debug_pointer_of(const ElfFile& file) {
  const auto segment = dynamic_segment(file);
  for (uint64_t offset = 0; segment && offset < segment->p_filesz; offset += sizeof(Elf64_Dyn)) {
    const auto entry = load<Elf64_Dyn>(file.bytes(), segment->p_offset + offset);
    if (!entry || entry->d_tag == DT_NULL) break;
    if (entry->d_tag == DT_DEBUG) return segment->p_vaddr + offset + offsetof(Elf64_Dyn, d_un);
  }
  return std::nullopt;
}

std::optional<uint64_t> linker_notifier_of(const Object& object) {
  // A static program also contains _dl_debug_state(), to support dlopen(), but is not a linker.
  if (!dynamic_section_of(object.file()) || debug_pointer_of(object.file())) return std::nullopt;
  const auto found = std::ranges::find(object.symbols(), "_dl_debug_state", &FunctionSymbol::name);
  return found == object.symbols().end() ? std::nullopt : std::optional(found->address);
}

}  // namespace microflow
