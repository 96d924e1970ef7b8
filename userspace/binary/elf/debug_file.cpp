#include "binary/elf/debug_file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/memory_file.h"
#include "base/text.h"

namespace microflow {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSystemDirectory = "/usr/lib/debug";

// A reference from an ELF file to its debug file.
struct Link {
  std::string build_id;
  std::string name;
  std::optional<uint32_t> checksum;
  fs::path directory;  // the base for a relative `name`
};

std::shared_ptr<const ElfFile> open_debug_file(UniqueFd fd, const std::string& path) {
  try {
    if (fd) return std::make_shared<ElfFile>(std::move(fd), path, ElfFile::Contents::kDebugOnly);
  } catch (const Error&) {
    // The file at this path is not a usable ELF file.
  }
  return nullptr;
}

bool belongs(const ElfFile& candidate, const Link& link) {
  if (!link.build_id.empty()) return candidate.build_id() == link.build_id;
  return link.checksum == ::crc32_z(0, candidate.bytes().data(), candidate.bytes().size());
}

std::vector<std::string> candidate_paths(const Link& link, const DebugSearch& search) {
  const std::string by_id = link.build_id.size() > 2
                                ? fmt::format("/.build-id/{}/{}.debug", link.build_id.substr(0, 2),
                                              link.build_id.substr(2))
                                : "";
  const std::string beside = (link.directory / link.name).lexically_normal();
  std::vector<std::string> paths;
  for (const std::string& directory : search.directories) {
    paths.insert(paths.end(),
                 {directory + by_id, fmt::format("{}/{}", directory, base_name(link.name)),
                  directory + beside});
  }
  for (const std::string& root : {search.root, std::string()}) {
    paths.insert(paths.end(), {(root + kSystemDirectory).append(by_id), root + beside,
                               root + (link.directory / ".debug" / link.name).string(),
                               (root + kSystemDirectory).append(beside)});
  }
  return paths;
}

// libdebuginfod depends on an HTTP library, so it is loaded only if the user has configured it.
std::shared_ptr<const ElfFile> download(const std::string& build_id) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0' || build_id.empty()) return nullptr;
  static void* const kLibrary = ::dlopen("libdebuginfod.so.1", RTLD_LAZY);
  if (kLibrary == nullptr) return nullptr;
  const auto begin =
      reinterpret_cast<decltype(&debuginfod_begin)>(::dlsym(kLibrary, "debuginfod_begin"));
  const auto end = reinterpret_cast<decltype(&debuginfod_end)>(::dlsym(kLibrary, "debuginfod_end"));
  const auto find = reinterpret_cast<decltype(&debuginfod_find_debuginfo)>(
      ::dlsym(kLibrary, "debuginfod_find_debuginfo"));
  if (begin == nullptr || end == nullptr || find == nullptr) return nullptr;
  const std::unique_ptr<debuginfod_client, decltype(end)> client(begin(), end);
  if (!client) return nullptr;
  UniqueFd fd(find(client.get(), reinterpret_cast<const uint8_t*>(build_id.c_str()), 0, nullptr));
  return open_debug_file(std::move(fd), "debuginfod:" + build_id);
}

std::shared_ptr<const ElfFile> follow(const Link& link, const DebugSearch& search,
                                      std::vector<std::string>& refusals) {
  std::string mismatch;
  for (const std::string& path : candidate_paths(link, search)) {
    auto candidate = open_debug_file(open_if_regular(path), path);
    if (!candidate) continue;
    if (!belongs(*candidate, link)) {
      mismatch = path.substr(path.starts_with(search.root) ? search.root.size() : 0);
    } else if (candidate->has_dwarf() || candidate->find_section(".symtab") != nullptr ||
               candidate->find_section(".debug_str") != nullptr) {
      return candidate;
    }
  }
  if (auto fetched = search.may_download ? download(link.build_id) : nullptr) {
    if (belongs(*fetched, link)) return fetched;
  }
  if (!mismatch.empty()) {
    refusals.push_back(fmt::format("{} is from another build, so it was not used.", mismatch));
  }
  return nullptr;
}

fs::path directory_of(const std::string& path, const DebugSearch& search) {
  std::error_code ignored;
  const size_t skip = path.starts_with(search.root) ? search.root.size() : 0;
  return fs::absolute(path.substr(skip), ignored).parent_path();
}

// The section holds a path, a zero byte and a build ID.
std::optional<Link> shared_file_link(const ElfFile& file, const DebugSearch& search) {
  const Section* section = file.find_section(".gnu_debugaltlink");
  const size_t end = section != nullptr ? as_text(section->bytes).find('\0') : std::string::npos;
  if (end == std::string::npos) return std::nullopt;
  Link link{.name = std::string(as_text(section->bytes.first(end))),
            .directory = directory_of(file.path(), search)};
  for (const uint8_t byte : section->bytes.subspan(end + 1)) {
    link.build_id += fmt::format("{:02x}", byte);
  }
  return link;
}

// Fedora and its relatives keep the symbols of a stripped program in it, compressed with xz.
std::shared_ptr<const ElfFile> embedded_symbols(const ElfFile& file,
                                                std::vector<std::string>& refusals) {
  constexpr size_t kMostRatio = 64;
  const Section* section = file.find_section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  Bytes plain(kMostRatio * section->bytes.size());
  uint64_t most_memory = 1 << 28;
  size_t read = 0;
  size_t size = 0;
  if (lzma_stream_buffer_decode(&most_memory, 0, nullptr, section->bytes.data(), &read,
                                section->bytes.size(), plain.data(), &size,
                                plain.size()) != LZMA_OK) {
    refusals.push_back(
        fmt::format("The symbols in .gnu_debugdata of {} cannot be decompressed.", file.path()));
    return nullptr;
  }
  return open_debug_file(memory_file("symbols", as_text(plain).substr(0, size)), file.path());
}

// A package has no build ID. Each unit in it has an ID of its own, which libdw checks.
std::shared_ptr<const ElfFile> find_package(const ElfFile& file, const DebugSearch& search) {
  const Link link{.name = std::string(base_name(file.path())) + ".dwp",
                  .directory = directory_of(file.path(), search)};
  for (const std::string& path : candidate_paths(link, search)) {
    if (auto package = open_debug_file(open_if_regular(path), path)) return package;
  }
  return nullptr;
}

}  // namespace

DebugFiles find_debug_files(const ElfFile& file, const DebugSearch& search) {
  DebugFiles found;
  if (!file.has_dwarf()) {
    Link link{file.build_id(), std::string(base_name(file.path())) + ".debug", std::nullopt,
              directory_of(file.path(), search)};
    GElf_Word checksum = 0;
    if (const char* name = dwelf_elf_gnu_debuglink(file.handle(), &checksum)) {
      link.name = name;
      link.checksum = checksum;
    }
    found.separate = follow(link, search, found.refusals);
    if (!found.separate) found.separate = embedded_symbols(file, found.refusals);
  }
  if ((found.separate ? *found.separate : file).has_dwarf())
    found.package = find_package(file, search);
  if (const auto link = shared_file_link(found.separate ? *found.separate : file, search)) {
    found.shared = follow(*link, search, found.refusals);
  }
  return found;
}

}  // namespace microflow
