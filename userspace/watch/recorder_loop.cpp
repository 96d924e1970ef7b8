#include "watch/recorder_loop.h"

#include <malloc.h>

#include <filesystem>

#include "base/text.h"
#include "record/recorder.h"
#include "recording/file_facts.h"

namespace microflow {
namespace {

using MessageKind = WatchMessage::Kind;

class ChannelProgress : public Progress {
 public:
  explicit ChannelProgress(const WatchChannel& channel) : channel_(channel) {}

  void status(const std::string& /*text*/) override {}
  void note(const std::string& text) override {
    if (!has_rotated || text.starts_with("warning: ")) channel_.send(MessageKind::kNote, text);
  }

  bool has_rotated = false;  // each further file would only repeat the first one's notes

 private:
  const WatchChannel& channel_;
};

class Rotation {
 public:
  Rotation(RecordOptions options, const WatchChannel& channel)
      : channel_(channel),
        progress_(channel),
        recorder_(std::move(options), progress_),
        image_(*recorder_.process()) {}

  void run();

 private:
  void take_over_thresholds();
  bool await_file();
  // `session` is null between two files.
  void read_messages(Session* session);
  bool goes_on(Session& session);

  const WatchChannel& channel_;
  ChannelProgress progress_;
  Recorder recorder_;
  const ProgramImage image_;
  StopSignals signals_;
  std::optional<uint64_t> size_limit_;  // set while it has a file
  bool is_over_ = false;
  int64_t checked_ns_ = 0;
};

void Rotation::take_over_thresholds() {
  RecordOptions& options = recorder_.options();
  if (!options.tails.trigger || options.output.empty()) return;
  try {
    Recording earlier(options.output);
    options.tails.first_thresholds_ns = tail_thresholds_ns(earlier, options.tails.trigger->text);
  } catch (const Error&) {
    // The next recording finds its own.
  }
}

void Rotation::read_messages(Session* session) {
  RecordOptions& options = recorder_.options();
  for (std::optional<WatchMessage> message; !is_over_ && (message = channel_.receive());) {
    const std::string& text = message->text;
    is_over_ = message->kind == MessageKind::kClosed;
    if (message->kind == MessageKind::kFile) {
      size_limit_ = parse_unsigned(text.substr(0, text.find(' ')));
      options.output = text.substr(text.find(' ') + 1);
    } else if (message->kind == MessageKind::kProcesses) {
      options.target.other_pids.clear();
      for (const std::string_view pid : split(text, ' '))
        options.target.other_pids.push_back(static_cast<pid_t>(parse_unsigned(pid).value_or(0)));
      if (session != nullptr) session->add_processes(options.target.other_pids);
    }
  }
}

bool Rotation::await_file() {
  size_limit_.reset();
  channel_.send(MessageKind::kWantsFile);
  while (!size_limit_ && !is_over_) {
    const StopSignals::Event event = signals_.wait(kSecond, channel_.fd());
    if (event == StopSignals::Event::kSuspend) StopSignals::suspend();
    is_over_ = event == StopSignals::Event::kStop || !image_.is_current();
    read_messages(nullptr);
  }
  return !is_over_;
}

bool Rotation::goes_on(Session& session) {
  read_messages(&session);
  if (monotonic_ns() - checked_ns_ < kSecond / 4) return !is_over_;
  checked_ns_ = monotonic_ns();
  channel_.send(MessageKind::kAlive);
  is_over_ |= !image_.is_current();
  // If somebody has moved the file away, the size is the largest number, and a new file begins.
  std::error_code ignored;
  return !is_over_ && std::filesystem::file_size(recorder_.options().output, ignored) < size_limit_;
}

void Rotation::run() {
  const ElfFile& file = recorder_.plans().front().found.object->file();
  const std::string id = file.build_id();
  recorder_.options().labels.try_emplace("build_id",
                                         id.empty() ? fmt::format("{:016x}", hash_of(file)) : id);
  take_over_thresholds();
  // A fresh process now and then keeps caches and the heap from growing for months. But each would
  // leave further stubs in a patched target.
  constexpr size_t kMostFiles = 200;
  const bool may_end = recorder_.options().probes != ProbeMethod::kPatch;
  for (size_t count = 0; (count < kMostFiles || !may_end) && await_file(); ++count) {
    checked_ns_ = monotonic_ns();
    const auto ending =
        recorder_.record(signals_, std::bind_front(&Rotation::goes_on, this)).ending;
    if (ending != Session::Ending::kTime || is_over_) break;
    progress_.has_rotated = true;
    take_over_thresholds();
    ::malloc_trim(0);
  }
  recorder_.finish();
}

}  // namespace

void record_in_rotation(RecordOptions options, FileId program, const WatchChannel& channel) {
  const pid_t pid = options.target.pid.value();
  Rotation rotation(std::move(options), channel);
  if (program_file_of(pid) == program) rotation.run();
}

}  // namespace microflow
