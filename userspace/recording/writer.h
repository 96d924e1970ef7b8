#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recording/database.h"
#include "recording/model.h"
#include "recording/output_file.h"

namespace microflow {

class Recording;

// Writes a recording. A killed writer leaves everything up to its last commit.
class RecordingWriter {
 public:
  // Starts empty, or as a copy of `original`. Nothing at `path` changes until publish().
  explicit RecordingWriter(std::string path, Recording* original = nullptr);

  void publish();
  void commit();
  // Marks the run as finished, tidies up and returns the file's size.
  uint64_t finish(RowId run);

  RowId add_run(const Run& run);
  RowId add_object(const std::string& path, const std::string& build_id, uint64_t size);
  // Calls `consumed` with each chunk that it is done with.
  void store_object(RowId object, ByteView contents, void (*consumed)(ByteView) = nullptr);
  void link_debug_object(RowId object, RowId debug_object);
  RowId add_function(const Function& function, const std::vector<ProbeSite>& sites);
  void add_interval(RowId run, const Interval& interval);
  RowId add_space(RowId run, int pid, const std::string& executable);
  void add_mapping(RowId space, const Mapping& mapping);
  void add_execution(RowId run, const Execution& execution);

  // Whether that many more pages fit under kMaxCapturedBytes.
  bool has_room_for(size_t pages) const;
  RowId add_call(const Call& call);
  void remove_call(RowId call);
  void set_latency(RowId call, double latency_ns);
  void set_least_weight(RowId function, double weight);

  // For this library's other writers.
  Database& database();

 private:
  RowId thread_id(RowId space, const Thread& thread);

  OutputFile file_;
  std::optional<Database> database_;
  uint64_t page_count_ = 0;
  uint64_t calls_added_ = 0;
  uint64_t calls_removed_ = 0;
  uint64_t removed_at_last_sweep_ = 0;
};

}  // namespace microflow
