#include "target/object_cache.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "binary/elf/program_headers.h"
#include "os/launch.h"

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

std::vector<std::string> preloaded_names() {
  std::string list =
      own_variable("LD_PRELOAD") + ":" + try_read_text("/etc/ld.so.preload").value_or("");
  std::ranges::replace_if(
      list, [](char each) { return each == ' ' || each == '\t' || each == '\n'; }, ':');
  std::vector<std::string> names;
  for (const std::string_view name : split(list, ':')) {
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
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

FileVersion file_version(int fd) {
  struct statx status {};
  if (::statx(fd, "", AT_EMPTY_PATH, STATX_SIZE | STATX_BTIME | STATX_MTIME, &status) != 0)
    fail_errno("cannot identify a file");
  // Unsigned, since a file's times can be set to anything.
  const auto in_ns = [](const statx_timestamp& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * kSecond + time.tv_nsec);
  };
  return {file_id(fd), status.stx_size,
          (status.stx_mask & STATX_BTIME) != 0 ? in_ns(status.stx_btime) : 0,
          in_ns(status.stx_mtime)};
}

Objects objects_of(const std::vector<LoadedObject>& loaded) {
  Objects objects;
  for (const LoadedObject& each : loaded) {
    if (std::ranges::find(objects, each.object) == objects.end()) objects.push_back(each.object);
  }
  return objects;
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
  const FileVersion id = file_version(file->fd());
  if (const auto known = objects_.find(id); known != objects_.end()) return known->second;
  DebugFiles debug = find_debug_files(
      *file, {process != nullptr ? process->proc_path("root") : "", debug_directories_});
  return objects_[id] = std::make_shared<Object>(std::move(file), std::move(debug));
}

std::shared_ptr<const Object> ObjectCache::with_downloads(
    const std::shared_ptr<const Object>& object) {
  auto& known = objects_.try_emplace(file_version(object->file().fd()), object).first->second;
  if (known->dwarf_file().has_dwarf() || own_variable("DEBUGINFOD_URLS").empty()) return known;
  DebugFiles debug = find_debug_files(known->file(), {"", debug_directories_, true});
  if (debug.separate) known = std::make_shared<Object>(known->shared_file(), std::move(debug));
  return known;
}

std::shared_ptr<const Object> ObjectCache::mapped_at(const Process& process,
                                                     const MapEntry& entry) {
  return is_code_from_file(entry) ? behind(process, entry) : nullptr;
}

std::optional<CodeLocation> ObjectCache::code_at(const Process& process, Address address) {
  const MemoryMap map = process.memory_map();
  const MapEntry* entry = find_entry(map, address);
  const auto object = entry != nullptr ? mapped_at(process, *entry) : nullptr;
  if (!object) return std::nullopt;
  const auto own = object->file().code_address(address - entry->range.start + entry->file_offset);
  if (!own) return std::nullopt;
  return CodeLocation{object, *own, *entry};
}

std::shared_ptr<const Object> ObjectCache::behind(const Process& process, const MapEntry& entry) {
  if (!entry.is_file()) return nullptr;
  return add_if_elf(process.open_mapped_file(entry), entry.path, process);
}

std::shared_ptr<const Object> ObjectCache::add_if_elf(UniqueFd fd, const std::string& path,
                                                      const Process& process) {
  if (!fd) return nullptr;
  if (const auto known = objects_.find(file_version(fd.get())); known != objects_.end())
    return known->second;
  if (!ElfFile::is_elf(fd.get())) return nullptr;
  return add(std::make_shared<ElfFile>(std::move(fd), path), &process);
}

std::vector<LoadedObject> ObjectCache::loaded_in(const Process& process, const MemoryMap& map) {
  std::vector<LoadedObject> loaded;
  const auto place_of = [&](const std::shared_ptr<const Object>& object, uint64_t bias) {
    const auto known = std::ranges::find_if(loaded, [&](const LoadedObject& each) {
      return each.object == object && each.bias == bias;
    });
    return known != loaded.end() ? known : loaded.insert(loaded.end(), {object, bias, {}});
  };
  // The executable is looked up separately, because its code may no longer be mapped from its file.
  const auto executable =
      add_if_elf(open_if_regular(process.proc_path("exe")), process.executable(), process);
  if (const auto entry_point = executable ? entry_point_in(process.pid()) : std::nullopt)
    place_of(executable, *entry_point - entry_point_of(executable->file()));
  for (const MapEntry& entry : map) {
    const auto object = mapped_at(process, entry);
    const auto bias =
        object ? object->file().load_bias(entry.range, entry.file_offset) : std::nullopt;
    if (bias) place_of(object, *bias)->code_mappings.push_back(entry.range);
  }
  if (loaded.empty()) fail("cannot open any of the files that process {} runs", process.pid());
  // After `ld.so PROGRAM`, the kernel takes the dynamic linker for the executable.
  if (linker_notifier_of(*loaded.front().object)) {
    std::stable_partition(loaded.begin(), loaded.end(), [](const LoadedObject& each) {
      return debug_pointer_of(each.object->file()).has_value();
    });
  }
  return loaded;
}

std::shared_ptr<const Object> ObjectCache::mapped_as(const Process& process,
                                                     const std::string& name) {
  const std::string path = absolute_path(name);
  for (const MapEntry& entry : process.memory_map()) {
    if (!goes_by(entry.path, name) && !goes_by(entry.path, path)) continue;
    if (auto object = behind(process, entry)) return object;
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
    std::vector<std::string> names = library_needs_of(needer).names;
    if (next == 0 && !names.empty()) {
      const std::vector<std::string> preloaded = preloaded_names();
      names.insert(names.begin(), preloaded.begin(), preloaded.end());
    }
    for (const std::string& name : names) {
      const fs::path path = absolute_path(name);
      auto file = name.find('/') != std::string::npos
                      ? find_in(path.parent_path(), "", path.filename())
                      : find_in(library_path(needer, own_variable("LD_LIBRARY_PATH")), "", name);
      auto object = file ? add(std::move(file), nullptr) : nullptr;
      if (object && std::ranges::find(objects, object) == objects.end())
        objects.push_back(std::move(object));
    }
  }
  return objects;
}

}  // namespace microflow
