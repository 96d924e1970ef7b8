#include "replay/vdso.h"

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/memory_map.h"
#include "binary/elf_file.h"
#include "binary/elf_symbols.h"
#include "recording/model.h"

namespace microflow {
namespace {

struct OwnVdso {
  ByteView image;
  std::array<runner::VdsoPart, 4> parts{};
};

const OwnVdso& own() {
  static const OwnVdso kVdso = [] {
    const MemoryMap map = parse_memory_map(try_read_text("/proc/self/maps").value_or(""));
    const auto code = std::ranges::find(map, kVdsoPath, &MapEntry::path);
    OwnVdso vdso;
    if (code == map.end()) return vdso;
    vdso.image = {reinterpret_cast<const uint8_t*>(code->range.start.value()), code->range.size()};
    size_t count = 0;
    for (const MapEntry& entry : map) {
      if ((entry.path == kVdsoPath || entry.path.starts_with("[vvar")) &&
          count < vdso.parts.size()) {
        vdso.parts.at(count++) = {static_cast<int64_t>(entry.range.start - code->range.start),
                                  entry.range.size()};
      }
    }
    return vdso;
  }();
  return kVdso;
}

// A vDSO is linked at zero, so its addresses are offsets.
std::map<std::string, uint64_t> entry_points(ByteView image) {
  std::map<std::string, uint64_t> entries;
  if (image.empty()) return entries;
  const ElfFile file(Bytes(image.begin(), image.end()), std::string(kVdsoPath));
  for (const FunctionSymbol& symbol : function_symbols({&file}))
    entries[symbol.name] = symbol.address;
  return entries;
}

}  // namespace

ByteView own_vdso() { return own().image; }

std::array<runner::VdsoPart, 4> own_vdso_parts() { return own().parts; }

Bytes redirect_vdso(ByteView recorded, Address ours) {
  Bytes image(recorded.begin(), recorded.end());
  const auto targets = entry_points(own_vdso());
  for (const auto& [name, offset] : entry_points(recorded)) {
    const auto target = targets.find(name);
    if (target == targets.end()) continue;
    // mov r11, TARGET; jmp r11
    std::array<uint8_t, 13> jump = {0x49, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0x41, 0xff, 0xe3};
    const uint64_t address = (ours + target->second).value();
    std::ranges::copy(bytes_of(address), jump.begin() + 2);
    if (offset < image.size() && jump.size() <= image.size() - offset) {
      std::ranges::copy(jump, image.data() + offset);
    }
  }
  return image;
}

}  // namespace microflow
