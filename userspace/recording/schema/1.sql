-- Format version 1. Times are nanoseconds. Addresses and hashes are 64-bit patterns, which SQLite
-- shows as signed. Numbers inside blobs are little-endian.

CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,                 -- record, replay or explore
  tool_version TEXT NOT NULL,
  started_unix_ns INTEGER NOT NULL,
  finished INTEGER NOT NULL,          -- 0 if the writer was killed or failed
  host TEXT NOT NULL,
  kernel TEXT NOT NULL,
  cpu_model TEXT NOT NULL,
  cpu_signature TEXT NOT NULL,        -- vendor-family-model-stepping
  cpu_features TEXT NOT NULL,
  command TEXT NOT NULL,
  capture TEXT NOT NULL,              -- none, args, live or hold
  budget REAL                         -- a fraction of a thread's time; NULL for off
);

CREATE TABLE labels (
  run INTEGER NOT NULL REFERENCES runs,
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (run, key)
) WITHOUT ROWID;

-- ELF files. One that no captured call entered has no chunks and no hash.
CREATE TABLE objects (
  id INTEGER PRIMARY KEY,
  path TEXT NOT NULL,
  build_id TEXT NOT NULL,
  size INTEGER NOT NULL,
  hash INTEGER,                       -- XXH3-64 of the whole file
  debug_object INTEGER REFERENCES objects  -- its separate debug file
);

CREATE TABLE object_chunks (
  object INTEGER NOT NULL REFERENCES objects,
  position INTEGER NOT NULL,          -- chunks hold 1 MiB each, the last one less
  data BLOB NOT NULL,                 -- zstd
  PRIMARY KEY (object, position)
);

CREATE TABLE functions (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  name TEXT NOT NULL,
  symbol TEXT NOT NULL,
  object INTEGER NOT NULL REFERENCES objects,
  address INTEGER NOT NULL,           -- in the object
  unseen_registers INTEGER NOT NULL,  -- overwritten before the probe; bit 16 + N is xmmN
  return_mask BLOB,                   -- the bits of rax and rdx that the return type defines
  signature TEXT NOT NULL,            -- JSON; empty without debug information
  notes TEXT NOT NULL,                -- one a line
  least_weight REAL NOT NULL          -- a sampled call's weight is at least this
);

CREATE TABLE probe_sites (
  function INTEGER NOT NULL REFERENCES functions,
  address INTEGER NOT NULL,           -- in the function's object
  role TEXT NOT NULL,
  instruction_kind TEXT NOT NULL
);

-- A call in an interval stands for duration_ns / admitted_ns calls.
CREATE TABLE intervals (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  start_ns INTEGER NOT NULL,          -- since the run began
  duration_ns INTEGER NOT NULL,
  probed_ns INTEGER NOT NULL,         -- how long probes were attached
  admitted_ns INTEGER NOT NULL,       -- how long, of that, new calls were timed
  overhead_ns INTEGER NOT NULL        -- time taken from the thread or CPU that lost the most
);

-- Entries that are in none of the other columns were still in flight.
CREATE TABLE call_counts (
  interval INTEGER NOT NULL REFERENCES intervals,
  function INTEGER NOT NULL REFERENCES functions,
  entries INTEGER NOT NULL,
  completed INTEGER NOT NULL,
  abandoned INTEGER NOT NULL,
  unpaired INTEGER NOT NULL,
  lost INTEGER NOT NULL,              -- samples; their calls are still in the histograms
  outlasted INTEGER NOT NULL,         -- of the unpaired: still running when the probes had to go
  PRIMARY KEY (function, interval)
) WITHOUT ROWID;

-- Raw latencies: the cost of nested probes is off already, the floor is not.
CREATE TABLE histograms (
  interval INTEGER NOT NULL REFERENCES intervals,
  function INTEGER NOT NULL REFERENCES functions,
  cpu INTEGER NOT NULL,
  min_ns INTEGER NOT NULL,
  max_ns INTEGER NOT NULL,
  buckets BLOB NOT NULL,              -- LEB128 pairs: step from the previous bucket, count
  nested_cost_ns INTEGER NOT NULL,    -- in total
  floor_ns REAL NOT NULL,
  floor_uncertainty_ns REAL NOT NULL,
  floor_is_local INTEGER NOT NULL     -- measured on this CPU, at about this time
);

-- A process gets a new one when it execs or replaces code that calls have entered.
CREATE TABLE address_spaces (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  pid INTEGER NOT NULL,
  executable TEXT NOT NULL
);

-- Those that captured calls touched.
CREATE TABLE mappings (
  space INTEGER NOT NULL REFERENCES address_spaces,
  start INTEGER NOT NULL,
  end INTEGER NOT NULL,
  protection INTEGER NOT NULL,        -- PROT_* bits
  file_offset INTEGER NOT NULL,
  path TEXT NOT NULL,
  page_size INTEGER,                  -- at the first address touched; NULL if unknown
  object INTEGER REFERENCES objects,  -- for code, which is not in `pages`
  PRIMARY KEY (space, start)
) WITHOUT ROWID;

CREATE TABLE threads (
  id INTEGER PRIMARY KEY,
  space INTEGER NOT NULL REFERENCES address_spaces,
  tid INTEGER NOT NULL,
  name TEXT NOT NULL,
  tls_base INTEGER NOT NULL,
  UNIQUE (space, tid, tls_base)
);

CREATE TABLE calls (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  function INTEGER NOT NULL REFERENCES functions,
  thread INTEGER NOT NULL REFERENCES threads,
  origin TEXT NOT NULL,               -- sampled, tail, held, solved or edited
  weight REAL NOT NULL,               -- among timed calls; see also functions.least_weight
  start_ns INTEGER NOT NULL,          -- since the run began
  cpu INTEGER NOT NULL,
  raw_latency_ns INTEGER,
  latency_ns REAL,                    -- less the floor; NULL if under its uncertainty
  pause_ns INTEGER,                   -- how long its thread was held
  single_threaded INTEGER NOT NULL,
  entry INTEGER NOT NULL,
  registers BLOB NOT NULL,            -- rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15
  vector_registers BLOB,              -- xmm0 to xmm7, then MXCSR in 8 bytes
  returned BLOB NOT NULL,             -- rax, rdx
  -- The shadow run's result:
  status TEXT NOT NULL,
  detail TEXT NOT NULL,
  compared_return INTEGER NOT NULL,
  compared_bytes INTEGER NOT NULL,
  wrote_long_lived INTEGER NOT NULL
);

-- Copied at the probes. `at_entry` is laid over the call's pages.
CREATE TABLE call_buffers (
  call INTEGER NOT NULL REFERENCES calls,
  slot INTEGER NOT NULL,
  address INTEGER NOT NULL,
  at_entry BLOB NOT NULL,
  at_exit BLOB,                       -- NULL if not copied; empty if equal to at_entry
  PRIMARY KEY (call, slot)
);

-- One version of one 4 KiB page.
CREATE TABLE pages (
  id INTEGER PRIMARY KEY,
  space INTEGER NOT NULL REFERENCES address_spaces,
  address INTEGER NOT NULL,
  protection INTEGER NOT NULL,
  hash INTEGER NOT NULL,              -- XXH3-64 of the bytes, seeded with the protection
  base INTEGER REFERENCES pages,      -- if set, `data` is XORed with this page, which has no base
  data BLOB NOT NULL                  -- zstd
);
CREATE INDEX page_versions ON pages (space, address, base, hash);

CREATE TABLE call_pages (
  call INTEGER NOT NULL REFERENCES calls,
  page INTEGER NOT NULL REFERENCES pages,
  PRIMARY KEY (call, page)
) WITHOUT ROWID;

-- Each time a later run executed a call.
CREATE TABLE executions (
  run INTEGER NOT NULL REFERENCES runs,
  call INTEGER NOT NULL REFERENCES calls,
  scenario TEXT NOT NULL,
  repetition INTEGER NOT NULL,        -- each is a fresh process
  status TEXT NOT NULL,
  detail TEXT NOT NULL,
  latency_ns REAL                     -- less the timer's cost; NULL if not timed
);
