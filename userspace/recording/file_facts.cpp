#include "recording/file_facts.h"

#include <array>

#include "base/file.h"

namespace microflow {

bool looks_like_recording(const std::string& path) {
  // A pipe is left unread.
  const UniqueFd fd = open_if_regular(path);
  if (!fd) return false;
  std::array<uint8_t, 8> bytes{};
  const std::string_view start = as_text(bytes).substr(0, read_at(fd.get(), 0, bytes));
  return !start.empty() && (std::string_view("SQLite f").starts_with(start) || start == "PERFILE2");
}

std::string build_id_of(Recording& recording, RowId object) {
  Rows row = recording.database().query("SELECT build_id FROM objects WHERE id = ?", object);
  return row.next() ? row.text() : "";
}

}  // namespace microflow
