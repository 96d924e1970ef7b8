#include "recording/merge/merge.h"

#include "base/text.h"
#include "commands.h"
#include "view/export/export.h"
#include "view/terminal.h"

namespace microflow {

int merge_command(Arguments arguments) {
  Selection selection;
  std::string output;
  Strip level = Strip::kNothing;
  Options options("merge", "Put several recordings into one file, keeping each run apart.");
  options.repeated("PATH", "...", "Recordings, folders or globs",
                   [&](const std::string& path) { selection.inputs.push_back(path); });
  options.text("-o,--output", "FILE", "The file to write, or with --by the folder", output);
  declare_selection_options(options, selection, "Write a file for each value of this label");
  options.value("--strip", "memory,args", "Leave out process memory, or arguments too",
                [&](const std::string& text) { level = parse_strip(text); });
  if (!options.parse(arguments)) return 0;
  if (selection.inputs.empty()) fail("name the recordings to merge");
  if (output.empty() || output == "-") fail("name the file to write with -o");

  TerminalProgress progress;
  merge_selection(selection, output, level, progress,
                  [&](const MergedFile& file, const std::string& path) {
                    progress.note(std::string(trim(merged_text(file, path))));
                  });
  return 0;
}

}  // namespace microflow
