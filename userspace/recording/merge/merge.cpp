#include "recording/merge/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/format.h"
#include "recording/merge/table_copier.h"
#include "recording/run_details.h"
#include "recording/shared_objects.h"
#include "recording/signature_json.h"
#include "recording/summary.h"

namespace microflow {
namespace {

// A stripped copy has only these tables, so that a new table is left out until it is known to be
// safe.
constexpr std::array kTablesWithoutMemory = {
    "address_spaces",   "call_counters", "call_counts",  "calls",  "executions",
    "functions",        "histograms",    "intervals",    "labels", "objects",
    "path_frames",      "paths",         "probe_sites",  "runs",   "tail_callers",
    "tail_causes",      "tail_spans",    "tail_watches", "tails",  "threads",
    "split_histograms", "stack_frames",  "stack_times",  "stalls"};

// What strip() leaves of each row goes into these temporary tables, so that no secret is written to
// the output and then erased.
constexpr const char* kStrippedValues =
    "DROP TABLE IF EXISTS temp.stripped_runs;"
    "DROP TABLE IF EXISTS temp.stripped_functions;"
    "DROP TABLE IF EXISTS temp.stripped_calls;"
    "CREATE TEMP TABLE stripped_runs (id INTEGER PRIMARY KEY, capture, stripped);"
    "CREATE TEMP TABLE stripped_functions (id INTEGER PRIMARY KEY, signature, notes);"
    "CREATE TEMP TABLE stripped_calls (id INTEGER PRIMARY KEY, registers, vector_registers, "
    "returned, status, detail)";

std::string stripped_value(const std::string& table, const std::string& column) {
  const std::string name = table + '.' + column;
  for (const char* each :
       {"functions.signature", "functions.notes", "calls.registers", "calls.vector_registers",
        "calls.returned", "calls.status", "calls.detail"}) {
    if (name == each)
      return fmt::format("(SELECT {} FROM temp.stripped_{} WHERE id = old.id)", column, table);
  }
  if (name == "runs.capture")
    return "coalesce((SELECT capture FROM temp.stripped_runs WHERE id = old.id), 'none')";
  if (name == "runs.stripped")
    return "coalesce((SELECT stripped FROM temp.stripped_runs WHERE id = old.id), old.stripped)";
  if (name == "objects.hash") return "NULL";
  if (name == "objects.is_shared") return "0";
  // In a stripped copy, this column only has to tell threads apart.
  if (name == "threads.tls_base") return "old.id";
  if (name == "executions.detail")
    return "iif(old.status IN ('verified', 'unchecked'), old.detail, '')";
  return "";
}

void store_stripped_values(Database& database, const FunctionSummary& summary) {
  const Function& function = summary.function;
  database.run("REPLACE INTO temp.stripped_runs VALUES (?, ?, ?)", summary.run.id,
               name_of(summary.run.capture), name_of(summary.run.stripped));
  database.run("INSERT INTO temp.stripped_functions VALUES (?, ?, ?)", function.id,
               function.signature ? encode_signature(*function.signature) : "",
               join(function.notes, "\n"));
  for (const Call& call : summary.calls) {
    std::optional<ByteView> vectors;
    if (call.vector_registers) vectors = bytes_of(*call.vector_registers);
    database.run("INSERT INTO temp.stripped_calls VALUES (?, ?, ?, ?, ?, ?)", call.id,
                 bytes_of(call.registers), vectors, bytes_of(call.returned),
                 name_of(call.verdict.status), call.verdict.detail);
  }
}

bool is_merged(const MergeInput& input, const Run& run) {
  return input.runs.empty() || run.kind != "record" || std::ranges::count(input.runs, run.id) > 0;
}

std::string condition_for_runs(const MergeInput& input, const std::string& table) {
  if (table != "runs" || input.runs.empty()) return "";
  return fmt::format("(old.kind != 'record' OR old.id IN ({}))", fmt::join(input.runs, ","));
}

void append_stripped(Recording& recording, const MergeInput& input, Database& destination,
                     Strip level) {
  destination.execute(kStrippedValues);
  summarize_each_run(recording, "", [&](std::vector<FunctionSummary>& summaries) {
    for (FunctionSummary& summary : summaries) {
      strip(summary, level);
      store_stripped_values(destination, summary);
    }
  });
  const auto condition = [&](const std::string& table) {
    return std::ranges::count(kTablesWithoutMemory, table) > 0 ? condition_for_runs(input, table)
                                                               : "FALSE";
  };
  copy_tables(recording.database(), destination, {condition, stripped_value});
}

void append_whole(Recording& recording, const MergeInput& input, Database& destination) {
  // Read the input fully first, to find any damage. One damaged input would make the merged file
  // unreadable, and a damaged object could replace another input's good copy.
  summarize_each_run(recording, "", [](std::vector<FunctionSummary>&) {});
  for (Rows row = recording.database().query("SELECT id FROM objects WHERE hash NOT NULL");
       row.next();) {
    recording.object_contents(row.integer());
  }
  copy_tables(recording.database(), destination, {std::bind_front(condition_for_runs, input)});
  embed_shared_objects(recording.path(), destination);
}

std::vector<MergeInput> merge_inputs_of(Collection& collection) {
  std::vector<MergeInput> inputs;
  collection.for_each([&](Recording& recording) {
    MergeInput input{recording.path()};
    for (const Run& run : runs_with_functions(recording)) input.runs.push_back(run.id);
    inputs.push_back(std::move(input));
  });
  return inputs;
}

// Checks the inputs before anything is copied. Returns the number of runs.
uint64_t check_merge_inputs(const std::vector<MergeInput>& inputs, Strip level) {
  std::map<std::tuple<std::string, std::string, int64_t>, std::string> file_of_run;
  uint64_t pages = 0;
  for (const MergeInput& input : inputs) {
    Recording recording(input.path);
    functions_called(recording, "");
    pages += recording.memory_held().pages;
    for (const Run& run : all_runs(recording)) {
      if (!is_merged(input, run)) continue;
      const auto [known, is_new] =
          file_of_run.try_emplace({run.kind, run.host_name(), run.started_unix_ns}, input.path);
      if (is_new) continue;
      fail("{} and {} hold the same run, a {} on {}, which would count twice; leave one out",
           known->second, input.path, run.kind, run.host_name());
    }
  }
  if (level == Strip::kNothing && inputs.size() > 1 && pages > kMaxCapturedBytes / kPageSize) {
    fail("together they hold {} of memory, and a recording may hold {}; add --strip memory",
         format_bytes(pages * kPageSize), format_bytes(kMaxCapturedBytes));
  }
  return file_of_run.size();
}

}  // namespace

MergedFile merge_recordings(const std::vector<MergeInput>& inputs, const std::string& output,
                            Strip level) {
  for (const MergeInput& input : inputs) refuse_to_replace(input.path, output);
  const uint64_t runs = check_merge_inputs(inputs, level);
  OutputFile file(output);
  {
    Database destination(file.fd(), output);
    create_schema(destination);
    destination.execute("PRAGMA temp_store = MEMORY");
    for (const MergeInput& input : inputs) {
      Recording recording(input.path);
      // A recorder may still be writing the input. The transaction keeps the file unchanged between
      // reading and copying.
      recording.database().execute("BEGIN");
      level == Strip::kNothing ? append_whole(recording, input, destination)
                               : append_stripped(recording, input, destination, level);
    }
  }
  const uint64_t size = file.sync();
  file.publish();
  return {size, runs, level, Recording(output).memory_held()};
}

void merge_selection(const Selection& selection, const std::string& output, Strip level,
                     Progress& progress,
                     const std::function<void(const MergedFile&, const std::string&)>& on_written) {
  std::vector<MergeInput> inputs;
  const auto is_one_file = [](const std::string& name) { return !names_several_files({name}); };
  if (selection.by.empty() && selection.range.is_all_time() &&
      std::ranges::all_of(selection.inputs, is_one_file)) {
    // Where the user has named each file, none is left out with a mere warning.
    for (const std::string& path : selection.inputs) inputs.push_back({path});
    return on_written(merge_recordings(inputs, output, level), output);
  }
  Collection collection(selection.inputs, selection.range, progress);
  if (selection.by.empty())
    return on_written(merge_recordings(merge_inputs_of(collection), output, level), output);
  std::map<std::string, Collection> parts = collection.split_by(selection.by);
  make_private_folder(output);
  std::map<std::string, int> uses;
  for (auto& [value, part] : parts) {
    std::string name = value.empty() ? "none" : plain_file_name(value);
    while (const int earlier = uses[name]++) name += fmt::format("-{}", earlier + 1);
    const std::string path = fmt::format("{}/{}.data", output, name);
    on_written(merge_recordings(merge_inputs_of(part), path, level), path);
  }
}

}  // namespace microflow
