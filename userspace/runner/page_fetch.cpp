#include "runner/page_fetch.h"

#include <linux/ioctl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "runner/protocol.h"
#include "runner/system.h"

namespace microflow::runner {
namespace {

int fault_fd = -1;

bool reserve(uint64_t start, uint64_t end) {
  uffdio_register request{.range = {start, end - start},
                          .mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP};
  return system_call(SYS_mmap, start, end - start, PROT_READ | PROT_WRITE, kMapFlags, ~0ULL) >= 0 &&
         system_call(SYS_ioctl, fault_fd, UFFDIO_REGISTER, address_of(&request)) == 0;
}

int64_t fill(uint64_t page, const void* bytes, uint64_t mode = 0) {
  uffdio_copy request{.dst = page,
                      .src = address_of(bytes),
                      .len = kPageSize,
                      .mode = UFFDIO_COPY_MODE_DONTWAKE | mode};
  return system_call(SYS_ioctl, fault_fd, UFFDIO_COPY, address_of(&request));
}

// Returns the page as it was at the call's entry.
const uint8_t* with_overlays(const FetchedPages& fetched, uint64_t page, const uint8_t* bytes) {
  static std::array<uint8_t, kPageSize> copy;
  const uint8_t* overlay = fetched.overlay_bytes.data();
  for (uint32_t index = 0; index < fetched.overlay_count; ++index) {
    const auto [address, size] = fetched.overlays[index];
    const uint64_t start = std::max(address, page);
    const uint64_t end = std::min(address + size, page + kPageSize);
    if (start < end) {
      if (bytes != copy.data()) __builtin_memcpy(copy.data(), bytes, kPageSize);
      bytes = copy.data();
      __builtin_memcpy(&copy[start - page], overlay + (start - address), end - start);
    }
    overlay += size;
  }
  return bytes;
}

}  // namespace

int prepare_to_fetch_pages() {
  fault_fd = static_cast<int>(system_call(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api api{.api = UFFD_API, .features = UFFD_FEATURE_SIGBUS};
  if (fault_fd >= 0 && system_call(SYS_ioctl, fault_fd, UFFDIO_API, address_of(&api)) == 0 &&
      reserve(kLowestMappable, kBase) && reserve(kEnd, kUserSpaceEnd))
    return fault_fd;
  require(system_call(SYS_munmap, kLowestMappable, kBase - kLowestMappable));
  require(system_call(SYS_munmap, kEnd, kUserSpaceEnd - kEnd));
  return fault_fd = -1;
}

bool fetch_page(uint64_t address, Fetching how, bool is_write, bool is_present) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  FetchedPages& fetched = pointer_to<Shared>(kSharedAddress)->fetched;
  if (fault_fd < 0 || how == Fetching::kNone || fetched.count >= kMaxFetchedPages) return false;
  const uint64_t page = address / kPageSize * kPageSize;
  fetched.events[fetched.count] = {page, !is_present, is_write};
  if (is_present) {
    uffdio_writeprotect request{.range = {page, kPageSize},
                                .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    if (system_call(SYS_ioctl, fault_fd, UFFDIO_WRITEPROTECT, address_of(&request)) != 0)
      return false;
    ++fetched.count;
    return true;
  }
  const bool protects = how == Fetching::kNotingWrites && !is_write;
  uint64_t state = 0;
  system_call(SYS_pread64, kPagemapFd, address_of(&state), sizeof state,
              page / kPageSize * sizeof state);
  uint8_t* const copy = fetched.bytes[fetched.count].data();
  if ((state & kPresent) == 0 ||
      system_call(SYS_pread64, kMemoryFd, address_of(copy), kPageSize, page) != kPageSize ||
      fill(page, with_overlays(fetched, page, copy), protects ? UFFDIO_COPY_MODE_WP : 0) != 0)
    return false;
  ++fetched.count;
  return true;
}

bool add_blank_page(uint64_t page) {
  static std::array<uint8_t, kPageSize> zeroes;
  if (fault_fd < 0) return false;
  const int64_t result = fill(page, zeroes.data());
  return result == 0 || result == -EEXIST;
}

bool discard_pages(uint64_t start, uint64_t size) {
  if (fault_fd < 0) return false;
  // It reports a gap in the range as an error, but does the rest.
  system_call(SYS_madvise, start, size, MADV_DONTNEED);
  return true;
}

}  // namespace microflow::runner
