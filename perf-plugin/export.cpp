#include "view/export/export.h"

#include <algorithm>

#include "base/output_file.h"
#include "base/text.h"
#include "commands.h"
#include "recording/summary.h"
#include "view/terminal.h"

namespace microflow {
namespace {

struct ExportFormat {
  std::string_view name;
  // Null for the `microflow` format, which is a database.
  std::string (*write)(const ExportSource&);
  bool has_arguments;
};

constexpr const char* kExportFormatNames =
    "csv, hdr, trace, folded, pprof, prometheus or microflow";
constexpr std::array kExportFormats = {
    ExportFormat{"csv", export_csv, true},
    ExportFormat{"hdr", export_hdr, false},
    ExportFormat{"trace", export_trace, true},
    ExportFormat{"folded", export_folded, false},
    ExportFormat{"pprof", export_pprof, false},
    ExportFormat{"prometheus", export_prometheus, false},
    ExportFormat{"microflow", nullptr, true},
};

}  // namespace

int export_command(Arguments arguments) {
  std::string input = kDefaultFile;
  std::string output = "-";
  std::string function;
  const ExportFormat* format = nullptr;
  Strip level = Strip::kNothing;
  Options options("export", "Write a recording in another format, or without its secrets.");
  options.text("-i,--input", "FILE", "The recording (microflow.data)", input);
  options.value("--format", "NAME", kExportFormatNames, [&](const std::string& name) {
    format = std::ranges::find(kExportFormats, name, &ExportFormat::name);
    if (format == kExportFormats.end()) fail("'{}' is not {}", name, kExportFormatNames);
  });
  options.value("--strip", "memory,args", "Leave out process memory, or arguments too",
                [&](const std::string& text) { level = parse_strip(text); });
  options.text("-e,--function", "FUNC", "Only this function", function);
  options.text("-o,--output", "FILE", "Where to write (stdout)", output);
  if (!options.parse(arguments)) return 0;
  if (format == nullptr) fail("choose a --format: {}", kExportFormatNames);

  TerminalProgress progress;
  if (format->write == nullptr) {
    if (output == "-") fail("--format microflow writes a database; name it with -o");
    if (!function.empty()) fail("--format microflow copies every function; leave out -e");
    progress.note(std::string(
        trim(merged_text(merge_recordings({MergeInput{input}}, output, level), output))));
    return 0;
  }
  Recording recording(input);
  ExportSource source{recording, summarize(recording, function), progress};
  for (FunctionSummary& summary : source.functions) strip(summary, level);
  if (output == "-") {
    print(format->write(source));
    return 0;
  }
  refuse_to_replace(input, output);
  OutputFile file(output);
  file.write(format->write(source));
  if (!format->has_arguments) file.share();
  file.sync();
  file.publish();
  return 0;
}

}  // namespace microflow
