// Maps code addresses to source lines.
#pragma once

#include <memory>
#include <string>

#include "binary/elf/object.h"

struct Dwarf;

namespace microflow {

// An object's DWARF line table. libdw decompresses sections in place in the Object's ELF handle, so
// nothing else may read DWARF through that handle.
class SourceLines {
 public:
  explicit SourceLines(const Object& object);

  // Returns text such as "file.c:12", or an empty string if the line is unknown.
  std::string at_file_offset(uint64_t offset) const;

 private:
  const Object& object_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
};

}  // namespace microflow
