#pragma once

#include <functional>
#include <string>
#include <vector>

#include "recording/database.h"
#include "recording/model.h"
#include "recording/page_store.h"

namespace microflow {

struct RunTimes {
  double duration_ns = 0;
  double probed_ns = 0;
  double overhead_ns = 0;
  double admitted_ns = 0;  // calls that began then were timed
};

struct MemoryHeld {
  uint64_t pages = 0;
  uint64_t buffer_bytes = 0;
  uint64_t objects = 0;
};

// Reads a recording, which may come from anyone: every value is checked on the way out.
class Recording {
 public:
  explicit Recording(const std::string& path);

  const std::string& path() const { return database_.name(); }

  Run run(RowId id);
  RunTimes times(RowId run);
  std::vector<Function> functions();
  CallCounts counts(RowId function);
  void for_each_histogram(RowId function, const std::function<void(const CpuHistogram&)>& visit);
  MemoryHeld memory_held();

  // In the order they were made, with their buffers but without their pages.
  std::vector<Call> calls(RowId function);
  std::vector<Page> pages(RowId call);

  std::vector<Mapping> mappings(RowId space);
  std::string object_path(RowId object);
  Bytes object_contents(RowId object);
  std::optional<RowId> debug_object(RowId object);

  void copy_to(Database& destination) { database_.copy_to(destination); }
  // For this library's other readers.
  Database& database() { return database_; }

 private:
  std::vector<Buffer> buffers(RowId call);

  Database database_;
  PageLoader pages_;
};

}  // namespace microflow
