#include "recording/merge/merge.h"

#include "base/text.h"
#include "commands.h"
#include "view/export/export.h"
#include "view/terminal.h"

namespace microflow {

int merge_command(Arguments arguments) {
  std::vector<std::string> inputs;
  std::string output;
  Strip level = Strip::kNothing;
  Options options("merge", "Put several recordings into one file, keeping each run apart.");
  options.repeated("FILE", "...", "The recordings",
                   [&](const std::string& path) { inputs.push_back(path); });
  options.text("-o,--output", "FILE", "The file to write", output);
  options.value("--strip", "memory,args", "Leave out process memory, or arguments too",
                [&](const std::string& text) { level = parse_strip(text); });
  if (!options.parse(arguments)) return 0;
  if (inputs.empty()) fail("name the recordings to merge");
  if (output.empty() || output == "-") fail("name the file to write with -o");

  const MergedFile file = merge_recordings(inputs, output, level);
  TerminalProgress().note(std::string(trim(merged_text(file, output))));
  return 0;
}

}  // namespace microflow
