// Finds the separate file that holds an object's debug information.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "binary/elf/elf_file.h"

namespace microflow {

struct DebugSearch {
  // The path to the target's root directory, if it has its own (as in a container).
  std::string root;
  // Directories that the user named. Each holds debug files directly, or is laid out like
  // /usr/lib/debug.
  std::vector<std::string> directories;
  // Ask the servers in DEBUGINFOD_URLS, if there are any.
  bool may_download = false;
};

struct DebugFiles {
  std::shared_ptr<const ElfFile> separate;  // null if the object has its own DWARF, or none
  std::shared_ptr<const ElfFile> shared;    // the DWARF that dwz moved to a common file
  std::shared_ptr<const ElfFile> package;   // a .dwp file, with the units of -gsplit-dwarf
  std::vector<std::string> refusals;        // messages about files that were not used
};

DebugFiles find_debug_files(const ElfFile& file, const DebugSearch& search);

}  // namespace microflow
