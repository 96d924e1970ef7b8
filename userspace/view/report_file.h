// Writes a page or a summary, but never over a file that we did not write.
#pragma once

#include <string>

namespace microflow {

struct ReportKind {
  const char* option;
  const char* noun;
  std::string_view mark;  // every such file starts with this
  bool is_private = false;
  bool has_mark_later = false;  // it is only near the start
};

// Fails if the file cannot be written, or if something else would be lost.
void check_report_path(const ReportKind& kind, const std::string& path);
// Checks the path again, and writes the file atomically.
void write_report(const ReportKind& kind, const std::string& path, std::string_view text);

}  // namespace microflow
