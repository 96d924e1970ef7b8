#include "recording/writer.h"

#include <sys/mman.h>
#include <xxhash.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"
#include "recording/format.h"
#include "recording/page_store.h"
#include "recording/recording.h"
#include "recording/region_json.h"
#include "recording/shared_objects.h"
#include "recording/signature_json.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

template <typename T>
std::optional<ByteView> optional_bytes(const std::optional<T>& value) {
  if (!value) return std::nullopt;
  return bytes_of(*value);
}

void for_each_plain_chunk(const ElfFile& file, const ChunkVisitor& visit) {
  for (ByteView contents = file.bytes(); !contents.empty();) {
    const ByteView chunk = contents.first(std::min(contents.size(), kObjectChunkSize));
    visit(chunk);
    // Drop the pages, so that storing a huge program does not count against our memory. The vDSO
    // has no file to read them back from.
    if (file.fd() >= 0) ::madvise(const_cast<uint8_t*>(chunk.data()), chunk.size(), MADV_DONTNEED);
    contents = contents.subspan(chunk.size());
  }
}

}  // namespace

uint64_t hash_of(const ElfFile& file) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       &XXH3_freeState);
  XXH3_64bits_reset(state.get());
  for_each_plain_chunk(
      file, [&](ByteView chunk) { XXH3_64bits_update(state.get(), chunk.data(), chunk.size()); });
  return XXH3_64bits_digest(state.get());
}

RecordingWriter::RecordingWriter(std::string path, Recording* original, FileStorage storage)
    : file_(std::move(path)),
      replaces_original_(original != nullptr && is_same_file(original->path(), file_.path())),
      storage_(storage) {
  database_.emplace(file_.fd(), file_.path());
  if (original != nullptr) {
    original->copy_to(database());
    embed_shared_objects(original->path(), database());
  } else {
    create_schema(database(), storage.page_size);
  }
  database().execute("BEGIN");
}

Database& RecordingWriter::database() {
  if (!database_) fail("{} is no longer open", file_.path());
  return *database_;
}

void RecordingWriter::publish() {
  database().execute("COMMIT");
  // From here on it needs locks, and a journal on disk.
  database_.reset();
  replaces_original_ ? file_.replace() : file_.publish();
  database_.emplace(file_.path(), file_.path(), Database::Access::kWrite);
  database().execute("BEGIN");
}

void RecordingWriter::commit() {
  if (!try_commit()) database().fail_last();
}

bool RecordingWriter::try_commit() {
  // Deleting unused pages reads every call's list of pages, so wait until many calls have been
  // removed.
  if (4 * (calls_removed_ - removed_at_last_sweep_) > calls_added_ - calls_removed_) {
    page_count_ = delete_unused_pages(database());
    removed_at_last_sweep_ = calls_removed_;
  }
  if (!database().try_commit()) return false;
  database().execute("BEGIN");
  return true;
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
  const uint64_t size = file_.sync();
  if (!file_.is_published()) file_.publish();
  return size;
}

RowId RecordingWriter::add_run(const Run& run) {
  const RowId id = database().run(
      "INSERT INTO runs (kind, tool_version, started_unix_ns, finished, host, kernel, cpu_model, "
      "cpu_signature, cpu_features, command, capture, budget, stripped, cpu, ns_per_cycle, "
      "timer_uncertainty_ns, shared_core_share) "
      "VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      run.kind, kVersion, run.started_unix_ns, run.host.name, run.host.kernel, run.host.cpu_model,
      run.host.cpu_signature, run.host.cpu_features, run.command, name_of(run.capture), run.budget,
      name_of(run.stripped), run.cpu, run.clock.ns_per_cycle, run.clock.uncertainty_ns,
      run.clock.shared_core_share);
  for (const auto& [key, value] : run.labels) {
    database().run("INSERT INTO labels (run, key, value) VALUES (?, ?, ?)", id, key, value);
  }
  return id;
}

void RecordingWriter::set_start(RowId run, int64_t unix_ns) {
  database().run("UPDATE runs SET started_unix_ns = ? WHERE id = ?", unix_ns, run);
}

RowId RecordingWriter::add_object(const ElfFile& file) {
  return database().run("INSERT INTO objects (path, build_id, size) VALUES (?, ?, ?)", file.path(),
                        file.build_id(), file.bytes().size());
}

void RecordingWriter::store_contents(RowId object, const ElfFile& file) {
  if (file.bytes().size() > kMaxObjectSize) {
    fail("an object of {} is past the limit of {}; record with --capture args",
         format_bytes(file.bytes().size()), format_bytes(kMaxObjectSize));
  }
  const uint64_t hash = hash_of(file);
  const std::optional<uint64_t> room = storage_.room_for_shared_objects;
  database().run("UPDATE objects SET hash = ?, is_shared = ? WHERE id = ?", hash, room.has_value(),
                 object);
  if (!room) {
    uint64_t position = 0;
    return for_each_plain_chunk(file, [&](ByteView chunk) {
      database().run("INSERT INTO object_chunks (object, position, data) VALUES (?, ?, ?)", object,
                     position++, ByteView(compress(chunk)));
    });
  }
  shared_bytes_ += share_object(file_.path(), hash, [&](const ChunkVisitor& write) {
    uint64_t size = 0;
    for_each_plain_chunk(file, [&](ByteView chunk) {
      const Bytes packed = compress(chunk);
      if (shared_bytes_ + (size += packed.size()) > *room) {
        fail("with {}, its ELF files need more than the {} that they may take; raise --keep",
             file.path(), format_bytes(*room));
      }
      write(packed);
    });
  });
}

void RecordingWriter::add_debug_files(RowId object, const DebugFiles& files) {
  for (const auto& file : {files.separate, files.shared}) {
    if (!file || file->bytes().size() > kMaxDebugFileSize) continue;
    RowId& id = debug_files_[file.get()];
    if (id == 0) store_contents(id = add_object(*file), *file);
    database().run("UPDATE objects SET debug_object = ? WHERE id = ?", id,
                   std::exchange(object, id));
  }
}

RowId RecordingWriter::add_function(const Function& function, const std::vector<ProbeSite>& sites) {
  const RowId id = database().run(
      "INSERT INTO functions (run, name, symbol, object, address, unseen_registers, "
      "unseen_vectors, return_mask, signature, notes, probes, overhead_ns, region, copy_of, "
      "sure_arguments, least_weight) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)",
      function.run, function.name, function.symbol, function.object, function.address,
      function.unseen_registers, function.unseen_vectors, optional_bytes(function.return_mask),
      function.signature ? encode_signature(*function.signature) : "", join(function.notes, "\n"),
      name_of(function.probes), function.overhead_ns, encode_region(function.region),
      function.copy_of, function.sure_arguments);
  for (const ProbeSite& site : sites) {
    database().run(
        "INSERT INTO probe_sites (function, address, role, instruction_kind) VALUES (?, ?, ?, ?)",
        id, site.address, site.role, site.instruction_kind);
  }
  return id;
}

void RecordingWriter::set_notes(RowId function, const std::vector<std::string>& notes) {
  database().run("UPDATE functions SET notes = ? WHERE id = ?", join(notes, "\n"), function);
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
        "lost, outlasted, untimed, slow) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        id, function, counts.entries, counts.completed, counts.abandoned, counts.unpaired,
        counts.lost, counts.outlasted, counts.untimed, counts.slow);
  }
  const auto add_histogram = [&](const char* statement, const CpuHistogram& each,
                                 const auto&... more) {
    database().run(statement, id, each.function, each.cpu, each.raw.min(), each.raw.max(),
                   ByteView(each.raw.encode_buckets()), each.nested_cost_ns, each.floor.ns,
                   each.floor.uncertainty_ns, each.floor.is_local, more...);
  };
  for (const CpuHistogram& each : interval.histograms)
    add_histogram("INSERT INTO histograms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", each);
  const auto add_part = [&](const std::string& part, const std::vector<CpuHistogram>& histograms) {
    for (const CpuHistogram& each : histograms)
      add_histogram("INSERT INTO split_histograms VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", each,
                    part);
  };
  add_part("user", interval.user_histograms);
  add_part("kernel", interval.kernel_histograms);
  for (const auto& [cause, histograms] : interval.disturbed_histograms) add_part(cause, histograms);
}

void RecordingWriter::add_to_profile(RowId function, const Profile& samples) {
  for (const auto& [place, counts] : samples) {
    database().run(
        "INSERT INTO profile_samples VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "unprobed = unprobed + excluded.unprobed, probed = probed + excluded.probed, "
        "slow_loads = slow_loads + excluded.slow_loads, "
        "slow_load_cycles = slow_load_cycles + excluded.slow_load_cycles",
        function, place.path, place.offset, counts.unprobed, counts.probed, counts.slow_loads,
        counts.slow_load_cycles);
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
      "INSERT INTO executions (run, call, scenario, repetition, status, detail, latency_ns, "
      "is_disturbed) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      run, execution.call, execution.scenario, execution.repetition, name_of(execution.status),
      execution.detail, execution.latency_ns, execution.is_disturbed);
}

bool RecordingWriter::has_room_for(size_t pages) const {
  return (page_count_ + pages) * kPageSize + blob_bytes_ <= kMaxCapturedBytes;
}

RowId RecordingWriter::thread_id(RowId space, const Thread& thread) {
  Rows known =
      database().query("SELECT id FROM threads WHERE space = ? AND tid = ? AND tls_base = ?", space,
                       thread.id, thread.tls_base);
  if (known.next()) return known.integer();
  return database().run("INSERT INTO threads (space, tid, name, tls_base) VALUES (?, ?, ?, ?)",
                        space, thread.id, thread.name, thread.tls_base);
}

RowId RecordingWriter::last_call() {
  Rows row = database().query("SELECT coalesce(max(id), 0) FROM calls");
  return row.next() ? row.integer() : 0;
}

RowId RecordingWriter::add_call(const Call& call) {
  const Verdict& verdict = call.verdict;
  const RowId id = database().run(
      "INSERT INTO calls (id, function, thread, origin, is_exact, weight, start_ns, cpu, "
      "raw_latency_ns, "
      "latency_ns, single_threaded, entry, registers, vector_registers, returned, status, detail, "
      "compared_return, compared_bytes, wrote_long_lived, pause_ns, instruction_count) "
      "VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      call.id, call.function, thread_id(call.space, call.thread), name_of(call.origin),
      !call.is_live(), call.weight, call.start_ns, call.cpu, call.raw_latency_ns, call.latency_ns,
      call.single_threaded, call.entry.value(), bytes_of(call.registers),
      optional_bytes(call.vector_registers), bytes_of(call.returned), name_of(verdict.status),
      verdict.detail, verdict.compared_return, verdict.compared_bytes, verdict.wrote_long_lived,
      call.pause_ns, call.instruction_count);
  if (call.pass) {
    database().run(
        "INSERT INTO passes (call, flags, end_registers, wide_registers) VALUES (?, ?, ?, ?)", id,
        call.pass->flags, bytes_of(call.pass->at_end), optional_bytes(call.pass->wide));
  }
  if (call.tape) {
    const Bytes tape = encode_tape(*call.tape);
    blob_bytes_ += tape.size();
    database().run("INSERT INTO tapes (call, size, hash, data) VALUES (?, ?, ?, ?)", id,
                   tape.size(), hash_of(tape), ByteView(compress(tape)));
  }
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
  blob_bytes_ += kPageSize * store_partial_pages(database(), id, call.pages);
  for (const Page& page : call.pages) {
    if (page.absent != 0) continue;
    const StoredPage stored = store_page(database(), call.space, page);
    page_count_ += stored.is_new ? 1 : 0;
    database().run("INSERT INTO call_pages (call, page) VALUES (?, ?)", id, stored.id);
  }
  ++calls_added_;
  return id;
}

void RecordingWriter::remove_call(RowId call) {
  delete_tail(database(), call);
  for (const char* statement :
       {"DELETE FROM tapes WHERE call = ? RETURNING size",
        "DELETE FROM call_lines WHERE call = ? RETURNING 4096 * page_count"}) {
    if (Rows row = database().query(statement, call); row.next())
      blob_bytes_ -= std::min(blob_bytes_, row.count());
  }
  database().run("DELETE FROM call_counters WHERE call = ?", call);
  database().run("DELETE FROM passes WHERE call = ?", call);
  database().run("DELETE FROM call_pages WHERE call = ?", call);
  database().run("DELETE FROM call_buffers WHERE call = ?", call);
  database().run("DELETE FROM calls WHERE id = ?", call);
  ++calls_removed_;
}

void RecordingWriter::set_latency(RowId call, double latency_ns) {
  database().run("UPDATE calls SET latency_ns = ? WHERE id = ?", latency_ns, call);
}

void RecordingWriter::set_verdict(RowId call, const Verdict& verdict) {
  database().run(
      "UPDATE calls SET status = ?, detail = ?, compared_return = ?, compared_bytes = ?, "
      "wrote_long_lived = ? WHERE id = ? AND status != 'not-captured'",
      name_of(verdict.status), verdict.detail, verdict.compared_return, verdict.compared_bytes,
      verdict.wrote_long_lived, call);
}

void RecordingWriter::set_least_weight(RowId function, double weight) {
  database().run("UPDATE functions SET least_weight = ? WHERE id = ?", weight, function);
}

}  // namespace microflow
