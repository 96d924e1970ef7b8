#include "binary/dwarf/source_lines.h"

#include <elfutils/libdw.h>
#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"

namespace microflow {

SourceLines::SourceLines(const Object& object) : object_(object) {
  try {
    if (object.dwarf_file().has_dwarf()) dwarf_.emplace(object.dwarf_file());
  } catch (const Error&) {
    // DebugInfo::problem() tells the user.
  }
}

std::string SourceLines::at_file_offset(uint64_t offset) const {
  const auto address = object_.file().code_address(offset);
  if (!dwarf_ || !address) return "";
  // Clang writes no .debug_aranges, which dwarf_addrdie() needs.
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf_->get(), unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (die.addr == nullptr || dwarf_haspc(&die, *address) <= 0) continue;
    Dwarf_Line* line = dwarf_getsrc_die(&die, *address);
    const char* file = line != nullptr ? dwarf_linesrc(line, nullptr, nullptr) : nullptr;
    int number = 0;
    if (file != nullptr && dwarf_lineno(line, &number) == 0 && number > 0) {
      return fmt::format("{}:{}", base_name(file), number);
    }
  }
  return "";
}

}  // namespace microflow
