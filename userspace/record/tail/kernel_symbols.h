// Names the functions of the running kernel.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// It reads /proc/kallsyms when it is first asked. One thread at a time may use it.
class KernelSymbols {
 public:
  // Without a compiler's suffix. Empty if the kernel hides its addresses from us.
  std::string_view function_at(uint64_t address);

 private:
  void read();

  bool is_read_ = false;
  std::string names_;                                // each ends with a zero
  std::vector<std::pair<uint64_t, size_t>> starts_;  // with the name's position, by address
};

}  // namespace microflow
