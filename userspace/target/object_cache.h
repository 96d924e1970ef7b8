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
  explicit ObjectCache(std::vector<std::string> debug_directories = {})
      : debug_directories_(std::move(debug_directories)) {}

  std::shared_ptr<const Object> mapped_at(const Process& process, const MapEntry& entry);
  // The executable first, then its libraries.
  Objects mapped_in(const Process& process);
  // The one that `process` maps under that path or file name, or null.
  std::shared_ptr<const Object> mapped_as(const Process& process, const std::string& name);

  // That, or else the file that the name would mean to `process`, or to us if it is null.
  std::shared_ptr<const Object> named(const Process* process, const std::string& name);
  // A program that is not running, and the libraries that it would start with.
  Objects linked_by(const std::string& program);

  // The same object with debug information from debuginfod, if it had none and that has some.
  std::shared_ptr<const Object> with_downloads(const std::shared_ptr<const Object>& object);

 private:
  std::shared_ptr<const Object> add(std::shared_ptr<const ElfFile> file, const Process* process);

  std::vector<std::string> debug_directories_;
  std::map<FileId, std::shared_ptr<const Object>> objects_;
};

}  // namespace microflow
