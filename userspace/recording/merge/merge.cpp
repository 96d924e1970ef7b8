#include "recording/merge/merge.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/format.h"
#include "recording/merge/table_copier.h"
#include "recording/run_details.h"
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
    "split_histograms", "stack_frames",  "stack_times"};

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

void append_stripped(Recording& recording, Database& destination, Strip level) {
  destination.execute(kStrippedValues);
  for (FunctionSummary& summary : summarize(recording)) {
    strip(summary, level);
    store_stripped_values(destination, summary);
  }
  const auto is_kept = [](const std::string& table) {
    return std::ranges::count(kTablesWithoutMemory, table) > 0;
  };
  copy_tables(recording.database(), destination, {is_kept, stripped_value});
}

void append_whole(Recording& recording, Database& destination) {
  // Read the input fully first, to find any damage. One damaged input would make the merged file
  // unreadable, and a damaged object could replace another input's good copy.
  summarize(recording);
  for (Rows row = recording.database().query("SELECT id FROM objects WHERE hash NOT NULL");
       row.next();) {
    recording.object_contents(row.integer());
  }
  copy_tables(recording.database(), destination,
              {[](const std::string&) { return true; },
               [](const std::string&, const std::string&) { return ""; }});
}

// Checks the inputs before anything is copied. Returns the number of runs.
uint64_t check_merge_inputs(const std::vector<std::string>& inputs, Strip level) {
  std::map<std::tuple<std::string, std::string, int64_t>, std::string> file_of_run;
  uint64_t pages = 0;
  for (const std::string& input : inputs) {
    Recording recording(input);
    pages += recording.memory_held().pages;
    for (const Run& run : all_runs(recording)) {
      const auto [known, is_new] =
          file_of_run.try_emplace({run.kind, run.host.name, run.started_unix_ns}, input);
      if (is_new) continue;
      fail("{} and {} hold the same run, a {} on {}, which would count twice; leave one out",
           known->second, input, run.kind, run.host.name);
    }
  }
  if (level == Strip::kNothing && inputs.size() > 1 && pages > kMaxCapturedBytes / kPageSize) {
    fail("together they hold {} of memory, and a recording may hold {}; add --strip memory",
         format_bytes(pages * kPageSize), format_bytes(kMaxCapturedBytes));
  }
  return file_of_run.size();
}

}  // namespace

MergedFile merge_recordings(const std::vector<std::string>& inputs, const std::string& output,
                            Strip level) {
  for (const std::string& input : inputs) refuse_to_replace(input, output);
  const uint64_t runs = check_merge_inputs(inputs, level);
  OutputFile file(output);
  {
    Database destination(file.fd(), output);
    create_schema(destination);
    destination.execute("PRAGMA temp_store = MEMORY");
    for (const std::string& input : inputs) {
      Recording recording(input);
      // A recorder may still be writing the input. The transaction keeps the file unchanged between
      // reading and copying.
      recording.database().execute("BEGIN");
      level == Strip::kNothing ? append_whole(recording, destination)
                               : append_stripped(recording, destination, level);
    }
  }
  const uint64_t size = file.sync();
  file.publish();
  return {size, runs, level, Recording(output).memory_held()};
}

}  // namespace microflow
