// Opens DWARF with libdw in the forms that libdw 0.188 cannot read by itself: sections that are
// compressed with zstd, and split units that are in a .dwp package.
//
// Both work by giving libdw a small ELF file, made in memory, that has only the sections it needs.
#pragma once

#include <map>
#include <memory>

#include "binary/dwarf/die.h"
#include "binary/dwarf/package_index.h"
#include "binary/elf/elf_file.h"

namespace microflow {

class DwarfFile {
 public:
  // Fails if the DWARF cannot be read. DwarfPackage needs it to be a copy.
  explicit DwarfFile(const ElfFile& file, bool makes_copy = false);

  Dwarf* get() const { return dwarf_.get(); }
  // Whether that many bytes from `start` on are in the copy.
  bool can_change(const char* start, size_t size) const;

 private:
  std::unique_ptr<const ElfFile> copy_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, &dwarf_end};
};

class DwarfPackage {
 public:
  // Fails if the package is damaged.
  explicit DwarfPackage(const ElfFile& file);

  // Returns the split unit of a skeleton unit of `skeletons`, or a null Die if the package lacks
  // it.
  Die open_unit(const DwarfFile& skeletons, const Die& skeleton) const;

 private:
  UniqueFd image_;
  // By a unit's ID: where the image has the section headers that make it that unit's .dwo file.
  std::map<uint64_t, uint64_t> header_offsets_;
};

}  // namespace microflow
