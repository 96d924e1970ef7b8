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

std::string probing_of(Recording& recording, const Function& function) {
  std::string text = name_of(function.probes);
  for (Rows row = recording.database().query("SELECT DISTINCT role || ' ' || instruction_kind "
                                             "FROM probe_sites WHERE function = ? ORDER BY 1",
                                             function.id);
       row.next();) {
    text += ", " + row.text();
  }
  return text;
}

std::map<std::string, int64_t> tail_thresholds_ns(Recording& recording,
                                                  const std::string& trigger) {
  std::map<std::string, int64_t> thresholds;
  for (Rows row = recording.database().query(
           "SELECT name, threshold_ns FROM tail_watches JOIN functions ON id = function "
           "WHERE trigger = ? AND threshold_ns > 0",
           trigger);
       row.next();) {
    const std::string name = row.text();
    thresholds[name] = row.integer();
  }
  return thresholds;
}

std::optional<int64_t> slowest_event_ns(Recording& recording) {
  Rows row = recording.database().query(
      "SELECT max(ns) FROM (SELECT duration_ns AS ns FROM stalls UNION ALL "
      "SELECT raw_latency_ns FROM tails JOIN calls ON id = call WHERE NOT is_recorders_fault)");
  row.next();
  return row.optional(&Rows::integer);
}

std::string build_id_of(Recording& recording, RowId object) {
  Rows row = recording.database().query("SELECT build_id FROM objects WHERE id = ?", object);
  return row.next() ? row.text() : "";
}

}  // namespace microflow
