# shellcheck shell=bash
# Recordings with known contents, for tests of the commands that only read them.

# version_1 FILE: 400 calls of serve() in fixtures/typed.c, of which 300 were captured and then
# replayed twice as `best`. Some take 20,000 turns and the rest none.
version_1() { gzip -dc "$TESTS/fixtures/version-1.data.gz" >"$1"; }

# with_tails FILE: the same in the current version, with the slow calls of fixtures/tails.sql.
with_tails() {
  version_1 "$1.1"
  microflow export -i "$1.1" --format microflow -o "$1" 2>/dev/null
  sqlite3 -bail "$1" <"$TESTS/fixtures/tails.sql"
  rm "$1.1"
}

# edited_copy FROM TO SQL
edited_copy() { cp "$1" "$2" && sqlite3 -bail "$2" "$3"; }

# check_query SQL FILTER [OPTIONS...]: the filter must be true of the rows.
check_query() {
  microflow query --json "$1" "${@:3}" >query.json
  check query.json ".rows | $2"
}

# same_json A B
same_json() { diff <(jq -S . "$1") <(jq -S . "$2") || fail "$1 and $2 differ"; }
