#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "view/html/html.h"
#include "view/html/html_page.h"

namespace microflow {
namespace {

void refuse_to_lose(const std::string& path) {
  if (path.starts_with('-')) fail("--html takes a file's name, not '{}'", path);
  if (::access(path.c_str(), F_OK) != 0) return;
  const UniqueFd fd = open_if_regular(path);
  if (!fd) fail("cannot write {}: it exists and is not a regular file that can be read", path);
  Bytes start(kPageStart.size());
  start.resize(read_at(fd.get(), 0, start));
  if (!start.empty() && std::string(start.begin(), start.end()) != kPageStart) {
    fail("--html would replace {}, which is not an earlier page; choose another name", path);
  }
}

}  // namespace

void check_html_path(const std::string& path, const std::string& other_output) {
  refuse_to_lose(path);
  const OutputFile trial(path);
  // The files may not exist yet, so compare their names and their directories.
  const auto directory = [](const std::string& file) {
    return file.substr(0, file.size() - base_name(file).size()) + ".";
  };
  if (base_name(path) == base_name(other_output) &&
      is_same_file(directory(path), directory(other_output)))
    fail("--html and -o both name {}; choose another name for one", path);
}

void write_html(const std::string& path, const std::string& page) {
  refuse_to_lose(path);
  OutputFile file(path);
  file.write(page);
  file.sync();
  // publish() would overwrite PATH.old, which could be the input file.
  file.replace();
}

}  // namespace microflow
