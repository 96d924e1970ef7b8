#include "binary/elf/elf_symbols.h"

#include <gelf.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "binary/elf/function_name.h"

namespace microflow {
namespace {

constexpr GElf_Versym kHiddenVersion = 0x8000;

// A section's data, with the string table that it refers to.
struct Table {
  Elf* elf = nullptr;
  Elf_Data* data = nullptr;
  GElf_Shdr header{};

  std::string text(size_t offset) const {
    const char* found = elf_strptr(elf, header.sh_link, offset);
    return found != nullptr ? found : "";
  }
};

// Returns the first section of that type. Its `data` is null if the file has none.
Table find_table(const ElfFile& file, GElf_Word type) {
  Table table{file.handle()};
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(table.elf, section)) != nullptr;) {
    if (gelf_getshdr(section, &table.header) != nullptr && table.header.sh_type == type) {
      table.data = elf_getdata(section, nullptr);
      break;
    }
  }
  return table;
}

// Walks a chain of version records. Each `visit` returns the distance to the next, or 0.
void follow_chain(int offset, const std::function<GElf_Word(int)>& visit) {
  constexpr GElf_Word kLongestStep = 1 << 16;
  for (int count = 0; count < 4096; ++count) {
    const GElf_Word step = visit(offset);
    if (step == 0 || step > kLongestStep || offset > 1 << 30) return;
    offset += static_cast<int>(step);
  }
}

std::map<GElf_Versym, std::string> version_names(const ElfFile& file) {
  std::map<GElf_Versym, std::string> names;
  const Table defined = find_table(file, SHT_GNU_verdef);
  follow_chain(0, [&](int offset) -> GElf_Word {
    GElf_Verdef version;
    GElf_Verdaux name;
    if (gelf_getverdef(defined.data, offset, &version) == nullptr ||
        gelf_getverdaux(defined.data, static_cast<int>(offset + version.vd_aux), &name) ==
            nullptr) {
      return 0;
    }
    if ((version.vd_flags & VER_FLG_BASE) == 0) names[version.vd_ndx] = defined.text(name.vda_name);
    return version.vd_next;
  });
  const Table needed = find_table(file, SHT_GNU_verneed);
  follow_chain(0, [&](int offset) -> GElf_Word {
    GElf_Verneed library;
    if (gelf_getverneed(needed.data, offset, &library) == nullptr) return 0;
    follow_chain(static_cast<int>(offset + library.vn_aux), [&](int inner) -> GElf_Word {
      GElf_Vernaux version;
      if (gelf_getvernaux(needed.data, inner, &version) == nullptr) return 0;
      names[version.vna_other] = needed.text(version.vna_name);
      return version.vna_next;
    });
    return library.vn_next;
  });
  return names;
}

void for_each_symbol(const ElfFile& file, GElf_Word table_type,
                     const std::function<void(const GElf_Sym&, FunctionSymbol)>& visit) {
  const Table table = find_table(file, table_type);
  const Table versions = table_type == SHT_DYNSYM ? find_table(file, SHT_GNU_versym) : Table();
  auto names = version_names(file);
  std::string source_file;
  GElf_Sym raw;
  for (int index = 0; gelf_getsym(table.data, index, &raw) != nullptr; ++index) {
    FunctionSymbol symbol{table.text(raw.st_name), raw.st_value, raw.st_size,
                          GELF_ST_TYPE(raw.st_info) == STT_GNU_IFUNC,
                          GELF_ST_BIND(raw.st_info) == STB_LOCAL};
    if (GELF_ST_TYPE(raw.st_info) == STT_FILE) source_file = symbol.name;
    if (symbol.is_local) symbol.source_file = source_file;
    if (GElf_Versym version = 0; gelf_getversym(versions.data, index, &version) != nullptr) {
      symbol.version = names[version & ~kHiddenVersion];
      symbol.is_old_version = (version & kHiddenVersion) != 0;
    } else if (const size_t at = symbol.name.find('@'); at != std::string::npos) {
      symbol.is_old_version = symbol.name.rfind('@') == at;
      symbol.version = symbol.name.substr(symbol.name.rfind('@') + 1);
      symbol.name.resize(at);
    }
    if (!symbol.name.empty()) visit(raw, std::move(symbol));
  }
}

}  // namespace

std::vector<FunctionSymbol> function_symbols(const std::vector<const ElfFile*>& files) {
  std::vector<FunctionSymbol> functions;
  const auto add = [&](const GElf_Sym& raw, FunctionSymbol symbol) {
    if (raw.st_shndx != SHN_UNDEF && (symbol.is_ifunc || GELF_ST_TYPE(raw.st_info) == STT_FUNC)) {
      functions.push_back(std::move(symbol));
    }
  };
  for (const ElfFile* file : files) {
    // Read .dynsym first. Of two equal symbols the first is kept, and only .dynsym has complete
    // version information.
    for_each_symbol(*file, SHT_DYNSYM, add);
    for_each_symbol(*file, SHT_SYMTAB, add);
  }
  const auto key = [](const FunctionSymbol& symbol) {
    return std::tie(symbol.address, symbol.name);
  };
  std::ranges::stable_sort(functions, {}, key);
  const auto same = [&](const FunctionSymbol& a, const FunctionSymbol& b) {
    return key(a) == key(b) && (b.version.empty() || a.version == b.version);
  };
  functions.erase(std::unique(functions.begin(), functions.end(), same), functions.end());
  return functions;
}

std::vector<NamedRange> find_symbols(const ElfFile& file, const std::string& name) {
  std::vector<NamedRange> found;
  for (const GElf_Word table : {SHT_DYNSYM, SHT_SYMTAB}) {
    for_each_symbol(file, table, [&](const GElf_Sym& raw, const FunctionSymbol& symbol) {
      const int type = GELF_ST_TYPE(raw.st_info);
      if (raw.st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_OBJECT)) return;
      if (symbol.name == name || names_match(parse_symbol(symbol.name).plain, name, true)) {
        found.push_back({symbol.address, symbol.size, type == STT_FUNC});
      }
    });
  }
  return found;
}

std::vector<Import> imports_of(const ElfFile& file) {
  std::vector<Import> imports;
  for_each_symbol(file, SHT_DYNSYM, [&](const GElf_Sym& raw, FunctionSymbol symbol) {
    if (raw.st_shndx == SHN_UNDEF) {
      imports.push_back({std::move(symbol.name), std::move(symbol.version)});
    }
  });
  return imports;
}

std::vector<LinkSymbol> link_symbols(const std::vector<const ElfFile*>& files) {
  using Kind = LinkSymbol::Kind;
  static const std::map<int, Kind> kKinds = {{STT_FUNC, Kind::kFunction},
                                             {STT_GNU_IFUNC, Kind::kIfunc},
                                             {STT_OBJECT, Kind::kData},
                                             {STT_TLS, Kind::kThreadLocal}};
  std::vector<LinkSymbol> symbols;
  for (const ElfFile* file : files) {
    for (const GElf_Word table : {SHT_DYNSYM, SHT_SYMTAB}) {
      for_each_symbol(*file, table, [&](const GElf_Sym& raw, FunctionSymbol symbol) {
        const auto kind = kKinds.find(GELF_ST_TYPE(raw.st_info));
        if (raw.st_shndx == SHN_UNDEF || raw.st_shndx == SHN_ABS || kind == kKinds.end()) return;
        // Data is kept because a copy-relocated variable carries the version of its library, which
        // may look like a non-default one.
        if (symbol.is_old_version && kind->second != Kind::kData) return;
        symbols.push_back({std::move(symbol.name), std::move(symbol.source_file), symbol.address,
                           symbol.size, kind->second, table == SHT_DYNSYM});
      });
    }
  }
  const auto key = [](const LinkSymbol& symbol) { return std::tie(symbol.address, symbol.name); };
  std::ranges::stable_sort(symbols, {}, key);
  const auto same = [&](const LinkSymbol& a, const LinkSymbol& b) { return key(a) == key(b); };
  symbols.erase(std::unique(symbols.begin(), symbols.end(), same), symbols.end());
  return symbols;
}

std::vector<LinkSymbol> only_data(std::vector<LinkSymbol> symbols) {
  std::erase_if(symbols, [](const LinkSymbol& symbol) {
    return symbol.kind != LinkSymbol::Kind::kData || symbol.size == 0;
  });
  return symbols;
}

const LinkSymbol* symbol_holding(const std::vector<LinkSymbol>& symbols, uint64_t address) {
  auto symbol = std::ranges::upper_bound(symbols, address, {}, &LinkSymbol::address);
  // Skip symbols without a size. They are only markers, and can lie inside other symbols.
  while (symbol != symbols.begin() && std::prev(symbol)->size == 0) --symbol;
  if (symbol == symbols.begin()) return nullptr;
  --symbol;
  return address - symbol->address < symbol->size ? &*symbol : nullptr;
}

std::vector<Relocation> relocations_of(const ElfFile& file) {
  const Table symbols = find_table(file, SHT_DYNSYM);
  std::vector<Relocation> relocations;
  for (const char* name : {".rela.dyn", ".rela.plt"}) {
    const Section* section = file.find_section(name);
    for (size_t offset = 0; section != nullptr && offset < section->bytes.size();
         offset += sizeof(Elf64_Rela)) {
      const auto raw = load<Elf64_Rela>(section->bytes, offset);
      if (!raw) break;
      Relocation& relocation = relocations.emplace_back(Relocation{
          raw->r_offset, static_cast<uint32_t>(ELF64_R_TYPE(raw->r_info)), "", raw->r_addend});
      const auto index = static_cast<int>(ELF64_R_SYM(raw->r_info));
      GElf_Sym symbol;
      if (index == 0 || gelf_getsym(symbols.data, index, &symbol) == nullptr) continue;
      relocation.symbol = symbols.text(symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF) relocation.defined_at = symbol.st_value;
    }
  }
  std::ranges::sort(relocations, {}, &Relocation::address);
  return relocations;
}

LibraryNeeds library_needs_of(const ElfFile& file) {
  LibraryNeeds needs;
  const Table table = find_table(file, SHT_DYNAMIC);
  GElf_Dyn entry;
  for (int index = 0; gelf_getdyn(table.data, index, &entry) != nullptr; ++index) {
    if (entry.d_tag == DT_NEEDED) needs.names.push_back(table.text(entry.d_un.d_val));
    if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) {
      needs.search_path = table.text(entry.d_un.d_val);
    }
  }
  return needs;
}

}  // namespace microflow
