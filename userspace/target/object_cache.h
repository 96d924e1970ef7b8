// Finds and opens the ELF files that a process or a program uses.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "binary/elf/object.h"
#include "os/process.h"

namespace microflow {

FileId file_id(int fd);

// Tells a file's contents from whatever else its inode has held or will hold: the number of a
// deleted file is given out again, and `cp` writes over a file in place.
struct FileVersion {
  FileId id;
  uint64_t size = 0;
  int64_t created_ns = 0;  // 0 if the file system does not say
  int64_t modified_ns = 0;

  auto operator<=>(const FileVersion&) const = default;  // NOLINT(modernize-use-nullptr)
};
FileVersion file_version(int fd);

// An object at one place in a process.
struct LoadedObject {
  std::shared_ptr<const Object> object;
  uint64_t bias = 0;                        // what is added to its own addresses
  std::vector<AddressRange> code_mappings;  // those that are from its file, and can be probed
};

// An address in a process's code, as its object sees it.
struct CodeLocation {
  std::shared_ptr<const Object> object;
  uint64_t address = 0;  // in the object
  MapEntry mapping;
};

// Each object once, in the same order.
Objects objects_of(const std::vector<LoadedObject>& loaded);

bool is_code_from_file(const MapEntry& entry);

// The ELF file behind a mapping, or null if it is something else or out of reach.
std::shared_ptr<const ElfFile> open_mapped_elf(const Process& process, const MapEntry& entry);

// Opens and indexes each ELF file once, however many processes map it. One thread may use it.
class ObjectCache {
 public:
  explicit ObjectCache(std::vector<std::string> debug_directories = {})
      : debug_directories_(std::move(debug_directories)) {}

  std::shared_ptr<const Object> mapped_at(const Process& process, const MapEntry& entry);
  // Nothing unless the code there is from an ELF file.
  std::optional<CodeLocation> code_at(const Process& process, Address address);
  // Like mapped_at(), for a mapping of any part of an object and not only of its code.
  std::shared_ptr<const Object> behind(const Process& process, const MapEntry& entry);
  // The program first, then its libraries in order of address. Never empty.
  std::vector<LoadedObject> loaded_in(const Process& process, const MemoryMap& map);
  Objects mapped_in(const Process& process) {
    return objects_of(loaded_in(process, process.memory_map()));
  }
  // The object that `process` maps under that path or file name, or null.
  std::shared_ptr<const Object> mapped_as(const Process& process, const std::string& name);

  // Like mapped_as(), but falls back on the file that the name would mean to `process`, or to us if
  // that is null.
  std::shared_ptr<const Object> named(const Process* process, const std::string& name);
  // A program that is not running, and the libraries that it would start with in our environment,
  // in the order in which they would be searched for a symbol.
  Objects linked_by(const std::string& program);

  // The same object with debug information from debuginfod, if it had none and that has some.
  std::shared_ptr<const Object> with_downloads(const std::shared_ptr<const Object>& object);

 private:
  // Null unless `fd` is an open ELF file.
  std::shared_ptr<const Object> add_if_elf(UniqueFd fd, const std::string& path,
                                           const Process& process);
  std::shared_ptr<const Object> add(std::shared_ptr<const ElfFile> file, const Process* process);

  std::vector<std::string> debug_directories_;
  std::map<FileVersion, std::shared_ptr<const Object>> objects_;
};

}  // namespace microflow
