#pragma once

#include <functional>
#include <memory>

#include "base/bytes.h"

struct ring_buffer;

namespace microflow {

// Reads a BPF ring buffer. The map's descriptor is readable while there are events.
class RingReader {
 public:
  // A handler returns false to leave the remaining events for later. It must not throw.
  using Handler = std::function<bool(ByteView)>;

  RingReader(int map_fd, Handler handler);
  RingReader(const RingReader&) = delete;
  RingReader& operator=(const RingReader&) = delete;
  ~RingReader();

  // Waits up to `timeout_ms` for a first event, then reads all there are.
  void read(int timeout_ms = 0);

 private:
  Handler handler_;
  ring_buffer* ring_;
};

}  // namespace microflow
