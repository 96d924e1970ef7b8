#include "binary/compare/link_map.h"

#include <gelf.h>

#include <algorithm>
#include <set>

namespace microflow {

LinkMap::LinkMap(const Object& object)
    : object_(object), relocations_(relocations_of(object.file())) {
  read_headers();
  std::vector<const ElfFile*> files = {&object.file()};
  if (object.debug_files().separate) files.push_back(&object.dwarf_file());
  for (LinkSymbol& symbol : link_symbols(files))
    (symbol.kind == LinkSymbol::Kind::kThreadLocal ? thread_locals_ : symbols_)
        .push_back(std::move(symbol));
  for (const FunctionSymbol& symbol : object.symbols())
    add_function({symbol.address, symbol.address + symbol.size});
  for (const CodeRange range : object.unwind_table().ranges()) add_function(range);
}

void LinkMap::read_headers() {
  Elf* elf = object_.file().handle();
  GElf_Ehdr header{};
  gelf_getehdr(elf, &header);
  is_position_independent_ = header.e_type == ET_DYN;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    const CodeRange range{segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
    const auto extend = [&](CodeRange& all) {
      all = {std::min(all.start, range.start), std::max(all.end, range.end)};
    };
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) extend(code_);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) extend(writable_);
    if (segment.p_type == PT_GNU_RELRO) relro_ = range;
    const uint64_t step = std::max<uint64_t>(segment.p_align, 1);
    if (segment.p_type == PT_TLS) thread_block_size_ = (segment.p_memsz + step - 1) / step * step;
  }
  GElf_Shdr section;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf, each)) != nullptr;) {
    if (gelf_getshdr(each, &section) == nullptr || (section.sh_flags & SHF_ALLOC) == 0) continue;
    // Compilers align ordinary arrays to 32 bytes, but only wide vector instructions depend on
    // that, and add_function() checks for those. So data alignments up to 32 are ignored here.
    const bool is_meant = (section.sh_flags & SHF_EXECINSTR) != 0 || section.sh_addralign > 32;
    if (is_meant && (section.sh_flags & SHF_WRITE) == 0)
      alignment_ = std::max(alignment_, std::min(section.sh_addralign, kPageSize));
  }
}

void LinkMap::add_function(CodeRange range) {
  const ByteView code = object_.file().code_from(range.start);
  if (range.end <= range.start || code.size() < range.end - range.start ||
      functions_.contains(range.start))
    return;
  const auto symbols = object_.symbols_at(range.start);
  const std::string name = symbols.empty() ? "" : symbols.front().name;
  const auto& references =
      (functions_[range.start] = {range, name.substr(0, name.find('.')),
                                  find_references(code.first(range.end - range.start),
                                                  range.start)})
          .references;
  if (references && references->has_wide_vectors) alignment_ = std::max<uint64_t>(alignment_, 32);
}

bool LinkMap::has_local_symbols() const {
  return object_.file().find_section(".symtab") != nullptr ||
         object_.dwarf_file().find_section(".symtab") != nullptr;
}

bool LinkMap::is_in_section(const char* name, uint64_t address) const {
  const Section* section = object_.file().find_section(name);
  return section != nullptr && address - section->address < section->bytes.size();
}

bool LinkMap::is_variable(uint64_t address) const {
  if (address < writable_.start || address > writable_.end || relro_.contains(address))
    return false;
  return !is_in_section(".got", address) && !is_in_section(".got.plt", address) &&
         !is_relocated_constant(address);
}

bool LinkMap::is_relocated_constant(uint64_t address) const {
  return is_in_section(".data.rel.ro", address) || is_in_section(".bss.rel.ro", address);
}

ByteView LinkMap::bytes_from(uint64_t address) const {
  for (const Segment& segment : object_.file().segments()) {
    if (address - segment.address < segment.file_size)
      return object_.file()
          .bytes()
          .subspan(segment.file_offset, segment.file_size)
          .subspan(address - segment.address);
  }
  return {};
}

const LinkSymbol* LinkMap::symbol_holding(uint64_t address) const {
  return microflow::symbol_holding(symbols_, address);
}

const Relocation* LinkMap::relocation_at(uint64_t address) const {
  const auto found = std::ranges::lower_bound(relocations_, address, {}, &Relocation::address);
  return found != relocations_.end() && found->address == address ? &*found : nullptr;
}

std::vector<const MappedFunction*> LinkMap::reachable_from(std::vector<uint64_t> starts,
                                                           size_t depth) const {
  std::vector<const MappedFunction*> reached;
  std::set<uint64_t> seen;
  for (size_t step = 0; step <= depth && !starts.empty(); ++step) {
    for (const uint64_t address : std::exchange(starts, {})) {
      const auto after = functions_.upper_bound(address);
      if (after == functions_.begin()) continue;
      const MappedFunction& function = std::prev(after)->second;
      if (!function.range.contains(address) || !function.references ||
          !seen.insert(function.range.start).second)
        continue;
      reached.push_back(&function);
      starts.insert(starts.end(), function.references->callees.begin(),
                    function.references->callees.end());
      for (const CodeReference& reference : function.references->relative)
        starts.push_back(reference.target);
    }
  }
  return reached;
}

std::vector<uint64_t> LinkMap::initialisers() const {
  std::vector<uint64_t> starts;
  for (const Relocation& relocation : relocations_) {
    if (is_in_section(".init_array", relocation.address))
      starts.push_back(relocation.defined_at.value_or(0) + relocation.addend);
  }
  return starts;
}

}  // namespace microflow
