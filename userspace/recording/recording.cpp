#include "recording/recording.h"

#include <xxhash.h>

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "recording/format.h"
#include "recording/region_json.h"
#include "recording/shared_objects.h"
#include "recording/signature_json.h"

namespace microflow {
namespace {

constexpr int64_t kLatestNs = INT64_MAX / 2;

// From the next two columns: an interval's duration and its admitted time.
double read_interval_weight(Rows& row) {
  const auto duration_ns = static_cast<double>(row.count());
  const auto admitted_ns = static_cast<double>(row.count());
  return admitted_ns > 0 ? std::max(1.0, duration_ns / admitted_ns) : 1;
}

// Whatever a file says, two such times can be added without overflow.
int64_t read_clamped_time(Rows& row) { return std::clamp(row.integer(), -kLatestNs, kLatestNs); }

// The next column, unless it is NULL or absurd.
std::optional<double> read_if_within(Rows& row, double least, double most) {
  const auto value = row.optional(&Rows::real);
  return value >= least && value <= most ? value : std::nullopt;
}

std::shared_ptr<const RegionPass> read_pass(Database& database, RowId call,
                                            const std::shared_ptr<const Region>& region) {
  Rows row = database.query(
      "SELECT flags, end_registers, wide_registers FROM passes WHERE call = ?", call);
  if (!row.next()) return nullptr;
  return std::make_shared<const RegionPass>(RegionPass{region, row.bits(), row.packed<Registers>(),
                                                       row.optional(&Rows::packed<WideRegisters>)});
}

}  // namespace

Recording::Recording(const std::string& path) : database_(open_recording(path)) {}

Run Recording::run(RowId id) {
  Rows row = database_.query(
      "SELECT kind, started_unix_ns, finished, host, kernel, cpu_model, cpu_signature, "
      "cpu_features, command, capture, budget, stripped, cpu, ns_per_cycle, timer_uncertainty_ns, "
      "shared_core_share, is_thinned FROM runs WHERE id = ?",
      id);
  if (!row.next()) database_.fail_damaged(fmt::format("run {} is missing", id));
  Run run;
  run.id = id;
  run.kind = row.text();
  run.started_unix_ns = read_clamped_time(row);
  run.finished = row.integer() != 0;
  run.host = {row.text(), row.text(), row.text(), row.text(), row.text()};
  run.command = row.text();
  run.capture = parse_in(database_, [&] { return parse_capture_mode(row.text()); });
  run.budget = row.optional(&Rows::real);
  const std::string stripped = row.text();
  for (const Strip level : {Strip::kMemory, Strip::kArguments}) {
    if (stripped == name_of(level)) run.stripped = level;
  }
  run.cpu = row.optional(&Rows::integer);
  run.clock = {read_if_within(row, 1e-6, 1e6), read_if_within(row, 1e-6, 1e6),
               read_if_within(row, 0, 1)};
  run.is_thinned = row.integer() != 0;
  for (Rows label = database_.query("SELECT key, value FROM labels WHERE run = ?", id);
       label.next();) {
    const std::string key = label.text();
    run.labels[key] = label.text();
  }
  return run;
}

RunTimes Recording::times(RowId run, RowId after_interval) {
  Rows row = database_.query(
      "SELECT total(duration_ns), total(probed_ns), total(overhead_ns), total(admitted_ns), "
      "coalesce(min(start_ns), 0), coalesce(max(start_ns + duration_ns), 0) "
      "FROM intervals WHERE run = ? AND id > ?",
      run, after_interval);
  row.next();
  return {row.real(),
          row.real(),
          row.real(),
          row.real(),
          read_clamped_time(row),
          read_clamped_time(row)};
}

std::vector<Function> Recording::functions() {
  if (database_
          .query("SELECT 1 FROM (SELECT function FROM calls UNION SELECT function FROM histograms) "
                 "WHERE function NOT IN (SELECT id FROM functions)")
          .next())
    database_.fail_damaged("it has calls of a function that it lacks");
  std::vector<Function> functions;
  for (Rows row = database_.query("SELECT id, run, name, symbol, object, address, "
                                  "unseen_registers, unseen_vectors, sure_arguments, return_mask, "
                                  "signature, notes, probes, overhead_ns, region, copy_of "
                                  "FROM functions ORDER BY id");
       row.next();) {
    Function& function = functions.emplace_back();
    function.id = row.integer();
    function.run = row.integer();
    function.name = row.text();
    function.symbol = row.text();
    function.object = row.integer();
    function.address = row.bits();
    function.unseen_registers = static_cast<RegisterMask>(row.bits());
    function.unseen_vectors = static_cast<uint8_t>(row.bits());
    function.sure_arguments = static_cast<RegisterMask>(row.bits());
    function.return_mask = row.optional(&Rows::packed<ReturnRegisters>);
    if (const std::string signature = row.text(); !signature.empty()) {
      function.signature = parse_in(database_, [&] { return decode_signature(signature); });
    }
    const std::string notes = row.text();
    for (const std::string_view note : split(notes, '\n')) {
      if (!note.empty()) function.notes.emplace_back(note);
    }
    function.probes = parse_in(database_, [&] { return parse_probe_method(row.text()); });
    function.overhead_ns = row.optional(&Rows::real);
    function.region = parse_in(database_, [&] { return decode_region(row.text()); });
    function.copy_of = row.text();
  }
  return functions;
}

CallCounts Recording::counts(RowId function, RowId after_interval) {
  CallCounts total;
  for (Rows row =
           database_.query("SELECT entries, completed, abandoned, unpaired, lost, outlasted, "
                           "untimed, slow FROM call_counts WHERE function = ? AND interval > ?",
                           function, after_interval);
       row.next();) {
    total += {row.count(), row.count(), row.count(), row.count(),
              row.count(), row.count(), row.count(), row.count()};
  }
  return total;
}

void Recording::for_each_histogram(RowId function, const std::string& part,
                                   const std::function<void(const CpuHistogram&)>& visit,
                                   RowId after_interval) {
  const auto select_from = [](const char* table, const char* condition) {
    return fmt::format(
        "SELECT cpu, min_ns, max_ns, buckets, nested_cost_ns, floor_ns, floor_uncertainty_ns, "
        "floor_is_local, duration_ns, admitted_ns, start_ns + duration_ns / 2 FROM {} "
        "LEFT JOIN main.intervals ON id = interval WHERE function = ? AND interval > ?{}",
        table, condition);
  };
  static const std::array kStatements = {select_from("histograms", ""),
                                         select_from("split_histograms", " AND part = ?")};
  for (Rows row = part.empty()
                      ? database_.query(kStatements[0].c_str(), function, after_interval)
                      : database_.query(kStatements[1].c_str(), function, after_interval, part);
       row.next();) {
    CpuHistogram histogram;
    histogram.function = function;
    histogram.cpu = static_cast<int>(row.integer());
    const uint64_t min = row.count();
    const uint64_t max = row.count();
    histogram.raw = parse_in(database_, [&] { return Histogram::decode(row.blob(), min, max); });
    histogram.nested_cost_ns = row.count();
    histogram.floor = {row.real(), row.real(), row.integer() != 0};
    if (!(histogram.floor.ns >= 0 && histogram.floor.uncertainty_ns >= 0))
      database_.fail_damaged("a probe floor is negative");
    histogram.weight = read_interval_weight(row);
    histogram.middle_ns = read_clamped_time(row);
    visit(histogram);
  }
}

Profile Recording::profile(RowId function) {
  Profile profile;
  for (Rows row = database_.query(
           "SELECT path, file_offset, unprobed, probed, slow_loads, slow_load_cycles "
           "FROM profile_samples WHERE function = ?",
           function);
       row.next();) {
    SampleCounts& counts = profile[{row.text(), row.count()}];
    counts = {row.count(), row.count(), row.count(), row.count()};
  }
  return profile;
}

MemoryHeld Recording::memory_held() {
  Rows row = database_.query(
      "SELECT (SELECT count(*) FROM pages), "
      "(SELECT coalesce(sum(length(at_entry)), 0) FROM call_buffers) + "
      "(SELECT coalesce(sum(size), 0) FROM call_lines) + (SELECT coalesce(sum(size), 0) FROM "
      "tapes), "
      "(SELECT count(hash) FROM objects)");
  row.next();
  return {row.count(), row.count(), row.count()};
}

std::vector<Call> Recording::calls(RowId function) {
  std::map<int64_t, double> interval_weights;
  for (Rows row = database_.query("SELECT start_ns, duration_ns, admitted_ns FROM main.intervals "
                                  "JOIN functions USING (run) WHERE functions.id = ?",
                                  function);
       row.next();) {
    const int64_t start_ns = row.integer();
    interval_weights[start_ns] = read_interval_weight(row);
  }
  std::shared_ptr<const Region> region;
  if (Rows row = database_.query("SELECT region FROM functions WHERE id = ?", function); row.next())
    region = parse_in(database_, [&] { return decode_region(row.text()); });
  std::vector<Call> calls;
  for (Rows row = database_.query(
           "SELECT calls.id, space, tid, threads.name, tls_base, origin, is_exact, weight, "
           "least_weight, "
           "start_ns, cpu, raw_latency_ns, latency_ns, single_threaded, entry, registers, "
           "vector_registers, returned, status, detail, compared_return, compared_bytes, "
           "wrote_long_lived, pause_ns, instruction_count FROM calls LEFT JOIN threads ON "
           "threads.id = thread "
           "JOIN functions ON functions.id = function WHERE function = ? ORDER BY start_ns, "
           "calls.id",
           function);
       row.next();) {
    Call& call = calls.emplace_back();
    call.id = row.integer();
    call.function = function;
    call.space = row.integer();
    call.thread = {static_cast<int>(row.integer()), row.text(), row.bits()};
    call.origin = parse_in(database_, [&] { return parse_origin(row.text()); });
    call.exactness = row.integer() != 0 ? Exactness::kAtEntry : Exactness::kReadAfter;
    call.weight = row.real();
    const double least_weight = row.real();
    if (stands_for_production(call.origin)) call.weight = std::max(call.weight, least_weight);
    if (call.weight <= 0 || call.weight > 1e18) database_.fail_damaged("a call's weight is absurd");
    call.start_ns = row.integer();
    call.cpu = static_cast<int>(row.integer());
    call.raw_latency_ns = row.optional(&Rows::integer);
    call.latency_ns = row.optional(&Rows::real);
    call.single_threaded = row.integer() != 0;
    call.entry = Address(row.bits());
    call.registers = row.packed<Registers>();
    call.vector_registers = row.optional(&Rows::packed<VectorRegisters>);
    call.returned = row.packed<ReturnRegisters>();
    const Status status = parse_in(database_, [&] { return parse_status(row.text()); });
    call.verdict = {status, row.text(), row.integer() != 0, row.count(), row.integer() != 0};
    call.pause_ns = row.optional(&Rows::integer);
    call.instruction_count = row.optional(&Rows::count);
    call.buffers = buffers(call.id);
    call.tape = tape(call.id);
    if (region) call.pass = read_pass(database_, call.id, region);
    for (Rows counter =
             database_.query("SELECT event, count FROM call_counters WHERE call = ?", call.id);
         counter.next();) {
      std::string event = counter.text();
      call.counters[std::move(event)] = counter.count();
    }
    const auto later = interval_weights.upper_bound(call.start_ns);
    if (stands_for_production(call.origin) && later != interval_weights.begin()) {
      call.weight *= std::prev(later)->second;
    }
  }
  return calls;
}

std::vector<Buffer> Recording::buffers(RowId call) {
  std::vector<Buffer> buffers;
  for (Rows row = database_.query(
           "SELECT slot, address, at_entry, at_exit FROM call_buffers WHERE call = ? ORDER BY slot",
           call);
       row.next();) {
    Buffer& buffer = buffers.emplace_back();
    buffer.slot = static_cast<int>(row.integer());
    buffer.address = Address(row.bits());
    const ByteView at_entry = row.blob();
    buffer.at_entry.assign(at_entry.begin(), at_entry.end());
    if (const auto at_exit = row.optional(&Rows::blob)) {
      buffer.at_exit = at_exit->empty() ? buffer.at_entry : Bytes(at_exit->begin(), at_exit->end());
    }
  }
  return buffers;
}

std::shared_ptr<const Tape> Recording::tape(RowId call) {
  Rows row = database_.query("SELECT size, hash, data FROM tapes WHERE call = ?", call);
  if (!row.next()) return nullptr;
  Bytes bytes(std::min(row.count(), runner::kMaxTapeSize));
  const uint64_t hash = row.bits();
  if (!decompress(row.blob(), bytes) || hash_of(bytes) != hash)
    database_.fail_damaged(fmt::format("the tape of call {} does not match its checksum", call));
  return std::make_shared<const Tape>(parse_in(database_, [&] { return decode_tape(bytes); }));
}

std::vector<Page> Recording::pages(RowId call) {
  std::vector<Page> pages = load_partial_pages(database_, call);
  for (Rows row = database_.query("SELECT page FROM call_pages LEFT JOIN pages ON id = page "
                                  "WHERE call = ? AND is_extra IS NOT 1",
                                  call);
       row.next();) {
    pages.push_back(pages_.load(database_, row.integer()));
  }
  return pages;
}

std::optional<Page> Recording::extra_page(const Call& call, Address page) {
  Rows row = database_.query(
      "SELECT id FROM pages CROSS JOIN call_pages ON page = id "
      "WHERE space = ? AND address = ? AND call = ? AND is_extra",
      call.space, page.value(), call.id);
  if (!row.next()) return std::nullopt;
  return pages_.load(database_, row.integer());
}

std::vector<Mapping> Recording::mappings(RowId space) {
  std::vector<Mapping> mappings;
  for (Rows row = database_.query(
           "SELECT start, end, protection, file_offset, path, page_size, object FROM mappings "
           "WHERE space = ? ORDER BY start",
           space);
       row.next();) {
    const Mapping& mapping =
        mappings.emplace_back(Mapping{{Address(row.bits()), Address(row.bits())},
                                      static_cast<int>(row.integer()),
                                      row.count(),
                                      row.text(),
                                      row.optional(&Rows::count),
                                      row.optional(&Rows::integer)});
    if (mapping.range.start.page_offset() != 0 || mapping.range.end.page_offset() != 0) {
      database_.fail_damaged("a mapping is not made of whole pages");
    }
  }
  return mappings;
}

std::string Recording::object_path(RowId object) {
  Rows row = database_.query("SELECT path FROM objects WHERE id = ?", object);
  if (!row.next()) database_.fail_damaged(fmt::format("object {} is missing", object));
  return row.text();
}

std::optional<RowId> Recording::debug_object(RowId object) {
  Rows row = database_.query("SELECT debug_object FROM objects WHERE id = ?", object);
  return row.next() ? row.optional(&Rows::integer) : std::nullopt;
}

Bytes Recording::object_contents(RowId object) {
  const std::string problem = fmt::format(
      "its copy of {} is incomplete or does not match its checksum", object_path(object));
  Rows header = database_.query("SELECT size, hash, is_shared FROM objects WHERE id = ?", object);
  header.next();
  const uint64_t size = header.count();
  const auto hash = header.optional(&Rows::bits);
  const bool is_shared = header.integer() != 0;
  if (size > kMaxObjectSize) database_.fail_damaged(problem);
  const auto for_each_chunk = [&](const auto& visit) {
    Bytes plain;
    uint64_t done = 0;
    const auto unpack = [&](ByteView chunk) {
      plain.resize(std::min<uint64_t>(size - done, kObjectChunkSize));
      if (!decompress(chunk, plain)) database_.fail_damaged(problem);
      visit(plain);
      done += plain.size();
    };
    if (is_shared) read_shared_object(path(), hash.value_or(0), object_path(object), unpack);
    for (Rows chunk = database_.query(
             "SELECT data FROM object_chunks WHERE object = ? ORDER BY position", object);
         chunk.next();) {
      unpack(chunk.blob());
    }
    if (done != size) database_.fail_damaged(problem);
  };
  // A small damaged file can claim gigabytes, so check a large copy before making room for it.
  constexpr uint64_t kLargeObject = 256 << 20;
  if (size > kLargeObject) {
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                         &XXH3_freeState);
    XXH3_64bits_reset(state.get());
    for_each_chunk(
        [&](ByteView plain) { XXH3_64bits_update(state.get(), plain.data(), plain.size()); });
    if (hash != XXH3_64bits_digest(state.get())) database_.fail_damaged(problem);
  }
  Bytes contents;
  contents.reserve(size);
  for_each_chunk(
      [&](ByteView plain) { contents.insert(contents.end(), plain.begin(), plain.end()); });
  if (hash != hash_of(contents)) database_.fail_damaged(problem);
  return contents;
}

}  // namespace microflow
