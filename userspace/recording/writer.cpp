#include "recording/writer.h"

#include <xxhash.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "recording/format.h"
#include "recording/page_store.h"
#include "recording/recording.h"
#include "recording/signature_json.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

template <typename T>
std::optional<ByteView> optional_bytes(const std::optional<T>& value) {
  if (!value) return std::nullopt;
  return bytes_of(*value);
}

}  // namespace

RecordingWriter::RecordingWriter(std::string path, Recording* original) : file_(std::move(path)) {
  database_.emplace(file_.current_path(), file_.path(), Database::Access::kWrite);
  if (original != nullptr) {
    original->copy_to(database());
    upgrade_schema(database());
  } else {
    create_schema(database());
  }
  database().execute("BEGIN");
}

Database& RecordingWriter::database() {
  if (!database_) fail("{} is no longer open", file_.path());
  return *database_;
}

void RecordingWriter::publish() {
  database().execute("COMMIT");
  // SQLite names its journal after the path it opened.
  database_.reset();
  file_.publish();
  database_.emplace(file_.path(), file_.path(), Database::Access::kWrite);
  database().execute("BEGIN");
}

void RecordingWriter::commit() {
  // A sweep reads every call's pages, so it waits until a good share of them has gone.
  if (4 * (calls_removed_ - removed_at_last_sweep_) > calls_added_ - calls_removed_) {
    page_count_ = delete_unused_pages(database());
    removed_at_last_sweep_ = calls_removed_;
  }
  database().execute("COMMIT; BEGIN");
}

uint64_t RecordingWriter::finish(RowId run) {
  if (calls_removed_ > removed_at_last_sweep_) delete_unused_pages(database());
  database().run("UPDATE runs SET finished = 1 WHERE id = ?", run);
  database().execute("COMMIT");
  try {
    if (calls_removed_ > 0) database().execute("VACUUM");
  } catch (const Error&) {
    // Compacting needs room for a second copy. Without it the file is just larger.
  }
  database_.reset();
  return file_.sync();
}

RowId RecordingWriter::add_run(const Run& run) {
  const RowId id = database().run(
      "INSERT INTO runs (kind, tool_version, started_unix_ns, finished, host, kernel, cpu_model, "
      "cpu_signature, cpu_features, command, capture, budget) "
      "VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?)",
      run.kind, kVersion, run.started_unix_ns, run.host.name, run.host.kernel, run.host.cpu_model,
      run.host.cpu_signature, run.host.cpu_features, run.command, name_of(run.capture), run.budget);
  for (const auto& [key, value] : run.labels) {
    database().run("INSERT INTO labels (run, key, value) VALUES (?, ?, ?)", id, key, value);
  }
  return id;
}

RowId RecordingWriter::add_object(const std::string& path, const std::string& build_id,
                                  uint64_t size) {
  return database().run("INSERT INTO objects (path, build_id, size) VALUES (?, ?, ?)", path,
                        build_id, size);
}

void RecordingWriter::store_object(RowId object, ByteView contents, void (*consumed)(ByteView)) {
  if (contents.size() > kMaxObjectSize) {
    fail("an object of {} is past the limit of {}; record with --capture args",
         format_bytes(contents.size()), format_bytes(kMaxObjectSize));
  }
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(),
                                                                      &XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  for (uint64_t position = 0; !contents.empty(); ++position) {
    const ByteView chunk = contents.first(std::min(contents.size(), kObjectChunkSize));
    XXH3_64bits_update(hash.get(), chunk.data(), chunk.size());
    database().run("INSERT INTO object_chunks (object, position, data) VALUES (?, ?, ?)", object,
                   position, ByteView(compress(chunk)));
    if (consumed != nullptr) consumed(chunk);
    contents = contents.subspan(chunk.size());
  }
  database().run("UPDATE objects SET hash = ? WHERE id = ?", XXH3_64bits_digest(hash.get()),
                 object);
}

void RecordingWriter::link_debug_object(RowId object, RowId debug_object) {
  database().run("UPDATE objects SET debug_object = ? WHERE id = ?", debug_object, object);
}

RowId RecordingWriter::add_function(const Function& function, const std::vector<ProbeSite>& sites) {
  const RowId id = database().run(
      "INSERT INTO functions (run, name, symbol, object, address, unseen_registers, return_mask, "
      "signature, notes, least_weight) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
      function.run, function.name, function.symbol, function.object, function.address,
      function.unseen_registers | function.unseen_vectors << kRegisterCount,
      optional_bytes(function.return_mask),
      function.signature ? encode_signature(*function.signature) : "", join(function.notes, "\n"));
  for (const ProbeSite& site : sites) {
    database().run(
        "INSERT INTO probe_sites (function, address, role, instruction_kind) VALUES (?, ?, ?, ?)",
        id, site.address, site.role, site.instruction_kind);
  }
  return id;
}

void RecordingWriter::add_interval(RowId run, const Interval& interval) {
  const RowId id = database().run(
      "INSERT INTO intervals (run, start_ns, duration_ns, probed_ns, admitted_ns, overhead_ns) "
      "VALUES (?, ?, ?, ?, ?, ?)",
      run, interval.start_ns, interval.duration_ns, interval.probed_ns, interval.admitted_ns,
      interval.overhead_ns);
  for (const auto& [function, counts] : interval.counts) {
    database().run(
        "INSERT INTO call_counts (interval, function, entries, completed, abandoned, unpaired, "
        "lost, outlasted) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        id, function, counts.entries, counts.completed, counts.abandoned, counts.unpaired,
        counts.lost, counts.outlasted);
  }
  for (const CpuHistogram& each : interval.histograms) {
    database().run(
        "INSERT INTO histograms (interval, function, cpu, min_ns, max_ns, buckets, nested_cost_ns, "
        "floor_ns, floor_uncertainty_ns, floor_is_local) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        id, each.function, each.cpu, each.raw.min(), each.raw.max(),
        ByteView(each.raw.encode_buckets()), each.nested_cost_ns, each.floor.ns,
        each.floor.uncertainty_ns, each.floor.is_local);
  }
}

RowId RecordingWriter::add_space(RowId run, int pid, const std::string& executable) {
  return database().run("INSERT INTO address_spaces (run, pid, executable) VALUES (?, ?, ?)", run,
                        pid, executable);
}

void RecordingWriter::add_mapping(RowId space, const Mapping& mapping) {
  // A heap that has grown replaces its earlier self.
  database().run(
      "INSERT OR REPLACE INTO mappings (space, start, end, protection, file_offset, path, "
      "page_size, object) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      space, mapping.range.start.value(), mapping.range.end.value(), mapping.protection,
      mapping.file_offset, mapping.path, mapping.page_size, mapping.object);
}

void RecordingWriter::add_execution(RowId run, const Execution& execution) {
  database().run(
      "INSERT INTO executions (run, call, scenario, repetition, status, detail, latency_ns) "
      "VALUES (?, ?, ?, ?, ?, ?, ?)",
      run, execution.call, execution.scenario, execution.repetition, name_of(execution.status),
      execution.detail, execution.latency_ns);
}

bool RecordingWriter::has_room_for(size_t pages) const {
  return (page_count_ + pages) * kPageSize <= kMaxCapturedBytes;
}

RowId RecordingWriter::thread_id(RowId space, const Thread& thread) {
  Rows known =
      database().query("SELECT id FROM threads WHERE space = ? AND tid = ? AND tls_base = ?", space,
                       thread.id, thread.tls_base);
  if (known.next()) return known.integer();
  return database().run("INSERT INTO threads (space, tid, name, tls_base) VALUES (?, ?, ?, ?)",
                        space, thread.id, thread.name, thread.tls_base);
}

RowId RecordingWriter::add_call(const Call& call) {
  const Verdict& verdict = call.verdict;
  const RowId id = database().run(
      "INSERT INTO calls (function, thread, origin, weight, start_ns, cpu, raw_latency_ns, "
      "latency_ns, single_threaded, entry, registers, vector_registers, returned, status, detail, "
      "compared_return, compared_bytes, wrote_long_lived, pause_ns) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      call.function, thread_id(call.space, call.thread), name_of(call.origin), call.weight,
      call.start_ns, call.cpu, call.raw_latency_ns, call.latency_ns, call.single_threaded,
      call.entry.value(), bytes_of(call.registers), optional_bytes(call.vector_registers),
      bytes_of(call.returned), name_of(verdict.status), verdict.detail, verdict.compared_return,
      verdict.compared_bytes, verdict.wrote_long_lived, call.pause_ns);
  for (const Buffer& buffer : call.buffers) {
    std::optional<ByteView> at_exit;
    if (buffer.at_exit) at_exit = *buffer.at_exit == buffer.at_entry ? ByteView() : *buffer.at_exit;
    database().run(
        "INSERT INTO call_buffers (call, slot, address, at_entry, at_exit) VALUES (?, ?, ?, ?, ?)",
        id, buffer.slot, buffer.address.value(), ByteView(buffer.at_entry), at_exit);
  }
  for (const auto& [event, count] : call.counters) {
    database().run("INSERT INTO call_counters (call, event, count) VALUES (?, ?, ?)", id, event,
                   count);
  }
  for (const Page& page : call.pages) {
    const StoredPage stored = store_page(database(), call.space, page);
    page_count_ += stored.is_new ? 1 : 0;
    database().run("INSERT INTO call_pages (call, page) VALUES (?, ?)", id, stored.id);
  }
  ++calls_added_;
  return id;
}

void RecordingWriter::remove_call(RowId call) {
  delete_tail(database(), call);
  database().run("DELETE FROM call_counters WHERE call = ?", call);
  database().run("DELETE FROM call_pages WHERE call = ?", call);
  database().run("DELETE FROM call_buffers WHERE call = ?", call);
  database().run("DELETE FROM calls WHERE id = ?", call);
  ++calls_removed_;
}

void RecordingWriter::set_latency(RowId call, double latency_ns) {
  database().run("UPDATE calls SET latency_ns = ? WHERE id = ?", latency_ns, call);
}

void RecordingWriter::set_least_weight(RowId function, double weight) {
  database().run("UPDATE functions SET least_weight = ? WHERE id = ?", weight, function);
}

}  // namespace microflow
