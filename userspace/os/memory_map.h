// Parses the memory map of a process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"

namespace microflow {

// One line of /proc/PID/maps.
struct MapEntry {
  AddressRange range;
  int protection = 0;  // PROT_* bits
  bool shared = false;
  uint64_t file_offset = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string path;

  bool is_file() const { return inode != 0; }
  bool operator==(const MapEntry&) const = default;
};

// In ascending order of address, as the kernel writes it.
using MemoryMap = std::vector<MapEntry>;

MemoryMap parse_memory_map(std::string_view text);
const MapEntry* find_entry(const MemoryMap& map, Address address);

}  // namespace microflow
