// Recordings that are read as one: files, folders and globs, narrowed to a range of time.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "base/wall_time.h"
#include "recording/recording.h"

namespace microflow {

// What the user has chosen with paths, --since, --until and --by.
struct Selection {
  std::vector<std::string> inputs;
  TimeRange range;
  std::string by;  // a label; empty for none
};

// False if `inputs` is just the name of one file.
bool names_several_files(const std::vector<std::string>& inputs);

// The run's label with that key. Failing that, `host`, `build`, `build_id`, `command`, `kernel` and
// `cpu_model` are taken from what it recorded. Empty if it has no such label.
std::string label_value(Recording& recording, const Run& run, const std::string& key);

// Only one of its files is open at a time. A fleet's folder nearly always has a file that is half
// copied or copied twice. So unless there is only one file, one that cannot be read is left out
// with a warning, and so is a run that has been seen before.
class Collection {
 public:
  // Fails if the inputs hold no recording.
  Collection(const std::vector<std::string>& inputs, TimeRange range, Progress& progress);

  // Visits each recording that has anything in the range, narrowed to that. Fails if none has.
  void for_each(const std::function<void(Recording&)>& visit);
  // A collection for each value of the label. Fails if no run has the label.
  std::map<std::string, Collection> split_by(const std::string& key);

  bool is_one_file() const { return is_one_file_; }
  // These two are about the latest for_each().
  uint64_t files_read() const { return files_read_; }
  const std::vector<std::string>& unreadable_files() const { return unreadable_; }

 private:
  Collection(const Collection& whole, const std::string& key, const std::string& value);

  void add_path(const std::string& path, bool is_named);
  // Warns of the file, or throws if it is the only one.
  void leave_out(const std::string& path, const Error& error);

  std::string name_;  // for messages
  std::vector<std::string> paths_;
  bool is_one_file_ = false;
  TimeRange range_;
  std::optional<std::pair<std::string, std::string>> wanted_label_;
  Progress* progress_;
  uint64_t files_read_ = 0;
  std::vector<std::string> unreadable_;
  bool has_told_of_repeats_ = false;
};

// The error for --by with a label that no run has.
[[noreturn]] void fail_without_label(Collection& collection, const std::string& key);

}  // namespace microflow
