# shellcheck shell=bash
# A stripped copy has the timings, and no trace of what it was told to leave out.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

with_tails microflow.data
# Secrets in each place that can hold one. The fourth register is rbx and the seventh rsi.
sqlite3 -bail microflow.data "
  CREATE TABLE extra AS SELECT 'SECRET' AS x;
  UPDATE calls SET status = 'diverged', detail = 'left SECRET',
    vector_registers = CAST(printf('%-136s', 'SECRET') AS BLOB),
    registers = CAST(substr(registers, 1, 24) || 'SECRET..' || substr(registers, 33, 16)
      || 'ARGUMENT' || substr(registers, 57) AS BLOB) WHERE id = 5;
  UPDATE executions SET status = 'diverged', detail = 'returned SECRET' WHERE call = 5;
  UPDATE call_buffers SET at_entry = CAST(at_entry || 'SECRET' AS BLOB) WHERE call = 5;
  UPDATE threads SET tls_base = 0x544552434553"
found_in() {
  [[ -s $1 ]] || fail "$1 is missing or empty"
  { LC_ALL=C grep -aoE 'SECRET|TERCES|ARGUMENT|/index|\bturns' "$1" || true; } | sort -u | xargs
}
[[ $(found_in microflow.data) == '/index ARGUMENT SECRET TERCES turns' ]]

microflow export --format microflow --strip memory -o memory.data 2>memory.txt
microflow export --format microflow --strip args -o args.data 2>args.txt
[[ $(found_in memory.data) == 'ARGUMENT turns' && $(found_in args.data) == '' ]]
has_text memory.txt 'does hold the arguments and results'
has_text args.txt 'no process memory, code, arguments or results. It still names hosts'

timings() {
  microflow query -i "$1" 'SELECT p50_ns, p99_ns, max_ns, completed FROM functions'
  microflow query -i "$1" 'SELECT call_id, latency_ns, weight, thread FROM calls'
  microflow query -i "$1" 'SELECT call_id, status, latency_ns FROM replays'
  for view in tails tail_spans tail_callers path_frames counters; do
    microflow query -i "$1" "SELECT * FROM $view"
  done
}
timings microflow.data >timings.txt
for copy in memory.data args.data; do
  timings $copy | cmp - timings.txt
  [[ $(sqlite3 $copy 'SELECT count(*) FROM pages UNION SELECT count(*) FROM object_chunks') == 0 ]]
  [[ $(stat -c %a $copy) == 600 ]]
  expect_error 'no memory to replay' microflow replay -i $copy
done

# Stripped values are reported as unknown, never as zero.
check_calls 'all(.args.request == null) and any(.args.turns == 20000)' -i memory.data
check_calls 'all(.args == {} and .return == null and .status == "not-captured")' -i args.data
check_report '.labels.stripped == "memory,args"' -i args.data
microflow export -i args.data --format microflow --strip memory -o again.data
check_report '.labels.stripped == "memory,args"' -i again.data

for format in csv trace; do
  microflow export --format $format --strip memory -o memory.txt
  microflow export --format $format --strip memory,args -o args.txt
  [[ $(found_in memory.txt) == turns && $(found_in args.txt) == '' ]]
done
expect_error "'keys' is neither memory nor args" microflow export --format csv --strip memory,keys
