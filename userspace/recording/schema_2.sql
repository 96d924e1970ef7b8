-- What format version 2 adds to version 1. It only adds tables, so a file of version 1 reads as one
-- in which they are empty.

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
