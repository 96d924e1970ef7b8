// Finds the separate file that holds an object's debug information.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "binary/elf_file.h"

namespace microflow {

struct DebugSearch {
  // The target's root directory as we reach it, if it has its own.
  std::string root;
  // The user's. Each holds debug files, or is laid out like /usr/lib/debug.
  std::vector<std::string> directories;
  // Ask the servers in DEBUGINFOD_URLS, if there are any.
  bool may_download = false;
};

struct DebugFiles {
  std::shared_ptr<const ElfFile> separate;  // null if the object has its own DWARF, or none
  std::shared_ptr<const ElfFile> shared;    // what dwz has moved out of it
  std::vector<std::string> refusals;        // of files that belong to another build
};

DebugFiles find_debug_files(const ElfFile& file, const DebugSearch& search);

}  // namespace microflow
