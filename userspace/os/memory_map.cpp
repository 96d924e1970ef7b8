#include "os/memory_map.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

MapEntry parse_entry(std::string_view line) {
  std::string_view rest = line;
  const auto field = [&](char end) {
    const std::string_view text = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(rest.size(), text.size() + 1));
    return text;
  };
  const auto number = [&](char end, int base) {
    const auto value = parse_unsigned(field(end), base);
    if (!value) fail("cannot understand this line of a memory map: {}", line);
    return *value;
  };
  MapEntry entry;
  entry.range.start = Address(number('-', 16));
  entry.range.end = Address(number(' ', 16));
  for (const char flag : field(' ')) {
    if (flag == 'r') entry.protection |= PROT_READ;
    if (flag == 'w') entry.protection |= PROT_WRITE;
    if (flag == 'x') entry.protection |= PROT_EXEC;
    if (flag == 's') entry.shared = true;
  }
  entry.file_offset = number(' ', 16);
  const uint64_t major = number(':', 16);
  entry.device = makedev(major, number(' ', 16));
  entry.inode = number(' ', 10);
  entry.path = trim(rest);
  return entry;
}

}  // namespace

MemoryMap parse_memory_map(std::string_view text) {
  MemoryMap map;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) map.push_back(parse_entry(line));
  }
  return map;
}

const MapEntry* find_entry(const MemoryMap& map, Address address) {
  const auto entry =
      std::ranges::partition_point(map, [&](const MapEntry& e) { return e.range.end <= address; });
  return entry != map.end() && entry->range.contains(address) ? &*entry : nullptr;
}

}  // namespace microflow
