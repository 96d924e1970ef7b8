#include "binary/regions/markers.h"

#include <elf.h>

#include <algorithm>

#include "binary/elf/elf_symbols.h"

namespace microflow {
namespace {

// Reads the string at `offset`, and moves past its terminator.
std::string take_string(ByteView bytes, size_t& offset) {
  const std::string_view rest = as_text(bytes).substr(std::min(offset, bytes.size()));
  const std::string_view text = rest.substr(0, rest.find('\0'));
  offset += text.size() + 1;
  return std::string(text);
}

// Each entry is an address, a 32-bit line number and a name.
void add_own_labels(const Section& section, std::vector<Marker>& markers) {
  for (size_t offset = 0; const auto line = load<int32_t>(section.bytes, offset + kWord);) {
    const uint64_t address = load<uint64_t>(section.bytes, offset).value();
    offset += kWord + sizeof *line;
    markers.push_back({take_string(section.bytes, offset), address, *line});
  }
}

// Each entry is an address and a name. The section is loaded, so in position-independent code a
// relocation has the address.
void add_perf_labels(const ElfFile& file, const Section& section, std::vector<Marker>& markers) {
  const std::vector<Relocation> relocations = relocations_of(file);
  for (size_t offset = 0; const auto address = load<uint64_t>(section.bytes, offset);) {
    const auto relocation =
        std::ranges::find(relocations, section.address + offset, &Relocation::address);
    offset += kWord;
    markers.push_back(
        {take_string(section.bytes, offset),
         relocation != relocations.end() ? static_cast<uint64_t>(relocation->addend) : *address});
  }
}

// Each note has the addresses of the marker, of a base and of a semaphore, and then the names.
void add_usdt_markers(const Section& section, std::vector<Marker>& markers) {
  constexpr uint32_t kMarkerNote = 3;
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (size_t offset = 0; const auto header = load<Elf64_Nhdr>(section.bytes, offset);) {
    size_t next = offset + sizeof *header + padded(header->n_namesz);
    offset = next + padded(header->n_descsz);
    const auto address = load<uint64_t>(section.bytes, next);
    if (header->n_type != kMarkerNote || !address) continue;
    next += 3 * kWord;
    const std::string provider = take_string(section.bytes, next);
    markers.push_back({"usdt:" + provider + ':' + take_string(section.bytes, next), *address});
  }
}

}  // namespace

std::vector<Marker> markers_of(const ElfFile& file) {
  std::vector<Marker> markers;
  for (const Section& section : file.sections()) {
    if (section.name == ".microflow.labels") add_own_labels(section, markers);
    if (section.name == ".perf.label") add_perf_labels(file, section, markers);
    if (section.name == ".note.stapsdt") add_usdt_markers(section, markers);
  }
  // The linker keeps the markers of code that it has discarded.
  std::erase_if(markers, [&](const Marker& marker) {
    return marker.address == 0 || file.code_from(marker.address).empty();
  });
  return markers;
}

}  // namespace microflow
