#include "import/imported.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/formats.h"

namespace microflow {
namespace {

constexpr size_t kMostNotes = 20;
constexpr size_t kMostNamesShown = 12;

void choose_series(Imported& imported, const std::string& part) {
  std::vector<ImportedSeries>& all = imported.series;
  size_t index = std::ranges::find(all, part, &ImportedSeries::name) - all.begin();
  if (index == all.size()) index = parse_unsigned(part).value_or(0) - 1;
  if (index >= all.size()) {
    std::vector<std::string> names;
    for (size_t each = 0; each < std::min(all.size(), kMostNamesShown); ++each)
      names.push_back("'" + all[each].name + "'");
    fail("{} has no '{}'; it has {}{}", imported.path, part, join(names, ", "),
         all.size() > names.size() ? " and more" : "");
  }
  std::swap(all.front(), all[index]);
  all.resize(1);
}

}  // namespace

void Imported::add_note(const std::string& note) {
  if (notes.size() < kMostNotes && std::ranges::count(notes, note) == 0) notes.push_back(note);
}

InputName split_input_name(const std::string& text) {
  const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
  if (exists(text)) return {text};
  for (size_t colon = text.size();
       colon > 0 && (colon = text.rfind(':', colon - 1)) != std::string::npos;) {
    if (exists(text.substr(0, colon))) return {text.substr(0, colon), text.substr(colon + 1)};
  }
  return {text};
}

Imported import_file(const InputName& input, const ImportOptions& options) {
  LineReader lines(input.path);
  return import_lines(lines, input.part, options);
}

Imported import_lines(LineReader& lines, const std::string& part, const ImportOptions& options) {
  Imported imported{lines.name()};
  const std::string_view start = lines.peek();
  bool is_chosen = part.empty();
  if (trim(start).starts_with('{')) {
    read_json_documents(lines, options, imported);
  } else if (looks_like_hdr_log(start)) {
    read_hdr_log(lines, options, imported);
  } else if (looks_like_bpftrace_text(start)) {
    read_bpftrace_text(lines, options, imported);
  } else if (looks_like_bcc_text(start)) {
    read_bcc_text(lines, imported);
  } else if (looks_like_percentile_text(start)) {
    read_percentile_text(lines, options, imported);
  } else if (looks_like_prometheus_text(start)) {
    read_prometheus_text(lines, options, imported);
  } else {
    is_chosen = read_table(lines, part, options, imported) || is_chosen;
  }
  if (imported.series.empty()) fail("{} has 0 values", imported.path);
  if (!is_chosen) choose_series(imported, part);
  return imported;
}

}  // namespace microflow
