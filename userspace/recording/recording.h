// The reader of recordings.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/profile.h"
#include "recording/database.h"
#include "recording/page_store.h"

namespace microflow {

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
  // Those that take `after_interval` read only the intervals with a higher ID.
  RunTimes times(RowId run, RowId after_interval = INT64_MIN);
  std::vector<Function> functions();
  CallCounts counts(RowId function, RowId after_interval = INT64_MIN);
  // `part` is empty for the whole latencies, or else as in the table `split_histograms`.
  void for_each_histogram(RowId function, const std::string& part,
                          const std::function<void(const CpuHistogram&)>& visit,
                          RowId after_interval = INT64_MIN);
  Profile profile(RowId function);
  MemoryHeld memory_held();

  // A function's calls in the order they were made, with their buffers but without their pages.
  std::vector<Call> calls(RowId function);
  // The pages that the call touched.
  std::vector<Page> pages(RowId call);
  // A page that `record --widen` kept with the call, although the call did not touch it.
  std::optional<Page> extra_page(const Call& call, Address page);

  std::vector<Mapping> mappings(RowId space);
  std::string object_path(RowId object);
  Bytes object_contents(RowId object);
  std::optional<RowId> debug_object(RowId object);

  void copy_to(Database& destination) { database_.copy_to(destination); }
  // For this library's other readers.
  Database& database() { return database_; }

 private:
  std::vector<Buffer> buffers(RowId call);
  std::shared_ptr<const Tape> tape(RowId call);

  Database database_;
  PageLoader pages_;
};

}  // namespace microflow
