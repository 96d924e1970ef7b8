// The writer of recordings.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/output_file.h"
#include "binary/elf/debug_file.h"
#include "model/model.h"
#include "model/profile.h"
#include "recording/format.h"

namespace microflow {

class Recording;

// As in the column `objects.hash`.
uint64_t hash_of(const ElfFile& file);

// How a new recording is stored.
struct FileStorage {
  int page_size = kDatabasePageSize;
  // If set, its ELF files are shared with its folder's other recordings, and may take this many
  // bytes. See shared_objects.h.
  std::optional<uint64_t> room_for_shared_objects;
};

// Writes a recording. A killed writer leaves everything up to its last commit. One thread at a time
// may use it.
class RecordingWriter {
 public:
  // Starts empty, or as a copy of `original`. Nothing at `path` changes until publish() or
  // finish(). A copy of the file at `path` then takes its place, and any other moves it to
  // PATH.old.
  explicit RecordingWriter(std::string path, Recording* original = nullptr,
                           FileStorage storage = {});

  // Gives the file its name now, so that others can read it while it grows.
  void publish();
  void commit();
  // False if a reader is in the way; what was added then waits in memory for a later commit.
  // Database::on_locked() says how long either of these waits.
  bool try_commit();
  // Marks the run as finished, tidies up, publishes the file if need be and returns its size.
  uint64_t finish(RowId run);

  RowId add_run(const Run& run);
  void set_start(RowId run, int64_t unix_ns);
  // An object is first only named. store_contents() adds its bytes.
  RowId add_object(const ElfFile& file);
  void store_contents(RowId object, const ElfFile& file);
  // Adds the separate debug files of the object that has that ID, unless they are too large.
  void add_debug_files(RowId object, const DebugFiles& files);
  RowId add_function(const Function& function, const std::vector<ProbeSite>& sites);
  void set_notes(RowId function, const std::vector<std::string>& notes);
  void add_to_profile(RowId function, const Profile& samples);
  void add_interval(RowId run, const Interval& interval);
  RowId add_space(RowId run, int pid, const std::string& executable);
  void add_mapping(RowId space, const Mapping& mapping);
  void add_execution(RowId run, const Execution& execution);

  // Whether that many more pages fit under kMaxCapturedBytes.
  bool has_room_for(size_t pages) const;
  // The highest ID of any call, or 0.
  RowId last_call();
  // Keeps the call's ID, if it has one.
  RowId add_call(const Call& call);
  void remove_call(RowId call);
  void set_latency(RowId call, double latency_ns);
  // A call that was stored without its memory stays `not-captured`.
  void set_verdict(RowId call, const Verdict& verdict);
  void set_least_weight(RowId function, double weight);

  // For this library's other writers.
  Database& database();

 private:
  RowId thread_id(RowId space, const Thread& thread);

  OutputFile file_;
  bool replaces_original_;
  FileStorage storage_;
  uint64_t shared_bytes_ = 0;
  std::optional<Database> database_;
  std::map<const ElfFile*, RowId> debug_files_;
  uint64_t page_count_ = 0;
  uint64_t blob_bytes_ = 0;  // of tapes and partial pages, once they are loaded
  uint64_t calls_added_ = 0;
  uint64_t calls_removed_ = 0;
  uint64_t removed_at_last_sweep_ = 0;
};

}  // namespace microflow
