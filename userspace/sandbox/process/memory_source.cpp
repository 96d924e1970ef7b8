#include "sandbox/process/memory_source.h"

#include <sys/mman.h>

#include "sandbox/process/vdso.h"

namespace microflow {

std::vector<Page> MemorySource::pages_at(const std::vector<Address>& addresses) {
  std::vector<Page> pages;
  for (const Address address : addresses) {
    if (auto page = page_at(address)) pages.push_back(std::move(*page));
  }
  return pages;
}

AddressRange code_chunk_at(const CodeImage& image, Address address) {
  constexpr uint64_t kChunkSize = 64 << 10;
  const Address start = image.range.start + (address - image.range.start) / kChunkSize * kChunkSize;
  return image.range.intersect({start, start + kChunkSize});
}

void load_code(RunnerProcess& runner, const CodeImage& image, AddressRange chunk) {
  const Bytes redirected =
      image.is_vdso ? redirect_vdso(image.bytes, runner.vdso_address(), runner.plays_clocks())
                    : Bytes();
  ByteView bytes = image.is_vdso ? ByteView(redirected) : image.bytes;
  bytes = bytes.subspan(std::min<uint64_t>(bytes.size(), chunk.start - image.range.start));
  runner.map(chunk);
  runner.write(chunk.start, bytes.first(std::min<uint64_t>(bytes.size(), chunk.size())));
  runner.protect(chunk, PROT_READ | PROT_EXEC);
}

void write_code(RunnerProcess& runner, Address address, ByteView code) {
  const AddressRange pages{address.page(), (address + code.size() - 1).page() + kPageSize};
  runner.protect(pages, PROT_READ | PROT_WRITE);
  runner.write(address, code);
  runner.protect(pages, PROT_READ | PROT_EXEC);
}

}  // namespace microflow
