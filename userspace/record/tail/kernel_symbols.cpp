#include "record/tail/kernel_symbols.h"

#include <algorithm>
#include <fstream>

#include "base/text.h"

namespace microflow {

void KernelSymbols::read() {
  // Each line is like "ffffffff81000000 T name".
  constexpr size_t kDigits = 16;
  constexpr size_t kNameColumn = kDigits + 3;
  std::ifstream file("/proc/kallsyms");
  for (std::string text; std::getline(file, text);) {
    const std::string_view line = text;
    const uint64_t address = parse_unsigned(line.substr(0, kDigits), 16).value_or(0);
    if (address == 0 || line.size() <= kNameColumn || std::tolower(line[kDigits + 1]) != 't')
      continue;
    const std::string_view name = line.substr(kNameColumn);
    // These label the padding before a function.
    if (name.starts_with("__pfx_")) continue;
    starts_.emplace_back(address, names_.size());
    names_.append(name.substr(0, name.find_first_of(".\t"))).push_back('\0');
  }
  std::ranges::sort(starts_);
  is_read_ = true;
}

std::string_view KernelSymbols::function_at(uint64_t address) {
  if (!is_read_) read();
  const auto next = std::ranges::upper_bound(starts_, std::pair(address, SIZE_MAX));
  return next == starts_.begin() ? "" : &names_[std::prev(next)->second];
}

}  // namespace microflow
