#include "watch/channel.h"

#include <sys/socket.h>

#include <array>

#include "base/error.h"

namespace microflow {
namespace {

constexpr size_t kLongestMessage = 8192;

}  // namespace

std::pair<WatchChannel, WatchChannel> WatchChannel::make_pair() {
  std::array<int, 2> fds{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds.data()) != 0)
    fail_errno("cannot create a channel to a recorder");
  return {WatchChannel(fds[0]), WatchChannel(fds[1])};
}

void WatchChannel::send(WatchMessage::Kind kind, std::string_view text) const {
  const std::string bytes =
      static_cast<char>(kind) + std::string(text.substr(0, kLongestMessage - 1));
  ::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

std::optional<WatchMessage> WatchChannel::receive() const {
  std::array<char, kLongestMessage> bytes;
  ssize_t size = ::recv(fd_.get(), bytes.data(), bytes.size(), 0);
  // This error says only that the other side left some of our messages unread. Its own follow.
  if (size < 0 && errno == ECONNRESET) size = ::recv(fd_.get(), bytes.data(), bytes.size(), 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (size <= 0) return WatchMessage();
  return WatchMessage{static_cast<WatchMessage::Kind>(bytes[0]), std::string(&bytes[1], size - 1)};
}

}  // namespace microflow
