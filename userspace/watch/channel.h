// The messages between `watch` and one of its recorders.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/file.h"

namespace microflow {

struct WatchMessage {
  enum class Kind : char {
    // From a recorder:
    kNote,
    kAlive,
    kWantsFile,  // any earlier file is finished
    kFailed,
    // To a recorder:
    kFile,       // the most bytes that it should have, a space, and its path
    kProcesses,  // PIDs, with spaces between them
    // Not sent: the other side has gone.
    kClosed,
  };

  Kind kind = Kind::kClosed;
  std::string text;
};

// One end of an unnamed socket pair. Neither method waits.
class WatchChannel {
 public:
  static std::pair<WatchChannel, WatchChannel> make_pair();

  int fd() const { return fd_.get(); }
  // The message is dropped if the other side has gone, or has stopped reading.
  void send(WatchMessage::Kind kind, std::string_view text = "") const;
  std::optional<WatchMessage> receive() const;

 private:
  explicit WatchChannel(int fd) : fd_(fd) {}

  UniqueFd fd_;
};

}  // namespace microflow
