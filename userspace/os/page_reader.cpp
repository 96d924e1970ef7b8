#include "os/page_reader.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

namespace microflow {
namespace {

// The bits of a pagemap entry.
constexpr uint64_t kPagePresent = uint64_t{1} << 63;
constexpr uint64_t kPageSwapped = uint64_t{1} << 62;
constexpr uint64_t kPageOfFile = uint64_t{1} << 61;
constexpr uint64_t kPageMappedOnce = uint64_t{1} << 56;

// Reading this many entries costs about as much as another system call.
constexpr uint64_t kEntriesPerRead = 32;
constexpr int64_t kLookAheadNs = 20 * kMillisecond;

UniqueFd open_proc_file(const Process& process, std::string_view name) {
  return UniqueFd(::open(process.proc_path(name).c_str(), O_RDONLY | O_CLOEXEC));
}

bool is_in_page_cache(int fd, uint64_t offset) {
  void* mapped = ::mmap(nullptr, kPageSize, PROT_NONE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (mapped == MAP_FAILED) return false;
  unsigned char resident = 0;
  ::mincore(mapped, kPageSize, &resident);
  ::munmap(mapped, kPageSize);
  return (resident & 1) != 0;
}

bool is_hole(int fd, uint64_t offset) {
  return ::lseek(fd, static_cast<off_t>(offset), SEEK_DATA) != static_cast<off_t>(offset);
}

}  // namespace

PageReader::PageReader(const Process& process)
    : process_(process),
      pagemap_(open_proc_file(process, "pagemap")),
      memory_(open_proc_file(process, "mem")) {}

std::vector<PageReader::State> PageReader::states_of(const std::vector<Request>& requests) const {
  if (!pagemap_) return states_without_pagemap(requests);
  std::vector<State> states;
  std::array<uint64_t, kEntriesPerRead> entries{};
  AddressRange known;
  for (size_t index = 0; index < requests.size(); ++index) {
    const Address page = requests[index].page;
    if (!known.contains(page)) {
      size_t last = index;
      while (last + 1 < requests.size() && requests[last + 1].page > requests[last].page &&
             requests[last + 1].page - page < kEntriesPerRead * kPageSize)
        ++last;
      const ssize_t size = ::pread(pagemap_.get(), entries.data(),
                                   ((requests[last].page - page) / kPageSize + 1) * kWord,
                                   static_cast<off_t>(page.value() / kPageSize * kWord));
      known = {page, page + std::max<ssize_t>(size, 0) / kWord * kPageSize};
    }
    const uint64_t entry =
        known.contains(page) ? entries.at((page - known.start) / kPageSize) : kPageSwapped;
    if ((entry & kPagePresent) == 0) {
      states.push_back((entry & kPageSwapped) != 0 ? State::kSwapped : State::kAbsent);
    } else {
      const bool is_shared = (entry & (kPageOfFile | kPageMappedOnce)) == 0;
      states.push_back(is_shared ? State::kCopyOnWrite : State::kResident);
    }
  }
  return states;
}

void PageReader::look_ahead(const std::vector<Request>& requests) {
  const std::vector<State> states = states_of(requests);
  resident_.clear();
  for (size_t index = 0; index < requests.size(); ++index) {
    const auto& [page, mapping] = requests[index];
    if (states[index] == State::kResident || states[index] == State::kCopyOnWrite)
      resident_[page] = states[index];
    if (mapping != nullptr && mapping->shared) file_behind(*mapping);
  }
  looked_ahead_ns_ = monotonic_ns();
}

std::vector<PageReader::State> PageReader::recent_states_of(
    const std::vector<Request>& requests) const {
  if (monotonic_ns() - looked_ahead_ns_ > kLookAheadNs) return states_of(requests);
  std::vector<Request> others = requests;
  std::erase_if(others, [&](const Request& each) { return resident_.contains(each.page); });
  const std::vector<State> other_states = states_of(others);
  auto other = other_states.begin();
  std::vector<State> states;
  for (const Request& request : requests) {
    const auto known = resident_.find(request.page);
    states.push_back(known != resident_.end() ? known->second : *other++);
  }
  return states;
}

// The fallback when pagemap cannot be opened. move_pages() without destination nodes only reports
// where pages are. It cannot tell a swapped page from an absent one.
std::vector<PageReader::State> PageReader::states_without_pagemap(
    const std::vector<Request>& requests) const {
  std::vector<uint64_t> addresses;
  addresses.reserve(requests.size());
  for (const Request& request : requests) addresses.push_back(request.page.value());
  std::vector<int> nodes(requests.size(), -ENOENT);
  ::syscall(SYS_move_pages, process_.pid(), addresses.size(), addresses.data(), nullptr,
            nodes.data(), 0);
  std::vector<State> states;
  for (size_t index = 0; index < requests.size(); ++index) {
    const MapEntry* mapping = requests[index].mapping;
    // move_pages() gives EFAULT for the shared zero page, and for memory without a page table.
    const bool is_absent = mapping != nullptr && mapping->is_file()
                               ? mapping->shared || (mapping->protection & PROT_WRITE) == 0
                               : nodes[index] == -EFAULT;
    states.push_back(nodes[index] >= 0 ? State::kResident
                     : is_absent       ? State::kAbsent
                                       : State::kSwapped);
  }
  return states;
}

const PageReader::BackingFile& PageReader::file_behind(const MapEntry& mapping) {
  const auto [known, is_new] = files_.try_emplace({mapping.device, mapping.inode});
  BackingFile& file = known->second;
  if (is_new) {
    file.fd = process_.open_mapped_file(mapping);
    struct statfs system {};
    file.is_memory = file.fd && ::fstatfs(file.fd.get(), &system) == 0 &&
                     (system.f_type == TMPFS_MAGIC || system.f_type == HUGETLBFS_MAGIC);
  }
  return file;
}

// Reading through the file does not fill its holes, and any page cache that it allocates is charged
// to us instead of the process.
bool PageReader::read_from_file(const Request& request, State state, PageBytes& into) {
  // The file may have been mapped again since it could not be opened.
  std::erase_if(files_, [](const auto& each) { return !each.second.fd; });
  const BackingFile& file = file_behind(*request.mapping);
  const uint64_t offset =
      request.mapping->file_offset + (request.page - request.mapping->range.start);
  const int fd = file.fd.get();
  if (!file.fd || (file.is_memory && state == State::kAbsent && !is_in_page_cache(fd, offset) &&
                   !is_hole(fd, offset)))
    return false;
  const ssize_t size = ::pread(fd, into.data(), into.size(), static_cast<off_t>(offset));
  if (size > 0) std::fill(into.begin() + size, into.end(), 0);
  return size > 0;
}

std::vector<std::shared_ptr<const PageBytes>> PageReader::read(
    const std::vector<Request>& requests) {
  // Use one allocation and few system calls, because a thread of the target may be stopped
  // meanwhile.
  const auto block = std::make_shared_for_overwrite<PageBytes[]>(requests.size());
  std::vector<std::shared_ptr<const PageBytes>> pages(requests.size());
  const auto keep = [&](size_t index) { pages[index] = {block, block.get() + index}; };
  const std::vector<State> states = recent_states_of(requests);
  // A page of shared memory may be freed between the look-up and the read, and a direct read would
  // allocate it again. So such pages are read through their file.
  const auto is_read_directly = [&](size_t index) {
    const MapEntry* mapping = requests[index].mapping;
    return (states[index] == State::kResident || states[index] == State::kCopyOnWrite) &&
           !(mapping != nullptr && mapping->shared && file_behind(*mapping).is_memory);
  };
  const auto is_batched = [&](size_t index) {
    return is_read_directly(index) && (states[index] == State::kResident || !memory_);
  };
  for (size_t index = 0; index < requests.size(); ++index) {
    const Request& request = requests[index];
    PageBytes& bytes = block.get()[index];
    if (is_batched(index)) {
      std::vector<Address> batch;
      while (index + batch.size() < requests.size() && is_batched(index + batch.size()))
        batch.push_back(requests[index + batch.size()].page);
      const size_t count = process_.read_pages(batch, {&bytes, batch.size()});
      for (size_t done = 0; done < count; ++done) keep(index + done);
      index += std::min(count, batch.size() - 1);
    } else if (is_read_directly(index)) {
      // Unlike process_vm_readv(), /proc/PID/mem does not pin the page, so it does not break
      // copy-on-write sharing.
      if (::pread(memory_.get(), bytes.data(), kPageSize,
                  static_cast<off_t>(request.page.value())) == kPageSize)
        keep(index);
    } else if (states[index] == State::kSwapped || request.mapping == nullptr) {
      continue;
    } else if (!request.mapping->is_file()) {
      bytes.fill(0);
      keep(index);
    } else if (read_from_file(request, states[index], bytes)) {
      keep(index);
    }
  }
  return pages;
}

}  // namespace microflow
