-- From format version 2 to version 3. The files of this folder are run in order, both to create a
-- recording and to migrate an older one. Once a version has been released, its file never changes.

-- What `merge --strip` has taken out of this run: nothing (''), 'memory' or 'memory,args'.
ALTER TABLE runs ADD COLUMN stripped TEXT NOT NULL DEFAULT '';
-- For runs that timed calls in the sandbox: the CPU that they used, and what its clock was like.
ALTER TABLE runs ADD COLUMN cpu INTEGER;
ALTER TABLE runs ADD COLUMN ns_per_cycle REAL;
ALTER TABLE runs ADD COLUMN timer_uncertainty_ns REAL;
ALTER TABLE runs ADD COLUMN shared_core_share REAL;  -- of the timings, with the core's other thread

-- Version 2 kept those five among the user's labels.
CREATE TEMP TABLE own_labels AS
  SELECT run, key, value FROM labels JOIN runs ON runs.id = run
  WHERE (key = 'stripped' AND value IN ('memory', 'memory,args'))
     OR (kind != 'record'
         AND key IN ('cpu', 'ns_per_cycle', 'timer_uncertainty_ns', 'shared_core_share'));
UPDATE runs SET (stripped, cpu, ns_per_cycle, timer_uncertainty_ns, shared_core_share) = (
  SELECT coalesce(max(iif(key = 'stripped', value, NULL)), ''),
         max(iif(key = 'cpu', CAST(value AS INTEGER), NULL)),
         max(iif(key = 'ns_per_cycle', CAST(value AS REAL), NULL)),
         max(iif(key = 'timer_uncertainty_ns', CAST(value AS REAL), NULL)),
         max(iif(key = 'shared_core_share', CAST(value AS REAL), NULL))
  FROM temp.own_labels WHERE run = runs.id);
DELETE FROM labels WHERE (run, key) IN (SELECT run, key FROM temp.own_labels);
DROP TABLE temp.own_labels;

-- Bit N stands for xmmN. `unseen_registers` is left with the general registers.
ALTER TABLE functions ADD COLUMN unseen_vectors INTEGER NOT NULL DEFAULT 0;
UPDATE functions SET unseen_vectors = unseen_registers >> 16,
                     unseen_registers = unseen_registers & 65535
  WHERE unseen_registers > 65535;

-- 1 if the call's pages are as they were at its entry, and 0 if they were read after it returned.
-- `origin` is left to say why it was chosen: sampled, tail, solved or edited.
ALTER TABLE calls ADD COLUMN is_exact INTEGER NOT NULL DEFAULT 0;
UPDATE calls SET is_exact = 1, origin = iif(origin = 'held', 'sampled', origin)
  WHERE origin IN ('held', 'solved', 'edited');

-- 1 if `--widen` kept it for a call that did not touch it. `protection` is left with the PROT_*
-- bits. The seed of `hash` is the protection, plus 256 for an extra page.
ALTER TABLE pages ADD COLUMN is_extra INTEGER NOT NULL DEFAULT 0;
UPDATE pages SET is_extra = 1, protection = protection - 256 WHERE protection & 256;

-- 1 if an interrupt or a fault came during the timing, and during each retry.
ALTER TABLE executions ADD COLUMN is_disturbed INTEGER NOT NULL DEFAULT 0;
UPDATE executions SET is_disturbed = 1, detail = '' WHERE detail = 'disturbed';

-- Instructions in the call's shadow run, as far as that was traced; NULL if it did not return.
ALTER TABLE calls ADD COLUMN instruction_count INTEGER;

-- A held call's system calls and clocks, laid out as in runner/tape_format.h.
CREATE TABLE tapes (
  call INTEGER PRIMARY KEY REFERENCES calls,
  size INTEGER NOT NULL,
  hash INTEGER NOT NULL,              -- XXH3-64 of the bytes
  data BLOB NOT NULL                  -- zstd
);

-- The pages of which only the lines that the call touched were kept. They are not in `call_pages`.
-- Each has two 64-bit words: its address plus its PROT_* bits, and a bit for each of its 64-byte
-- lines that was kept. After those of all pages come the lines, in the same order.
CREATE TABLE call_lines (
  call INTEGER PRIMARY KEY REFERENCES calls,
  size INTEGER NOT NULL,
  hash INTEGER NOT NULL,              -- XXH3-64 of the bytes
  data BLOB NOT NULL,                 -- zstd
  page_count INTEGER NOT NULL
);

-- Like `histograms`, for a part of the latencies. For a function that is held, the part 'kernel' is
-- the calls' time in system calls, and 'user' is the rest. A part that is named after a cause, as
-- in `tail_causes`, has the whole latencies of the calls which that cause disturbed, on any CPU.
CREATE TABLE split_histograms (
  interval INTEGER NOT NULL REFERENCES intervals,
  function INTEGER NOT NULL REFERENCES functions,
  cpu INTEGER NOT NULL,
  min_ns INTEGER NOT NULL,
  max_ns INTEGER NOT NULL,
  buckets BLOB NOT NULL,
  nested_cost_ns INTEGER NOT NULL,
  floor_ns REAL NOT NULL,
  floor_uncertainty_ns REAL NOT NULL,
  floor_is_local INTEGER NOT NULL,
  part TEXT NOT NULL
);

-- How the function was probed: 'kernel' or 'patch'. And what that adds to a call, as measured on an
-- empty one.
ALTER TABLE functions ADD COLUMN probes TEXT NOT NULL DEFAULT 'kernel';
ALTER TABLE functions ADD COLUMN overhead_ns REAL;
-- Calls of a patched function that were sampled. That slows them, so they are in no histogram.
ALTER TABLE call_counts ADD COLUMN untimed INTEGER NOT NULL DEFAULT 0;

-- For a region or an inlined copy: JSON with the registers that it reads, the places at which it
-- stops, and the code around it that it does not run. `copy_of` names what it is a copy of.
ALTER TABLE functions ADD COLUMN region TEXT NOT NULL DEFAULT '';
ALTER TABLE functions ADD COLUMN copy_of TEXT NOT NULL DEFAULT '';

-- For each call of such a function.
CREATE TABLE passes (
  call INTEGER PRIMARY KEY REFERENCES calls,
  flags INTEGER NOT NULL,             -- RFLAGS at its start
  end_registers BLOB NOT NULL,        -- like calls.registers
  wide_registers BLOB                 -- if held: 416 bytes of FXSAVE, then ymm0-15's upper halves
);

-- Timer samples that found a thread in the function, or in something that it had called.
CREATE TABLE profile_samples (
  function INTEGER NOT NULL REFERENCES functions,
  path TEXT NOT NULL,                 -- of the file that the instruction is in, as in `mappings`
  file_offset INTEGER NOT NULL,
  unprobed INTEGER NOT NULL,          -- how many were taken while the probes were out
  probed INTEGER NOT NULL,
  slow_loads INTEGER NOT NULL DEFAULT 0,        -- load-latency samples of the instruction
  slow_load_cycles INTEGER NOT NULL DEFAULT 0,  -- the sum of their latencies
  UNIQUE (function, path, file_offset)
);

-- 1 for a slow call that would not have been slow without the recorder.
ALTER TABLE tails ADD COLUMN is_recorders_fault INTEGER NOT NULL DEFAULT 0;

-- The stacks below a function that was recorded with --tail, as a tree.
CREATE TABLE stack_frames (
  id INTEGER PRIMARY KEY,
  function INTEGER NOT NULL REFERENCES functions,
  caller INTEGER REFERENCES stack_frames,  -- an earlier row; NULL for the function's own frames
  name TEXT NOT NULL,
  source TEXT NOT NULL,
  kind TEXT NOT NULL,                      -- named, unnamed, runtime or kernel
  probe_name TEXT NOT NULL
);

-- Time at those stacks. userspace/model/stack_times.h explains the columns.
CREATE TABLE stack_times (
  function INTEGER NOT NULL REFERENCES functions,
  evidence TEXT NOT NULL,                  -- slow-call, stall or typical
  call INTEGER REFERENCES calls,
  batch INTEGER NOT NULL,
  cause TEXT NOT NULL,
  system_call TEXT NOT NULL,
  party TEXT NOT NULL,
  frame INTEGER REFERENCES stack_frames,
  duration_ns INTEGER NOT NULL,
  count INTEGER NOT NULL
);
CREATE INDEX stack_times_of_calls ON stack_times (call) WHERE call NOT NULL;
CREATE UNIQUE INDEX stack_sums ON stack_times (frame, batch, evidence, cause, system_call, party)
  WHERE call IS NULL;

-- The user's own line for a cause, which may be in library code that the line calls.
ALTER TABLE mfir_causes ADD COLUMN own_source TEXT;

-- The mean number of entries in use, from that cycle of a call until the next row's.
CREATE TABLE mfir_occupancy (
  graph INTEGER NOT NULL REFERENCES mfir_graphs,
  cycle INTEGER NOT NULL,
  structure TEXT NOT NULL,
  entries REAL NOT NULL,
  capacity INTEGER NOT NULL,
  PRIMARY KEY (graph, cycle, structure)
) WITHOUT ROWID;

-- What followed a mispredicted branch. WrongPathUse in explain_result.h explains the columns.
CREATE TABLE mfir_wrong_paths (
  graph INTEGER NOT NULL REFERENCES mfir_graphs,
  step INTEGER NOT NULL,
  began INTEGER NOT NULL,
  resolved INTEGER NOT NULL,
  instructions INTEGER NOT NULL,
  loads INTEGER NOT NULL,
  stores INTEGER NOT NULL,
  lines INTEGER NOT NULL,
  useful_lines INTEGER NOT NULL,
  code_lines INTEGER NOT NULL,
  page_walks INTEGER NOT NULL,
  overwritten_returns INTEGER NOT NULL,
  PRIMARY KEY (graph, step)
) WITHOUT ROWID;

-- The argument registers that the function's code is sure to take, as in `unseen_registers`.
ALTER TABLE functions ADD COLUMN sure_arguments INTEGER NOT NULL DEFAULT 0;

-- The longest of the stalls whose time `stack_times` adds up. See Stall in model/stack_times.h.
CREATE TABLE stalls (
  id INTEGER PRIMARY KEY,
  function INTEGER NOT NULL REFERENCES functions,
  start_ns INTEGER NOT NULL,               -- since the run began
  duration_ns INTEGER NOT NULL,
  thread INTEGER NOT NULL,                 -- its ID in the kernel
  cause TEXT NOT NULL,
  system_call TEXT NOT NULL,
  party TEXT NOT NULL,
  frame INTEGER NOT NULL REFERENCES stack_frames
);

-- Of the completed calls: those that set off --tail.
ALTER TABLE call_counts ADD COLUMN slow INTEGER NOT NULL DEFAULT 0;
-- 1 if `watch` has dropped the run's histograms and sampled calls, to save room.
ALTER TABLE runs ADD COLUMN is_thinned INTEGER NOT NULL DEFAULT 0;
-- 1 if its chunks are not here, but in the file objects/HASH.zst beside the recording.
ALTER TABLE objects ADD COLUMN is_shared INTEGER NOT NULL DEFAULT 0;

-- A merged file may have thousands of runs, which are read one at a time.
CREATE INDEX intervals_of_runs ON intervals (run);
CREATE INDEX histograms_of_functions ON histograms (function, interval);
CREATE INDEX split_histograms_of_functions ON split_histograms (function, interval);
CREATE INDEX calls_of_functions ON calls (function);
CREATE INDEX stack_frames_of_functions ON stack_frames (function);
CREATE INDEX stack_times_of_functions ON stack_times (function);
CREATE INDEX stalls_of_functions ON stalls (function, duration_ns);
