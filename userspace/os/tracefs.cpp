#include "os/tracefs.h"

#include <sys/mount.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

#include <memory>

#include "base/error.h"

namespace microflow {

TracepointLayout parse_tracepoint(const std::string& format,
                                  const std::vector<std::string>& fields) {
  tep_set_loglevel(TEP_LOG_NONE);
  const std::unique_ptr<tep_handle, decltype(&tep_free)> parser(tep_alloc(), &tep_free);
  tep_event* event = nullptr;
  if (parser) tep_parse_format(parser.get(), &event, format.data(), format.size(), "kernel");
  if (event == nullptr) fail("a tracepoint's format cannot be parsed");
  TracepointLayout layout{static_cast<uint64_t>(event->id)};
  for (const std::string& name : fields) {
    const tep_format_field* field = tep_find_field(event, name.c_str());
    if (field == nullptr || field->size != 4)
      fail("the tracepoint {} has no four-byte field '{}'", event->name, name);
    layout.offsets.push_back(static_cast<uint16_t>(field->offset));
  }
  return layout;
}

Tracefs::Tracefs() {
  for (const char* events : {"/sys/kernel/tracing/events/", "/sys/kernel/debug/tracing/events/"}) {
    if (::access(events, X_OK) != 0) continue;
    events_ = events;
    return;
  }
  const UniqueFd context(::fsopen("tracefs", FSOPEN_CLOEXEC));
  if (context && ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0)
    mount_ = UniqueFd(::fsmount(context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY));
  if (!mount_) fail_errno("/sys/kernel/tracing is not readable, and tracefs cannot be mounted");
  events_ = fmt::format("/proc/self/fd/{}/events/", mount_.get());
}

TracepointLayout Tracefs::layout(const std::string& name,
                                 const std::vector<std::string>& fields) const {
  const auto format = try_read_text(events_ + name + "/format");
  if (!format) fail_errno("cannot read the format of the tracepoint {}", name);
  return parse_tracepoint(*format, fields);
}

}  // namespace microflow
