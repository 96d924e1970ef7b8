# shellcheck shell=bash
# Recordings with known contents, for tests of the commands that only read them.

# version_1 FILE: 400 calls of serve() in typed.c, of which 300 were captured and then
# replayed twice as `best`. Some take 20,000 turns and the rest none.
version_1() { gzip -dc "$TESTS/fixtures/recordings/version-1.data.gz" >"$1"; }

# with_tails FILE: the same in the current version, with the slow calls of tails.sql.
with_tails() {
  version_1 "$1.1"
  microflow export -i "$1.1" --format microflow -o "$1" 2>/dev/null
  sqlite3 -bail "$1" <"$TESTS/fixtures/recordings/tails.sql"
  rm "$1.1"
}

# edited_copy FROM TO SQL
edited_copy() {
  cp "$1" "$2"
  sqlite3 -bail "$2" "$3"
}

# check_query SQL FILTER [OPTIONS...]: the filter must be true of the rows.
check_query() {
  microflow query --json "$1" "${@:3}" >query.json
  check query.json ".rows | $2"
}

# same_json A B: both files must hold the same JSON, which must not be empty.
same_json() {
  check "$1" 'length > 0'
  check "$2" 'length > 0'
  diff <(jq -S . "$1") <(jq -S . "$2") || fail "$1 and $2 differ"
}

# print_everything FILE DIRECTORY: the output of each command that only reads a recording.
print_everything() {
  local view format
  microflow report -i "$1" --json >"$2/report.json"
  microflow report -i "$1" --calls --json >"$2/calls.json"
  microflow report -i "$1" --tails --json >"$2/tails.json"
  for view in runs functions intervals histogram calls counters replays tails tail_causes \
    tail_spans tail_callers path_frames explanations mfir_instructions mfir_frames mfir_causes \
    mfir_graphs mfir_steps mfir_edges; do
    microflow query -i "$1" --json "SELECT * FROM $view" >"$2/view-$view.json"
  done
  for format in csv hdr trace folded prometheus; do
    microflow export -i "$1" --format $format >"$2/export.$format"
  done
}
