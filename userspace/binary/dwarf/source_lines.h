// Maps code addresses to source lines.
#pragma once

#include <optional>
#include <string>

#include "binary/dwarf/dwarf_file.h"
#include "binary/elf/object.h"

namespace microflow {

// An object's DWARF line table.
class SourceLines {
 public:
  explicit SourceLines(const Object& object);

  // Returns text such as "file.c:12", or an empty string if the line is unknown.
  std::string at_file_offset(uint64_t offset) const;

 private:
  const Object& object_;
  std::optional<DwarfFile> dwarf_;
};

}  // namespace microflow
