// Reads the names that a programmer has given to places in the code.
#pragma once

#include <string>
#include <vector>

#include "binary/elf/elf_file.h"

namespace microflow {

struct Marker {
  std::string name;  // a label's own, or "usdt:PROVIDER:NAME"
  uint64_t address = 0;
  int line = 0;  // in the source, or 0 if the marker does not say
};

// The labels of microflow_label.h and of perf-labs' PERF_LABEL, and the USDT markers of sys/sdt.h.
// A name occurs once for each copy that the compiler has made of its code.
std::vector<Marker> markers_of(const ElfFile& file);

}  // namespace microflow
