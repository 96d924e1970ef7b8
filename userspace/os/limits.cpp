#include "os/limits.h"

#include <sys/resource.h>

#include <csignal>

#include "base/error.h"
#include "base/units.h"

namespace microflow {
namespace {

rlimit limit_on(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  return limit;
}

}  // namespace

// It has a handler and is not ignored, since a program that we start would inherit that.
void survive_file_size_limit() {
  if (const auto before = std::signal(SIGXFSZ, [](int) {}); before == SIG_IGN)
    std::signal(SIGXFSZ, before);
}

// Libraries word their errors in their own ways, but they all end up with the text of errno.
std::string limit_hint(std::string_view message) {
  const auto mentions = [&](int number) {
    return message.find(std::generic_category().message(number)) != std::string_view::npos;
  };
  if (mentions(EMFILE)) {
    return fmt::format("Only {} files may be open; raise that with `ulimit -n`.",
                       limit_on(RLIMIT_NOFILE).rlim_cur);
  }
  if (const rlim_t size = limit_on(RLIMIT_FSIZE).rlim_cur;
      size != RLIM_INFINITY &&
      (mentions(EFBIG) || message.find("I/O error") != std::string_view::npos)) {
    return fmt::format(
        "Files are limited to {}, even those in memory; raise that with `ulimit -f`.",
        format_bytes(size));
  }
  // A thread fails to start with EAGAIN if its stack does not fit.
  for (const auto& [resource, option] : {std::pair(RLIMIT_AS, 'v'), {RLIMIT_DATA, 'd'}}) {
    const rlim_t size = limit_on(resource).rlim_cur;
    if (size != RLIM_INFINITY && (mentions(ENOMEM) || mentions(EAGAIN)))
      return fmt::format("Memory is limited to {}; raise that with `ulimit -{}`.",
                         format_bytes(size), option);
  }
  return "";
}

void need_descriptors(uint64_t needed) {
  rlimit limit = limit_on(RLIMIT_NOFILE);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < needed) {
    fail_with_hint(fmt::format("only {} files may be open, and this needs at least {}",
                               limit.rlim_max, needed),
                   "Raise that with `ulimit -n`.");
  }
}

}  // namespace microflow
