#include "collect/object_cache.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSystemLibraries =
    "/usr/local/lib:/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/"
    "lib";

std::string own_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Where the dynamic linker would look, as far as can be told from outside it.
std::string library_path(const ElfFile& needer, const std::string& from_environment) {
  constexpr std::string_view kOrigin = "$ORIGIN";
  std::string path = library_needs_of(needer).search_path;
  const std::string origin = fs::path(needer.path()).parent_path();
  for (size_t at = 0; (at = path.find(kOrigin, at)) != std::string::npos; at += origin.size()) {
    path.replace(at, kOrigin.size(), origin);
  }
  return fmt::format("{}:{}:{}", from_environment, path, kSystemLibraries);
}

std::shared_ptr<const ElfFile> find_in(const std::string& directories, const std::string& root,
                                       const std::string& name) {
  for (const std::string_view directory : split(directories, ':')) {
    const std::string path = fmt::format("{}/{}", directory, name);
    UniqueFd fd = directory.starts_with('/') ? open_if_regular(root + path) : UniqueFd();
    if (fd && ElfFile::is_elf(fd.get())) return std::make_shared<ElfFile>(std::move(fd), path);
  }
  return nullptr;
}

std::string absolute_path(const std::string& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved.string();
}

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

std::shared_ptr<const Object> ObjectCache::add(std::shared_ptr<const ElfFile> file,
                                               const Process* process) {
  const FileId id = file_id(file->fd());
  if (const auto known = objects_.find(id); known != objects_.end()) return known->second;
  DebugFiles debug = find_debug_files(
      *file, {process != nullptr ? process->proc_path("root") : "", debug_directories_});
  return objects_[id] = std::make_shared<Object>(std::move(file), std::move(debug));
}

std::shared_ptr<const Object> ObjectCache::with_downloads(
    const std::shared_ptr<const Object>& object) {
  auto& known = objects_.at(file_id(object->file().fd()));
  if (known->dwarf_file().has_dwarf() || own_variable("DEBUGINFOD_URLS").empty()) return known;
  DebugFiles debug = find_debug_files(known->file(), {"", debug_directories_, true});
  if (debug.separate) known = std::make_shared<Object>(known->shared_file(), std::move(debug));
  return known;
}

std::shared_ptr<const Object> ObjectCache::mapped_at(const Process& process,
                                                     const MapEntry& entry) {
  auto file = is_code_from_file(entry) ? open_mapped_elf(process, entry) : nullptr;
  return file ? add(std::move(file), &process) : nullptr;
}

Objects ObjectCache::mapped_in(const Process& process) {
  const std::string executable = process.executable();
  Objects objects;
  for (const MapEntry& entry : process.memory_map()) {
    auto object = mapped_at(process, entry);
    if (!object || std::ranges::find(objects, object) != objects.end()) continue;
    objects.insert(entry.path == executable ? objects.begin() : objects.end(), std::move(object));
  }
  if (objects.empty()) fail("cannot open any of the files that process {} runs", process.pid());
  return objects;
}

std::shared_ptr<const Object> ObjectCache::mapped_as(const Process& process,
                                                     const std::string& name) {
  const std::string path = absolute_path(name);
  for (const MapEntry& entry : process.memory_map()) {
    if (!goes_by(entry.path, name) && !goes_by(entry.path, path)) continue;
    if (auto object = mapped_at(process, entry)) return object;
  }
  return nullptr;
}

std::shared_ptr<const Object> ObjectCache::named(const Process* process, const std::string& name) {
  if (auto object = process != nullptr ? mapped_as(*process, name) : nullptr) return object;
  const std::string root = process != nullptr ? process->proc_path("root") : "";
  if (UniqueFd inside = name.starts_with('/') ? open_if_regular(root + name) : UniqueFd()) {
    return add(
        std::make_shared<ElfFile>(std::move(inside), root.empty() ? absolute_path(name) : name),
        process);
  }
  if (name.find('/') == std::string::npos && ::access(name.c_str(), F_OK) != 0) {
    std::string directories = fmt::format("{}:{}", own_variable("PATH"), kSystemLibraries);
    if (process != nullptr) {
      const ElfFile& program = mapped_in(*process).front()->file();
      directories = fmt::format(
          "{}:{}:{}:{}", library_path(program, process->environment_variable("LD_LIBRARY_PATH")),
          fs::path(program.path()).parent_path().string(),
          try_read_link(process->proc_path("cwd")).value_or(""), directories);
    }
    if (auto file = find_in(directories, root, name)) return add(std::move(file), process);
  }
  UniqueFd fd = open_if_regular(name);
  if (!fd && ::access(name.c_str(), R_OK) != 0) fail_errno("cannot open {}", name);
  if (!fd) fail("{} is not an ELF file", name);
  return add(std::make_shared<ElfFile>(std::move(fd), absolute_path(name)), process);
}

Objects ObjectCache::linked_by(const std::string& program) {
  Objects objects = {named(nullptr, program)};
  for (size_t next = 0; next < objects.size(); ++next) {
    const ElfFile& needer = objects[next]->file();
    for (const std::string& name : library_needs_of(needer).names) {
      auto file = find_in(library_path(needer, own_variable("LD_LIBRARY_PATH")), "", name);
      auto object = file ? add(std::move(file), nullptr) : nullptr;
      if (object && std::ranges::find(objects, object) == objects.end())
        objects.push_back(std::move(object));
    }
  }
  return objects;
}

}  // namespace microflow
