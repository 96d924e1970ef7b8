// Reads the IDs and field offsets of kernel tracepoints from tracefs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace microflow {

struct TracepointLayout {
  uint64_t id = 0;
  std::vector<uint16_t> offsets;  // of the fields that were asked for
};

// Parses the text of a tracepoint's `format` file. Each of `fields` must be four bytes long.
TracepointLayout parse_tracepoint(const std::string& format,
                                  const std::vector<std::string>& fields);

// Gives access to tracefs. If that is not mounted, this creates a private mount that no other
// process sees.
class Tracefs {
 public:
  Tracefs();

  // `name` is like "irq/softirq_entry".
  TracepointLayout layout(const std::string& name, const std::vector<std::string>& fields) const;

 private:
  UniqueFd mount_;
  std::string events_;
};

}  // namespace microflow
