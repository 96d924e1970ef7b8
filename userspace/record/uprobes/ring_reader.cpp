#include "record/uprobes/ring_reader.h"

#include <bpf/libbpf.h>

#include "base/error.h"

namespace microflow {
namespace {

int on_event(void* handler, void* data, size_t size) {
  const ByteView bytes(static_cast<const uint8_t*>(data), size);
  return (*static_cast<RingReader::Handler*>(handler))(bytes) ? 0 : -EAGAIN;
}

}  // namespace

RingReader::RingReader(int map_fd, Handler handler)
    : handler_(std::move(handler)), ring_(ring_buffer__new(map_fd, on_event, &handler_, nullptr)) {
  if (ring_ == nullptr) fail_errno("cannot map a BPF ring buffer");
}

RingReader::~RingReader() { ring_buffer__free(ring_); }

void RingReader::read(int timeout_ms) {
  if (ring_buffer__consume(ring_) == 0 && timeout_ms > 0) ring_buffer__poll(ring_, timeout_ms);
}

}  // namespace microflow
