#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "view/html/html.h"
#include "view/html/html_page.h"
#include "view/report_file.h"

namespace microflow {
namespace {

constexpr ReportKind kPageKind{"--html", "page", kPageStart, true};

}  // namespace

void check_html_path(const std::string& path, const std::string& other_output) {
  check_report_path(kPageKind, path);
  // The files may not exist yet, so compare their names and their directories.
  const auto directory = [](const std::string& file) {
    return file.substr(0, file.size() - base_name(file).size()) + ".";
  };
  if (base_name(path) == base_name(other_output) &&
      is_same_file(directory(path), directory(other_output)))
    fail("--html and -o both name {}; choose another name for one", path);
}

void write_html(const std::string& path, const std::string& page) {
  write_report(kPageKind, path, page);
}

}  // namespace microflow
