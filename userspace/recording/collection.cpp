#include "recording/collection.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_set>

#include "base/text.h"
#include "base/units.h"
#include "recording/file_facts.h"
#include "recording/format.h"
#include "recording/narrowing.h"
#include "recording/run_details.h"

namespace microflow {
namespace {

constexpr size_t kMostFilesWarnedOf = 5;

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_glob(const std::string& input) {
  return input.find_first_of("*?[") != std::string::npos && !path_exists(input);
}

std::vector<std::string> expand_glob(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&::globfree)> guard(&found, &::globfree);
  if (::glob(pattern.c_str(), 0, nullptr, &found) != 0) fail("no file matches {}", pattern);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

uint64_t identity_of(const Run& run) {
  std::string text = fmt::format("{}\n{}\n{}", run.kind, run.host.name, run.started_unix_ns);
  for (const auto& [key, value] : run.labels) text += fmt::format("\n{}={}", key, value);
  return std::hash<std::string>()(text);
}

}  // namespace

bool names_several_files(const std::vector<std::string>& inputs) {
  return inputs.size() != 1 || is_folder(inputs.front()) || is_glob(inputs.front());
}

std::string label_value(Recording& recording, const Run& run, const std::string& key) {
  if (const auto label = run.labels.find(key); label != run.labels.end()) return label->second;
  if (key == "host") return run.host.name;
  if (key == "command") return run.command;
  if (key == "kernel") return run.host.kernel;
  if (key == "cpu_model") return run.host.cpu_model;
  if (key == "build") return label_value(recording, run, "build_id");
  if (key != "build_id") return "";
  Rows row = recording.database().query(
      "SELECT object FROM main.functions WHERE run = ? ORDER BY id LIMIT 1", run.id);
  return row.next() ? build_id_of(recording, row.integer()) : "";
}

Collection::Collection(const std::vector<std::string>& inputs, TimeRange range, Progress& progress)
    : name_(inputs.size() == 1 ? inputs.front() : "the inputs"),
      is_one_file_(!names_several_files(inputs)),
      range_(range),
      progress_(&progress) {
  for (const std::string& input : inputs) {
    if (!is_glob(input)) {
      if (!path_exists(input)) open_file(input);  // which says what is wrong
      add_path(input, true);
      continue;
    }
    for (const std::string& path : expand_glob(input)) add_path(path, false);
  }
  if (paths_.empty()) fail("there is no recording in {}", name_);
}

Collection::Collection(const Collection& whole, const std::string& key, const std::string& value)
    : name_(whole.name_),
      is_one_file_(whole.is_one_file_),
      range_(whole.range_),
      wanted_label_(std::pair(key, value)),
      progress_(whole.progress_),
      has_told_of_repeats_(true) {}

void Collection::add_path(const std::string& path, bool is_named) {
  if (!is_folder(path)) {
    const bool is_journal = path.ends_with("-journal") && !is_one_file_;
    if ((is_named && !is_journal) || path.ends_with(".data") || looks_like_recording(path))
      paths_.push_back(path);
    return;
  }
  std::error_code error;
  std::set<std::string> entries;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    // rsync gives a file a hidden name until it is complete. A link to a folder could be a loop.
    std::error_code ignored;
    const bool is_folder_link = entry->is_symlink(ignored) && entry->is_directory(ignored);
    if (!entry->path().filename().native().starts_with('.') && !is_folder_link)
      entries.insert(entry->path());
  }
  if (error) {
    const Error unreadable({.cause = fmt::format("cannot read {}: {}", path, error.message())});
    if (is_named) throw Error(unreadable);
    leave_out(path, unreadable);
  }
  for (const std::string& entry : entries) add_path(entry, false);
}

void Collection::leave_out(const std::string& path, const Error& error) {
  if (is_one_file_) throw error;
  // `watch` may just have removed it to make room.
  if (!path_exists(path) || std::ranges::count(unreadable_, path) > 0) return;
  unreadable_.push_back(path);
  if (unreadable_.size() <= kMostFilesWarnedOf) progress_->warn(error.cause() + "; it is left out");
  if (unreadable_.size() == kMostFilesWarnedOf + 1) progress_->warn("more files are left out");
}

void Collection::for_each(const std::function<void(Recording&)>& visit) {
  std::unordered_set<uint64_t> seen;
  uint64_t repeats = 0;
  uint64_t opened = 0;
  files_read_ = 0;
  for (size_t index = 0; index < paths_.size(); ++index) {
    const std::string& path = paths_[index];
    if (!is_one_file_)
      progress_->bar(path, static_cast<double>(index) / static_cast<double>(paths_.size()));
    std::optional<Recording> recording;
    const auto wants = [&](const Run& run) {
      if (wanted_label_ &&
          label_value(*recording, run, wanted_label_->first) != wanted_label_->second)
        return false;
      const bool is_new = is_one_file_ || seen.insert(identity_of(run)).second;
      repeats += is_new ? 0 : 1;
      return is_new;
    };
    try {
      recording.emplace(path);
      ++opened;
      if (!narrow(*recording, range_, wants) && !(is_one_file_ && range_.is_all_time())) continue;
      visit(*recording);
      ++files_read_;
    } catch (const Error& error) {
      if (recording && error.kind() != ErrorKind::kDamagedFile) throw;
      leave_out(path, error);
    }
  }
  if (repeats > 0 && !std::exchange(has_told_of_repeats_, true))
    progress_->warn(fmt::format("{} came again in another file, and counted only once",
                                count_of(repeats, "run")));
  if (files_read_ > 0) return;
  if (opened == 0 || range_.is_all_time()) fail("no recording in {} can be read", name_);
  fail("there is nothing in {} from {} to {}", name_,
       range_.since_ns == INT64_MIN ? "the beginning" : format_utc(range_.since_ns),
       range_.until_ns == INT64_MAX ? "now" : format_utc(range_.until_ns));
}

std::map<std::string, Collection> Collection::split_by(const std::string& key) {
  std::map<std::string, Collection> parts;
  for_each([&](Recording& recording) {
    for (const Run& run : runs_with_functions(recording)) {
      const std::string value = label_value(recording, run, key);
      auto& paths = parts.try_emplace(value, Collection(*this, key, value)).first->second.paths_;
      if (paths.empty() || paths.back() != recording.path()) paths.push_back(recording.path());
    }
  });
  if (parts.size() == parts.count("")) fail_without_label(*this, key);
  return parts;
}

void fail_without_label(Collection& collection, const std::string& key) {
  std::set<std::string> keys = {"build", "command", "cpu_model", "host", "kernel"};
  collection.for_each([&](Recording& recording) {
    for (const Run& run : all_runs(recording)) {
      for (const auto& [known, value] : run.labels) keys.insert(known);
    }
  });
  keys.erase(key);
  fail("--by: no recording has the label '{}'; there are {}", key,
       join({keys.begin(), keys.end()}, ", "));
}

}  // namespace microflow
