// Extra pages are chosen in order of their likely use, so that a limit cuts the least useful:
// neighbours, nearest first; objects' writable data; touched mappings, smallest first; and
// objects' constants, without which few library functions run.
#include "record/capture/widener.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <unordered_set>

#include "sandbox/sandbox.h"
#include "target/object_cache.h"

namespace microflow {
namespace {

// Small, since each read takes the target's lock on its map, and a deadline may be near.
constexpr size_t kPagesPerRead = 16;

std::vector<Elf64_Phdr> load_segments(const ElfFile& file) {
  std::vector<Elf64_Phdr> segments;
  const auto header = load<Elf64_Ehdr>(file.bytes()).value_or(Elf64_Ehdr{});
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment =
        load<Elf64_Phdr>(file.bytes(), header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment && segment->p_type == PT_LOAD) segments.push_back(*segment);
  }
  return segments;
}

}  // namespace

// The pages that are wanted, each once, as far as there is room.
class Widener::Choice {
 public:
  Choice(const LiveMemory& memory, const std::vector<Page>& touched)
      : memory_(memory), room_(kMaxPagesPerCall - std::min(touched.size(), kMaxPagesPerCall)) {
    for (const Page& page : touched) seen_.insert(page.address.value());
  }

  void add(Address page) {
    if (is_cut_ || !seen_.insert(page.value()).second || !memory_.is_data(page)) return;
    is_cut_ = pages_.size() == room_;
    if (!is_cut_) pages_.push_back(page);
  }
  void add(const std::vector<AddressRange>& ranges) {
    for (const AddressRange range : ranges) {
      for (Address page = range.start; page < range.end && !is_cut_; page = page + kPageSize)
        add(page);
    }
  }

  const std::vector<Address>& pages() const { return pages_; }
  bool is_cut() const { return is_cut_; }

 private:
  const LiveMemory& memory_;
  size_t room_;
  std::unordered_set<uint64_t> seen_;
  std::vector<Address> pages_;
  bool is_cut_ = false;
};

void Widener::prepare() {
  if (widening_.mapping_size == 0 || memory_.map() == prepared_for_) return;
  prepared_for_ = memory_.map();
  objects_ = {};
  for (const MapEntry& entry : prepared_for_) {
    if ((entry.protection & PROT_EXEC) == 0) continue;
    if (const auto file = memory_.use_code(entry)) add_object(entry, *file);
  }
}

// Finds an object's data from its ELF segments and not from the memory map, because the kernel
// merges .bss with any anonymous mapping next to it.
void Widener::add_object(const MapEntry& code, const ElfFile& file) {
  const auto bias = file.load_bias(code.range, code.file_offset);
  for (const Elf64_Phdr& segment : bias ? load_segments(file) : std::vector<Elf64_Phdr>()) {
    const Address start(*bias + segment.p_vaddr);
    const AddressRange loaded{start.page(), (start + segment.p_memsz + (kPageSize - 1)).page()};
    for (const MapEntry& entry : prepared_for_) {
      const AddressRange part = loaded.intersect(entry.range);
      if (part.empty() || part.size() > widening_.mapping_size || is_code_from_file(entry))
        continue;
      ((segment.p_flags & PF_W) != 0 ? objects_.writable : objects_.constant).push_back(part);
    }
  }
}

Widener::Choice Widener::choose(const std::vector<Page>& touched) const {
  Choice choice(memory_, touched);
  for (uint64_t distance = 1; distance <= widening_.neighbours && !choice.is_cut(); ++distance) {
    for (const Page& page : touched) {
      choice.add(page.address + distance * kPageSize);
      choice.add(page.address - distance * kPageSize);
    }
  }
  std::vector<AddressRange> mappings;
  for (const Page& page : touched) {
    const MapEntry* entry = find_entry(memory_.map(), page.address);
    if (entry != nullptr && entry->range.size() <= widening_.mapping_size &&
        std::ranges::count(mappings, entry->range) == 0) {
      mappings.push_back(entry->range);
    }
  }
  std::ranges::sort(mappings, {}, &AddressRange::size);
  choice.add(objects_.writable);
  choice.add(mappings);
  choice.add(objects_.constant);
  return choice;
}

bool Widener::may_change(Address page) const {
  const MapEntry* entry = find_entry(memory_.map(), page);
  return entry == nullptr || entry->shared || (entry->protection & PROT_WRITE) != 0;
}

std::vector<Page> Widener::read(const std::vector<Address>& addresses, int64_t deadline_ns) {
  std::vector<Page> pages;
  for (size_t next = 0; next < addresses.size() && monotonic_ns() < deadline_ns;) {
    std::vector<Address> batch;
    for (; next < addresses.size() && batch.size() < kPagesPerRead; ++next)
      batch.push_back(addresses[next]);
    for (Page& page : memory_.pages_at(batch)) pages.push_back(std::move(page));
  }
  return pages;
}

void Widener::read_while_held(std::vector<Page>& pages, int64_t deadline_ns) {
  if (!widening_ || monotonic_ns() >= deadline_ns) return;
  std::vector<Address> wanted = choose(pages).pages();
  std::erase_if(wanted, [&](Address page) { return !may_change(page); });
  for (Page& page : read(wanted, deadline_ns)) pages.push_back(std::move(page));
}

std::set<WideningCut> Widener::widen(Call& call, const std::vector<Page>& held) {
  if (!widening_) return {};
  prepare();
  const Choice choice = choose(call.pages);
  std::set<WideningCut> cuts;
  if (choice.is_cut()) cuts.insert(WideningCut::kPageLimit);
  std::vector<Page> extra;
  std::vector<Address> unread;
  for (const Address address : choice.pages()) {
    const auto copy = std::ranges::lower_bound(held, address, {}, &Page::address);
    if (copy != held.end() && copy->address == address) {
      extra.push_back(*copy);
    } else if (call.is_live() || !may_change(address)) {
      unread.push_back(address);
    } else {
      cuts.insert(WideningCut::kPause);
    }
  }
  for (Page& page : read(unread, INT64_MAX)) extra.push_back(std::move(page));
  // After an exec, those addresses were another program's.
  if (!memory_.is_same_program()) return cuts;
  for (Page& page : extra) {
    page.is_extra = true;
    call.pages.push_back(std::move(page));
  }
  std::ranges::sort(call.pages, {}, &Page::address);
  return cuts;
}

}  // namespace microflow
