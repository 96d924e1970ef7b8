#pragma once

#include <map>
#include <memory>
#include <vector>

#include "binary/object.h"
#include "collect/process.h"

namespace microflow {

// Device and inode.
using FileId = std::pair<uint64_t, uint64_t>;
FileId file_id(int fd);

bool is_code_from_file(const MapEntry& entry);

// The ELF file behind a mapping, or null if it is something else or out of reach.
std::shared_ptr<const ElfFile> open_mapped_elf(const Process& process, const MapEntry& entry);

// Opens and indexes each ELF file once, however many processes map it.
class ObjectCache {
 public:
  std::shared_ptr<const Object> mapped_at(const Process& process, const MapEntry& entry);

  // The executable first, then its libraries.
  std::vector<std::shared_ptr<const Object>> mapped_in(const Process& process);

  // An object that `process` maps under that path or file name, or else the file at that path as
  // the process would see it.
  std::shared_ptr<const Object> named(const Process& process, const std::string& name);

 private:
  std::shared_ptr<const Object> add(std::shared_ptr<const ElfFile> file);

  std::map<FileId, std::shared_ptr<const Object>> objects_;
};

}  // namespace microflow
