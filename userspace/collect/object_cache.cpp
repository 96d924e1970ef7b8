#include "collect/object_cache.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

// "libc" and "libc.so" both mean libc.so.6.
bool goes_by(std::string_view path, std::string_view name) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  const std::string_view file = base_name(path);
  return path == name || file == name || (file.starts_with(name) && file[name.size()] == '.');
}

}  // namespace

FileId file_id(int fd) {
  struct stat status {};
  if (::fstat(fd, &status) != 0) fail_errno("cannot identify a file");
  return {status.st_dev, status.st_ino};
}

bool is_code_from_file(const MapEntry& entry) {
  return entry.is_file() && !entry.shared &&
         (entry.protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC;
}

std::shared_ptr<const ElfFile> open_mapped_elf(const Process& process, const MapEntry& entry) {
  UniqueFd fd = process.open_mapped_file(entry);
  if (!fd || !ElfFile::is_elf(fd.get())) return nullptr;
  return std::make_shared<ElfFile>(std::move(fd), entry.path);
}

std::shared_ptr<const Object> ObjectCache::add(std::shared_ptr<const ElfFile> file) {
  auto& object = objects_[file_id(file->fd())];
  if (!object) object = std::make_shared<Object>(std::move(file));
  return object;
}

std::shared_ptr<const Object> ObjectCache::mapped_at(const Process& process,
                                                     const MapEntry& entry) {
  auto file = is_code_from_file(entry) ? open_mapped_elf(process, entry) : nullptr;
  return file ? add(std::move(file)) : nullptr;
}

std::vector<std::shared_ptr<const Object>> ObjectCache::mapped_in(const Process& process) {
  const std::string executable = process.executable();
  std::vector<std::shared_ptr<const Object>> objects;
  for (const MapEntry& entry : process.memory_map()) {
    auto object = mapped_at(process, entry);
    if (!object || std::ranges::find(objects, object) != objects.end()) continue;
    objects.insert(entry.path == executable ? objects.begin() : objects.end(), std::move(object));
  }
  if (objects.empty()) fail("cannot open any of the files that process {} runs", process.pid());
  return objects;
}

std::shared_ptr<const Object> ObjectCache::named(const Process& process, const std::string& name) {
  for (const MapEntry& entry : process.memory_map()) {
    if (!goes_by(entry.path, name)) continue;
    if (auto object = mapped_at(process, entry)) return object;
  }
  const std::string inside = process.proc_path("root") + name;
  const bool exists_inside = name.starts_with('/') && ::access(inside.c_str(), F_OK) == 0;
  return add(std::make_shared<ElfFile>(open_file(exists_inside ? inside : name), name));
}

}  // namespace microflow
