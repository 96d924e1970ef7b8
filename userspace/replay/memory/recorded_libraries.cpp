#include "replay/memory/recorded_libraries.h"

#include <elf.h>
#include <sys/mman.h>

#include <set>

namespace microflow {

RecordedLibraries::RecordedLibraries(Recording& recording, RecordedObjects& objects,
                                     const std::vector<Mapping>& mappings,
                                     const std::vector<Subject*>& calls)
    : recording_(recording), widest_{&calls[calls.size() / 2]->call, &calls.front()->call} {
  // Later calls' pages replace earlier ones, since more lazy bindings have been resolved in them.
  for (const Subject* call : calls) {
    for (const NeededPage& page : call->checked.pages) pages_[page.fetched.address] = page.fetched;
  }
  std::set<RowId> seen;
  for (const Mapping& mapping : mappings) {
    if (!mapping.object || mapping.path == kVdsoPath || !seen.insert(*mapping.object).second)
      continue;
    const ElfFile& file = objects.parsed(*mapping.object).file();
    if (const auto bias = file.load_bias(mapping.range, mapping.file_offset))
      add_bindings(libraries_.emplace_back(Library{&file, *bias}));
  }
}

void RecordedLibraries::add_bindings(const Library& library) {
  const Section* stubs = library.file->find_section(".plt");
  std::map<uint64_t, Address> chosen;  // IFUNC implementations, by the address of their selector
  for (const Relocation& slot : relocations_of(*library.file)) {
    const auto value = word_at(Address(slot.address + library.bias));
    const bool is_unbound = !value || (stubs != nullptr && *value - library.bias - stubs->address <
                                                               stubs->bytes.size());
    if (slot.type == R_X86_64_JUMP_SLOT && stubs != nullptr) {
      const Address start(stubs->address + library.bias);
      lazy_slots_[Address(slot.address + library.bias)] = {std::string(slot.symbol),
                                                           {start, start + stubs->bytes.size()}};
    }
    if (is_unbound) continue;
    if (slot.type == R_X86_64_IRELATIVE) chosen[slot.addend] = Address(*value);
    if (slot.type == R_X86_64_JUMP_SLOT || slot.type == R_X86_64_GLOB_DAT)
      bound_.emplace(slot.symbol, *value);
  }
  for (const LinkSymbol& symbol : link_symbols({library.file})) {
    if (!symbol.is_exported || symbol.kind == LinkSymbol::Kind::kThreadLocal) continue;
    if (symbol.kind != LinkSymbol::Kind::kIfunc) {
      defined_.emplace(symbol.name, symbol.address + library.bias);
    } else if (chosen.contains(symbol.address)) {
      defined_.emplace(symbol.name, chosen.at(symbol.address));
    }
  }
}

std::optional<Address> RecordedLibraries::find(const std::string& name) const {
  for (const auto* table : {&bound_, &defined_}) {
    if (const auto found = table->find(name); found != table->end()) return found->second;
  }
  return std::nullopt;
}

void RecordedLibraries::bind_lazy_slots(Page& page) const {
  std::shared_ptr<PageBytes> bound;
  for (auto slot = lazy_slots_.lower_bound(page.address);
       slot != lazy_slots_.end() && slot->first + kWord <= page.address + kPageSize; ++slot) {
    const size_t offset = slot->first.page_offset();
    if (!slot->second.stubs.contains(load<Address>(*page.bytes, offset).value())) continue;
    const auto target = find(slot->second.symbol);
    if (!target) continue;
    if (!bound) bound = std::make_shared<PageBytes>(*page.bytes);
    std::memcpy(&bound->at(offset), &*target, sizeof *target);
  }
  if (bound) page.bytes = bound;
}

const Page* RecordedLibraries::seen_page(Address page) const {
  const auto [known, is_new] = pages_.try_emplace(page);
  std::optional<Page>& found = known->second;
  for (const Call* call : widest_) {
    if (is_new && !found) found = extra_page(*call, page);
  }
  return found ? &*found : nullptr;
}

std::optional<uint64_t> RecordedLibraries::word_at(Address address) const {
  const Page* page = seen_page(address.page());
  if (page == nullptr) return std::nullopt;
  return load<uint64_t>(*page->bytes, address.page_offset());
}

std::optional<Page> RecordedLibraries::constant_page(Address page) const {
  if (const Page* seen = seen_page(page))
    return (seen->protection & PROT_WRITE) == 0 ? std::optional(*seen) : std::nullopt;
  for (const auto& [file, bias] : libraries_) {
    for (const Segment& segment : file->segments()) {
      const Address start(segment.address + bias);
      const AddressRange part = page_range(page).intersect({start, start + segment.file_size});
      if (segment.writable || part.empty()) continue;
      const auto bytes = std::make_shared<PageBytes>();
      std::ranges::copy(
          file->bytes().subspan(segment.file_offset + (part.start - start), part.size()),
          bytes->begin() + static_cast<ptrdiff_t>(part.start.page_offset()));
      return Page{page, PROT_READ, bytes};
    }
  }
  return std::nullopt;
}

}  // namespace microflow
