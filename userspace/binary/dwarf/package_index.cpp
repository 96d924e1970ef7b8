#include "binary/dwarf/package_index.h"

#include "base/error.h"

namespace microflow {
namespace {

// Empty for a section that is not needed.
std::string_view section_name(uint32_t version, uint32_t id) {
  switch (id) {
    case 1: return ".debug_info.dwo";
    case 3: return ".debug_abbrev.dwo";
    case 4: return ".debug_line.dwo";
    case 5: return version == 5 ? ".debug_loclists.dwo" : ".debug_loc.dwo";
    case 6: return ".debug_str_offsets.dwo";
    case 8: return version == 5 ? ".debug_rnglists.dwo" : "";
    default: return "";
  }
}

}  // namespace

// After the header come a hash table of IDs, a row number for each, the columns' sections, the rows
// of offsets, and the rows of sizes.
std::map<uint64_t, PackagedUnit> parse_package_index(ByteView index) {
  constexpr uint64_t kMostColumns = 16;
  const auto header = load<std::array<uint32_t, 4>>(index);
  if (!header) fail("its index is cut short");
  const uint32_t version = (*header)[0];
  const uint64_t columns = (*header)[1];
  const uint64_t rows = (*header)[2];
  const uint64_t slots = (*header)[3];
  if (version != 2 && version != 5) fail("its index has the unknown version {}", version);
  const uint64_t row_numbers = sizeof *header + kWord * slots;
  const uint64_t table = row_numbers + 4 * slots;
  if (columns > kMostColumns || table + 4 * columns * (1 + 2 * rows) > index.size())
    fail("its index is cut short");
  const auto cell = [&](uint64_t row, uint64_t column) {
    return load<uint32_t>(index, table + 4 * (row * columns + column)).value_or(0);
  };
  std::map<uint64_t, PackagedUnit> units;
  for (uint64_t slot = 0; slot < slots; ++slot) {
    const uint64_t row = load<uint32_t>(index, row_numbers + 4 * slot).value_or(0);
    if (row > rows) fail("its index names a row that it lacks");
    if (row == 0) continue;
    PackagedUnit& unit = units[load<uint64_t>(index, sizeof *header + kWord * slot).value_or(0)];
    for (uint64_t column = 0; column < columns; ++column) {
      if (const std::string_view name = section_name(version, cell(0, column)); !name.empty())
        unit[name] = {cell(row, column), cell(rows + row, column)};
    }
  }
  return units;
}

}  // namespace microflow
