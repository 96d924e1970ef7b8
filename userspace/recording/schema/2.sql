-- From format version 1 to version 2.

-- Events counted in user mode between a sampled call's probes.
CREATE TABLE call_counters (
  call INTEGER NOT NULL REFERENCES calls,
  event TEXT NOT NULL,                -- as perf names it
  count INTEGER NOT NULL,
  PRIMARY KEY (call, event)
) WITHOUT ROWID;

-- A function that was recorded with --tail.
CREATE TABLE tail_watches (
  function INTEGER PRIMARY KEY REFERENCES functions,
  trigger TEXT NOT NULL,              -- as given: 500us or p99.9
  threshold_ns INTEGER,               -- the latest; NULL if too few calls were seen to set one
  triggered INTEGER NOT NULL,         -- calls over the threshold, kept or not
  lost INTEGER NOT NULL               -- of those, the ones dropped unseen, however slow
);

-- One for each call whose origin is `tail`.
CREATE TABLE tails (
  call INTEGER PRIMARY KEY REFERENCES calls,
  threshold_ns INTEGER NOT NULL,      -- when it was caught
  perf_start_ns INTEGER,              -- its start on perf's clock, if the clocks were paired
  spans_cut INTEGER NOT NULL          -- some of its spans are missing
);

-- They add up to the call's latency.
CREATE TABLE tail_causes (
  call INTEGER NOT NULL REFERENCES tails,
  cause TEXT NOT NULL,
  detail TEXT NOT NULL,               -- of the cause's longest stretch
  duration_ns INTEGER NOT NULL,
  count INTEGER NOT NULL,             -- of stretches
  PRIMARY KEY (call, cause)
) WITHOUT ROWID;

-- The stretches of a call that had a cause other than on-cpu.
CREATE TABLE tail_spans (
  call INTEGER NOT NULL REFERENCES tails,
  position INTEGER NOT NULL,
  start_ns INTEGER NOT NULL,          -- since the call began
  duration_ns INTEGER NOT NULL,
  cause TEXT NOT NULL,
  detail TEXT NOT NULL,
  cpu INTEGER NOT NULL,
  PRIMARY KEY (call, position)
) WITHOUT ROWID;

CREATE TABLE tail_callers (
  call INTEGER NOT NULL REFERENCES tails,
  depth INTEGER NOT NULL,             -- 0 is the direct caller
  address INTEGER NOT NULL,           -- the return address
  name TEXT NOT NULL,
  PRIMARY KEY (call, depth)
) WITHOUT ROWID;

-- The way that a call went.
CREATE TABLE paths (
  call INTEGER PRIMARY KEY REFERENCES calls,
  source TEXT NOT NULL,               -- pt or replayed
  coverage REAL NOT NULL,             -- the share of the call that it shows
  parting TEXT NOT NULL               -- where it leaves a typical call's path, in words
);

-- A call tree, parents first. Positions are nanoseconds for `pt` and instructions for `replayed`,
-- since the call began; they are negative in its thread's history.
CREATE TABLE path_frames (
  call INTEGER NOT NULL REFERENCES paths,
  position INTEGER NOT NULL,
  depth INTEGER NOT NULL,
  name TEXT NOT NULL,                 -- for a gap, the reason
  start INTEGER NOT NULL,
  end INTEGER NOT NULL,
  is_gap INTEGER NOT NULL,
  PRIMARY KEY (call, position)
) WITHOUT ROWID;

-- What `explain -o` found for one function. Cycles are modelled means for a call, but for
-- `measured_cycles`.
CREATE TABLE explanations (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  function INTEGER NOT NULL REFERENCES functions,
  scenario TEXT NOT NULL,
  state TEXT NOT NULL,                -- in words
  core TEXT NOT NULL,                 -- LLVM's name for the CPU
  model_cycles REAL NOT NULL,
  measured_cycles REAL,               -- NULL if too few to time
  ns_per_cycle REAL NOT NULL          -- an estimate
);

CREATE TABLE mfir_instructions (
  explanation INTEGER NOT NULL REFERENCES explanations,
  address INTEGER NOT NULL,           -- in the process
  label TEXT NOT NULL,                -- symbol and offset
  text TEXT NOT NULL,
  function TEXT NOT NULL,             -- the innermost, if it was inlined
  source TEXT,                        -- file.c:12
  variable TEXT,
  executions REAL NOT NULL,
  computing REAL NOT NULL,            -- these four are its cycles, by the state at commit
  stalled REAL NOT NULL,
  flushed REAL NOT NULL,
  drained REAL NOT NULL,
  PRIMARY KEY (explanation, address)
) WITHOUT ROWID;

CREATE TABLE mfir_frames (
  explanation INTEGER NOT NULL REFERENCES explanations,
  address INTEGER NOT NULL,
  depth INTEGER NOT NULL,             -- 0 is the function; deeper ones were inlined into it
  function TEXT NOT NULL,
  file TEXT,
  line INTEGER,
  PRIMARY KEY (explanation, address, depth)
) WITHOUT ROWID;

CREATE TABLE mfir_causes (
  explanation INTEGER NOT NULL REFERENCES explanations,
  rank INTEGER NOT NULL,              -- from 1
  kind TEXT NOT NULL,
  address INTEGER NOT NULL,
  description TEXT NOT NULL,
  predicted_gain REAL NOT NULL,       -- a fraction of the call's time
  measured_gain REAL,
  experiment TEXT NOT NULL,           -- or why there was none
  PRIMARY KEY (explanation, rank)
) WITHOUT ROWID;

-- One call's graph. Its steps may be only a stretch of the call.
CREATE TABLE mfir_graphs (
  id INTEGER PRIMARY KEY,
  explanation INTEGER NOT NULL REFERENCES explanations,
  call INTEGER NOT NULL REFERENCES calls,
  role TEXT NOT NULL,                 -- typical, slowest or chosen
  steps_in_call INTEGER NOT NULL,
  model_cycles REAL NOT NULL,
  measured_cycles REAL NOT NULL
);

-- One execution of an instruction.
CREATE TABLE mfir_steps (
  graph INTEGER NOT NULL REFERENCES mfir_graphs,
  step INTEGER NOT NULL,              -- from 0
  address INTEGER NOT NULL,
  loop INTEGER,                       -- the address at which the innermost loop starts
  iteration INTEGER,                  -- from 1
  data_address INTEGER,
  events TEXT NOT NULL,               -- with spaces between them
  computing REAL NOT NULL,
  stalled REAL NOT NULL,
  flushed REAL NOT NULL,
  drained REAL NOT NULL,
  root_step INTEGER,                  -- if it held up commit: where the walk back from it ends
  root_wait TEXT,
  PRIMARY KEY (graph, step)
) WITHOUT ROWID;

-- For each stage of each step, the last edge to arrive.
CREATE TABLE mfir_edges (
  graph INTEGER NOT NULL REFERENCES mfir_graphs,
  step INTEGER NOT NULL,
  position INTEGER NOT NULL,          -- of the stage in the pipeline
  stage TEXT NOT NULL,
  cycle INTEGER NOT NULL,             -- in which the stage was reached
  from_step INTEGER,                  -- NULL for the start of the call
  from_stage TEXT NOT NULL,
  wait TEXT NOT NULL,
  kind TEXT NOT NULL,
  cycles INTEGER NOT NULL,
  resource TEXT,                      -- that `culprit_step` held
  culprit_step INTEGER NOT NULL,
  is_critical INTEGER NOT NULL,
  PRIMARY KEY (graph, step, position)
) WITHOUT ROWID;
