#include "sandbox/process/vdso.h"

#include <sys/syscall.h>

#include <algorithm>
#include <map>

#include "base/file.h"
#include "binary/elf/elf_file.h"
#include "binary/elf/elf_symbols.h"
#include "binary/x86/assembler.h"
#include "model/model.h"
#include "os/memory_map.h"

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

std::optional<Bytes> as_system_call(const std::string& function) {
  static const std::map<std::string, int64_t> kNumbers = {{"clock_gettime", SYS_clock_gettime},
                                                          {"gettimeofday", SYS_gettimeofday},
                                                          {"time", SYS_time},
                                                          {"getcpu", SYS_getcpu}};
  constexpr std::string_view kPrefix = "__vdso_";
  const auto number =
      kNumbers.find(function.substr(function.starts_with(kPrefix) ? kPrefix.size() : 0));
  if (number == kNumbers.end()) return std::nullopt;
  return Assembler()
      .emit(Mnemonic::kMov, {LowBytes{kRax}, number->second})
      .emit(Mnemonic::kSyscall)
      .emit(Mnemonic::kRet)
      .code();
}

}  // namespace

ByteView own_vdso() { return own().image; }

std::array<runner::VdsoPart, 4> own_vdso_parts() { return own().parts; }

Bytes redirect_vdso(ByteView recorded, Address ours, bool plays_clocks) {
  Bytes image(recorded.begin(), recorded.end());
  const auto targets = entry_points(own_vdso());
  for (const auto& [name, offset] : entry_points(recorded)) {
    const auto target = targets.find(name);
    if (target == targets.end()) continue;
    const auto address = static_cast<int64_t>((ours + target->second).value());
    Bytes jump =
        Assembler().emit(Mnemonic::kMov, {kR11, address}).emit(Mnemonic::kJmp, {kR11}).code();
    if (plays_clocks) jump = as_system_call(name).value_or(jump);
    if (offset < image.size() && jump.size() <= image.size() - offset) {
      std::ranges::copy(jump, image.data() + offset);
    }
  }
  return image;
}

}  // namespace microflow
