#include "os/process.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "os/page_reader.h"
#include "os/privilege.h"

namespace microflow {
namespace {

// The argument of the PAGEMAP_SCAN ioctl, new in Linux 6.7. The alternative, /proc/PID/smaps, holds
// the target's mmap lock while it walks every page.
struct PagemapScan {
  uint64_t size = sizeof(PagemapScan);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t regions = 0;
  uint64_t region_count = 1;
  uint64_t max_pages = 0;
  uint64_t inverted_categories = 0;
  uint64_t required_categories = 1 << 6;  // PAGE_IS_HUGE
  uint64_t any_categories = 0;
  uint64_t returned_categories = 1 << 6;
};

}  // namespace

Process::Process(pid_t pid)
    : pid_(pid), pidfd_(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))) {
  if (!pidfd_) {
    const int error = errno;
    const std::string status = try_read_text(proc_path("status")).value_or("");
    const auto leader = parse_unsigned(field_value(status, "Tgid"));
    if (!leader) fail("there is no process {}", pid);
    if (*leader != static_cast<uint64_t>(pid)) {
      fail("{} is a thread of process {}; give that, and all its threads are recorded", pid,
           *leader);
    }
    errno = error;
    fail_errno("cannot open process {}", pid);
  }
  if (has_exited()) fail("process {} has exited", pid);
  const auto maps = try_read_text(proc_path("maps"));
  if (!maps && errno != ENOENT && errno != ESRCH) fail_without_access_to(pid);
  if (!maps || maps->empty()) {
    fail("process {} has no memory: it is a kernel thread, or its main thread has exited", pid);
  }
}

std::shared_ptr<const Process> Process::try_open(pid_t pid) {
  try {
    return std::make_shared<Process>(pid);
  } catch (const Error&) {
    return nullptr;
  }
}

std::string Process::proc_path(std::string_view name) const {
  return fmt::format("/proc/{}/{}", pid_, name);
}

std::string Process::name() const {
  return std::string(trim(try_read_text(proc_path("comm")).value_or("")));
}

std::string Process::executable() const { return try_read_link(proc_path("exe")).value_or(""); }

std::string Process::status_field(std::string_view key) const {
  return std::string(field_value(try_read_text(proc_path("status")).value_or(""), key));
}

std::string Process::environment_variable(std::string_view name) const {
  const std::string environment = try_read_text(proc_path("environ")).value_or("");
  for (const std::string_view entry : split(environment, '\0')) {
    if (entry.substr(0, entry.find('=')) == name && entry != name)
      return std::string(entry.substr(name.size() + 1));
  }
  return "";
}

std::vector<uint64_t> Process::stat_fields() const {
  std::vector<uint64_t> numbers = stat_fields_of(pid_);
  if (has_exited()) std::ranges::fill(numbers, 0);
  return numbers;
}

ProgramLayout Process::layout() const {
  const std::vector<uint64_t> fields = stat_fields();
  return {.code_start = fields[26], .code_end = fields[27], .stack_start = fields[28]};
}

Address Process::heap_start() const { return Address(stat_fields()[47]); }

MemoryMap Process::memory_map() const {
  const std::string text = try_read_text(proc_path("maps")).value_or("");
  // Once the process has exited, its PID may have been reused, and the text may be another's.
  return has_exited() ? MemoryMap() : parse_memory_map(text);
}

bool Process::read(Address address, std::span<uint8_t> into) const {
  std::vector<PageReader::Request> requests;
  for (Address page = address.page(); page < address + into.size(); page = page + kPageSize)
    requests.push_back({page});
  for (const auto& page : PageReader(*this).read(requests)) {
    if (!page) return false;
    const size_t size = std::min<size_t>(into.size(), kPageSize - address.page_offset());
    std::memcpy(into.data(), page->data() + address.page_offset(), size);
    into = into.subspan(size);
    address = address + size;
  }
  return true;
}

// Unlike /proc/PID/mem, this never reads device memory, where a read can have effects.
size_t Process::read_pages(const std::vector<Address>& pages, std::span<PageBytes> into) const {
  std::vector<iovec> remote;
  remote.reserve(pages.size());
  for (const Address page : pages)
    remote.push_back({reinterpret_cast<void*>(page.value()), kPageSize});
  const iovec local{into.data(), into.size_bytes()};
  return std::max<ssize_t>(::process_vm_readv(pid_, &local, 1, remote.data(), remote.size(), 0),
                           0) /
         kPageSize;
}

std::optional<uint64_t> Process::read_word(Address address) const {
  std::array<uint8_t, sizeof(uint64_t)> bytes{};
  return read(address, bytes) ? load<uint64_t>(bytes) : std::nullopt;
}

bool Process::is_resident(Address page) const {
  const UniqueFd pagemap(::open(proc_path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  uint64_t entry = 0;
  const auto offset = static_cast<off_t>(page.value() / kPageSize * sizeof entry);
  return ::pread(pagemap.get(), &entry, sizeof entry, offset) == sizeof entry && entry >> 63 != 0;
}

std::optional<uint64_t> Process::page_size_at(Address address) const {
  constexpr uint64_t kHugePageSize = 2 << 20;
  const UniqueFd pagemap(::open(proc_path("pagemap").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<uint64_t, 3> region{};
  PagemapScan scan{.start = address.page().value(),
                   .end = address.page().value() + kPageSize,
                   .regions = reinterpret_cast<uint64_t>(region.data())};
  const int found = ::ioctl(pagemap.get(), _IOWR('f', 16, PagemapScan), &scan);
  if (found < 0) return std::nullopt;
  return found > 0 ? kHugePageSize : kPageSize;
}

UniqueFd Process::open_mapped_file(const MapEntry& entry) const {
  const std::string name =
      fmt::format("map_files/{:x}-{:x}", entry.range.start.value(), entry.range.end.value());
  if (UniqueFd fd = open_if_regular(proc_path(name), std::nullopt)) return fd;
  // map_files needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE. The paths below do not, but they may
  // lead to another file, so the inode is checked.
  if (UniqueFd fd = open_if_regular(proc_path("exe"), entry.inode)) return fd;
  return open_if_regular(proc_path("root") + entry.path, entry.inode);
}

std::optional<FileId> program_file_of(pid_t pid) {
  // With this flag, a network file system that has hung is not asked.
  struct statx status {};
  const std::string path = fmt::format("/proc/{}/exe", pid);
  if (::statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) != 0)
    return std::nullopt;
  return FileId(makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino);
}

std::vector<uint64_t> stat_fields_of(pid_t pid, bool of_main_thread) {
  constexpr size_t kFieldCount = 53;
  const std::string stat =
      try_read_text(
          fmt::format("/proc/{}/{}stat", pid, of_main_thread ? fmt::format("task/{}/", pid) : ""))
          .value_or("");
  // Field 2 is the name, which may hold spaces and parentheses.
  const size_t name_end = stat.rfind(')');
  std::vector<uint64_t> numbers(2);
  if (name_end != std::string::npos) {
    for (const std::string_view field : split(std::string_view(stat).substr(name_end), ' '))
      numbers.push_back(parse_unsigned(field).value_or(0));
  }
  numbers.resize(kFieldCount);
  return numbers;
}

std::vector<pid_t> all_pids() {
  std::vector<pid_t> pids;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry("/proc", ignored), end; entry != end;
       entry.increment(ignored)) {
    const auto pid =
        static_cast<pid_t>(parse_unsigned(entry->path().filename().native()).value_or(0));
    if (pid != 0 && pid != ::getpid()) pids.push_back(pid);
  }
  return pids;
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<uint64_t, pid_t> children;
  for (const pid_t pid : all_pids()) {
    const std::string status = try_read_text(fmt::format("/proc/{}/status", pid)).value_or("");
    children.emplace(parse_unsigned(field_value(status, "PPid")).value_or(0), pid);
  }
  std::vector<pid_t> found = {ancestor};
  for (size_t next = 0; next < found.size(); ++next) {
    while (auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

// An open /proc/PID/maps belongs to one address space, and reads as empty once that is gone.
ProgramImage::ProgramImage(const Process& process)
    : maps_(::open(process.proc_path("maps").c_str(), O_RDONLY | O_CLOEXEC)) {}

bool ProgramImage::is_current() const {
  char first = 0;
  return ::pread(maps_.get(), &first, 1, 0) == 1;
}

}  // namespace microflow
