#include "watch/folder.h"

#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/clock.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "recording/file_facts.h"
#include "recording/merge/thinning.h"
#include "recording/run_details.h"
#include "recording/shared_objects.h"

namespace microflow {
namespace {

constexpr const char* kOwnFileNames = "[0-9]???????T??????.???Z-*.data";
constexpr const char* kOwnObjectNames = "????????????????.zst";
// As shares of the limit: the most that one file may take, and the newest files that stay whole.
constexpr uint64_t kFilesInLimit = 16;
constexpr uint64_t kWholePartOfLimit = 3;

std::vector<std::string> names_in(const std::string& folder, const std::string& pattern) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(folder, ignored), end; entry != end;
       entry.increment(ignored)) {
    std::string name = entry->path().filename();
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) names.push_back(std::move(name));
  }
  return names;
}

// Its length, or its blocks if those are more. 0 if it is gone.
uint64_t room_taken_by(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return 0;
  return std::max<uint64_t>(status.st_size, status.st_blocks * 512);
}

}  // namespace

uint64_t least_folder_size(CaptureMode capture) {
  return (capture < CaptureMode::kLive ? 1 : 16) << 20;
}

WatchFolder::WatchFolder(std::string path, uint64_t keep_bytes, CaptureMode capture)
    : path_(std::move(path)), keep_bytes_(keep_bytes), least_bytes_(least_folder_size(capture)) {
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  make_private_folder(path_);
  lock_ = open_file(path_, O_RDONLY | O_DIRECTORY);
  // A `watch` that has just been killed may need a moment to let go.
  const int64_t deadline_ns = monotonic_ns() + kSecond;
  while (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (monotonic_ns() > deadline_ns)
      fail("another `watch` is using {}; give each its own --dir", path_);
    sleep_ns(10 * kMillisecond);
  }
  if (::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0)
    fail_errno("cannot write in {}", path_);
  // A kill can leave a file under its temporary name.
  const std::string objects = path_of(kSharedObjectFolder);
  for (const auto& [folder, pattern] :
       {std::pair(path_, kOwnFileNames), {objects, kOwnObjectNames}}) {
    for (const std::string& name : names_in(folder, std::string(pattern) + ".????????"))
      ::unlink(fmt::format("{}/{}", folder, name).c_str());
  }
  list_files();
  // Opening a file undoes the half-written commit of a killed recorder, which only its owner can
  // do.
  for (auto& [name, file] : files_) {
    if (room_taken_by(path_of(name) + "-journal") > 0) examine(name, file);
  }
  update_limit();
}

void WatchFolder::list_files() {
  std::map<std::string, File> found;
  for (const std::string& name : names_in(path_, kOwnFileNames)) {
    if (open_files_.contains(name)) continue;
    const uint64_t size = room_taken_by(path_of(name));
    const auto known = files_.find(name);
    found[name] =
        known != files_.end() && known->second.size == size ? known->second : File{{size}};
  }
  files_ = std::move(found);
  listed_ns_ = monotonic_ns();
}

void WatchFolder::examine(const std::string& name, File& file) const {
  file = {};
  try {
    Recording recording(path_of(name));
    file.slowest_ns = slowest_event_ns(recording);
    file.is_thinned = std::ranges::all_of(all_runs(recording), &Run::is_thinned);
    file.objects = shared_objects_of(recording.database());
  } catch (const Error&) {
    // It is no evidence of anything, so it goes when it is old.
  }
  file.is_examined = true;
  file.size = room_taken_by(path_of(name));
}

uint64_t WatchFolder::open_size() const {
  uint64_t bytes = 0;
  for (const auto& [name, began_ns] : open_files_) bytes += room_taken_by(path_of(name));
  return bytes;
}

uint64_t WatchFolder::size() const {
  uint64_t bytes = object_bytes_ + open_size();
  for (const auto& [name, file] : files_) bytes += file.size;
  return bytes;
}

// The target may need the same disk, so some of it is always left free. If others take that, the
// folder stops growing. But it does not shrink for them, since a runaway log would take it all.
void WatchFolder::update_limit() {
  constexpr uint64_t kMostLeftFree = 256 << 20;
  object_bytes_ = 0;
  const std::string objects = path_of(kSharedObjectFolder);
  for (const std::string& name : names_in(objects, kOwnObjectNames))
    object_bytes_ += room_taken_by(fmt::format("{}/{}", objects, name));
  struct statvfs disk {};
  limit_ = keep_bytes_;
  if (::statvfs(path_.c_str(), &disk) != 0 || disk.f_blocks == 0) return;
  const uint64_t left_free = std::min(kMostLeftFree, disk.f_blocks * disk.f_frsize / 20);
  const uint64_t used = size();
  const uint64_t with_free = used + disk.f_bavail * disk.f_frsize;
  const uint64_t room = with_free - std::min(with_free, left_free);
  if (room > size_at_shortage_) size_at_shortage_.reset();
  if (room < used && !size_at_shortage_) size_at_shortage_ = used;
  limit_ = std::min(keep_bytes_, size_at_shortage_.value_or(room));
}

WatchFolder::NewFile WatchFolder::begin_file(const std::string& host, pid_t pid) {
  make_private_folder(path_);
  update_limit();
  if (limit_ < least_bytes_) fail("the disk of {} is full", path_);
  const int64_t now_ns = clock_ns(CLOCK_REALTIME);
  const std::string name = fmt::format("{}.{:03}Z-{}-{}.data", format_utc(now_ns, "%Y%m%dT%H%M%S"),
                                       now_ns % kSecond / kMillisecond, plain_file_name(host), pid);
  open_files_[name] = now_ns;
  return {path_of(name), std::max(limit_ / kFilesInLimit, least_bytes_ / 6)};
}

void WatchFolder::end_file(const std::string& path) {
  const std::string name(base_name(path));
  open_files_.erase(name);
  if (room_taken_by(path) > 0) examine(name, files_[name]);
}

std::string WatchFolder::newest_file() const {
  return files_.empty() ? "" : path_of(files_.rbegin()->first);
}

void WatchFolder::remove_unused_objects() {
  // A recorder marks an object as used before its file says so.
  int64_t unused_since_ns = clock_ns(CLOCK_REALTIME);
  for (const auto& [name, began_ns] : open_files_)
    unused_since_ns = std::min(unused_since_ns, began_ns);
  for (const std::string& name : names_in(path_of(kSharedObjectFolder), kOwnObjectNames)) {
    const std::string path = fmt::format("{}/{}", path_of(kSharedObjectFolder), name);
    const auto needs_it = [&](const auto& each) { return each.second.objects.contains(name); };
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0 || (status.st_mtime + 2) * kSecond > unused_since_ns ||
        std::ranges::any_of(files_, needs_it))
      continue;
    const uint64_t size = room_taken_by(path);
    if (::unlink(path.c_str()) == 0) object_bytes_ -= std::min(object_bytes_, size);
  }
}

void WatchFolder::take_step() {
  std::vector<RetainedFile> retained;
  retained.reserve(files_.size());
  for (const auto& [name, file] : files_) retained.push_back(file);
  const RetentionStep step = next_retention_step(retained, limit_ / kWholePartOfLimit);
  const auto file = std::next(files_.begin(), static_cast<ptrdiff_t>(step.file));
  const std::string path = path_of(file->first);
  if (step.action == RetentionStep::Action::kRemove) {
    if (::unlink(path.c_str()) != 0 && errno != ENOENT) fail_errno("cannot remove {}", path);
    ::unlink((path + "-journal").c_str());
    files_.erase(file);
    ++removed_count_;
    return;
  }
  try {
    thin_recording(path);
    ++thinned_count_;
  } catch (const Error&) {
    // The disk has no room for the copy. The file keeps its place among the evidence.
  }
  examine(file->first, file->second);
  file->second.is_thinned = true;
}

void WatchFolder::tend() {
  const int64_t deadline_ns = monotonic_ns() + 100 * kMillisecond;
  // An open file may double while it is compacted, and it grows between two calls of this.
  const auto is_too_large = [&] {
    return limit_ >= least_bytes_ &&
           size() + open_size() + std::max(limit_ / kFilesInLimit, least_bytes_ / 6) > limit_;
  };
  update_limit();
  // Somebody may have moved files away.
  if (monotonic_ns() - listed_ns_ > (is_too_large() ? 1 : 60) * kSecond) list_files();
  if (!is_too_large()) return;
  for (auto& [name, file] : files_) {
    if (monotonic_ns() > deadline_ns) return;
    if (!file.is_examined) examine(name, file);
  }
  for (remove_unused_objects(); is_too_large() && !files_.empty(); remove_unused_objects()) {
    take_step();
    if (monotonic_ns() > deadline_ns) return;
  }
}

}  // namespace microflow
