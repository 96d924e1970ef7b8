# shellcheck shell=bash disable=SC2016
# A resource limit, or a row that makes no sense, gets a message of its own.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"
need_privilege

compile dropped.c
record_work ./dropped -e split_wide
record=(perf-microflow record -e split_wide -o limited.data -- ./dropped)
expect_error 'only 16 files may be open.* `ulimit -n`' prlimit --nofile=16 "${record[@]}"
expect_error 'needs at least [0-9]{3}' \
  prlimit --nofile=64 "${record[@]:0:2}" --tail p90 "${record[@]:2}"
expect_error 'Files are limited to 20.0 kB' \
  prlimit --fsize=20000 perf-microflow replay --scenario best

edited_copy microflow.data damaged.data 'UPDATE histograms SET floor_ns = -1000000'
expect_error 'is damaged: a probe floor is negative' microflow report -i damaged.data
edited_copy microflow.data damaged.data 'UPDATE calls SET function = 999'
expect_error 'is damaged: it has calls of a function' microflow report -i damaged.data

# One zstd frame of a megabyte of zeros: its header, and eight blocks that each repeat one byte.
zeros=28b52ffda000001000$(printf '02001000%.0s' {1..7})03001000
edited_copy microflow.data damaged.data "DELETE FROM object_chunks;
  UPDATE objects SET size = 2500 << 20 WHERE hash NOT NULL;
  INSERT INTO object_chunks SELECT objects.id, value, x'$zeros'
  FROM generate_series(0, 2499), objects WHERE hash NOT NULL"
expect_error 'is damaged: its copy of' \
  prlimit --data=1000000000 perf-microflow replay -i damaged.data
