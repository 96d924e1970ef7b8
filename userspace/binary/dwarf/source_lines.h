#pragma once

#include <memory>
#include <string>

#include "binary/object.h"

struct Dwarf;

namespace microflow {

// An object's line table. libdw decompresses sections in place, so nothing else may read the DWARF
// of that Object.
class SourceLines {
 public:
  explicit SourceLines(const Object& object);

  // "file.c:12", or nothing.
  std::string at_file_offset(uint64_t offset) const;

 private:
  const Object& object_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
};

}  // namespace microflow
