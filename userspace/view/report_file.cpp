#include "view/report_file.h"

#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/file.h"
#include "base/output_file.h"

namespace microflow {

void check_report_path(const ReportKind& kind, const std::string& path) {
  if (path.starts_with('-')) fail("{} takes a file's name, not '{}'", kind.option, path);
  if (::access(path.c_str(), F_OK) == 0) {
    const UniqueFd fd = open_if_regular(path);
    if (!fd) fail("cannot write {}: it exists and is not a regular file that can be read", path);
    Bytes start(kPageSize);
    start.resize(read_at(fd.get(), 0, start));
    const size_t at = as_text(start).find(kind.mark);
    if (!start.empty() && (kind.has_mark_later ? at == std::string_view::npos : at != 0)) {
      fail("{} would replace {}, which is not an earlier {}; choose another name", kind.option,
           path, kind.noun);
    }
  }
  const OutputFile trial(path);
}

void write_report(const ReportKind& kind, const std::string& path, std::string_view text) {
  check_report_path(kind, path);
  OutputFile file(path);
  file.write(text);
  if (!kind.is_private) file.share();
  file.sync();
  // publish() would overwrite PATH.old, which could be the input file.
  file.replace();
}

}  // namespace microflow
