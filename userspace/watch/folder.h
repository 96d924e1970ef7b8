// The folder in which `watch` keeps its recordings, under a limit.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/file.h"
#include "model/model.h"
#include "watch/retention.h"

namespace microflow {

// A smaller folder would not hold a few files.
uint64_t least_folder_size(CaptureMode capture);

// It counts and removes only files with the names that it gives out, and their shared objects.
class WatchFolder {
 public:
  struct NewFile {
    std::string path;
    uint64_t size_limit = 0;
  };

  // Creates the folder if need be, and locks it against another `watch`.
  WatchFolder(std::string path, uint64_t keep_bytes, CaptureMode capture);

  // Fails if the disk has no room for it.
  NewFile begin_file(const std::string& host, pid_t pid);
  // Call it when the file's recorder has let go of it, in whatever way.
  void end_file(const std::string& path);
  // Makes room. One call takes a fraction of a second, unless it thins a large file.
  void tend();

  uint64_t size() const;
  // It is under --keep while the disk is short of room.
  uint64_t limit() const { return limit_; }
  std::string newest_file() const;  // empty if there is none
  uint64_t take_thinned_count() { return std::exchange(thinned_count_, 0); }
  uint64_t take_removed_count() { return std::exchange(removed_count_, 0); }

 private:
  struct File : RetainedFile {
    bool is_examined = false;
    std::set<std::string> objects;  // the shared ones that it needs
  };

  std::string path_of(const std::string& name) const { return path_ + '/' + name; }
  uint64_t open_size() const;
  void list_files();
  void examine(const std::string& name, File& file) const;
  void update_limit();
  void remove_unused_objects();
  void take_step();

  std::string path_;
  uint64_t keep_bytes_;
  uint64_t least_bytes_;
  UniqueFd lock_;
  std::map<std::string, File> files_;          // the finished ones, by name and so by age
  std::map<std::string, int64_t> open_files_;  // with the times at which they began
  uint64_t object_bytes_ = 0;
  uint64_t limit_ = 0;
  std::optional<uint64_t> size_at_shortage_;
  int64_t listed_ns_ = 0;
  uint64_t thinned_count_ = 0;
  uint64_t removed_count_ = 0;
};

}  // namespace microflow
