# shellcheck shell=bash
# A file from the release that wrote format version 2 gives the same results in every command, and
# is not changed. It has slow calls, timings, an explanation, held calls and a stripped run.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/recordings.sh
source "$TESTS/lib/recordings.sh"

tar -xzf "$TESTS/fixtures/recordings/version-2.tar.gz"
cp version-2.data original.data
[[ $(sqlite3 version-2.data 'PRAGMA user_version') == 2 ]]

# Later releases may add keys and columns, but every value of that release must still be there.
prints_as_before() {
  local file name
  mkdir -p now
  print_everything "$1" now
  for file in expected/*; do
    name=now/${file#*/}
    if [[ $file != *.json ]]; then
      diff "$file" "$name"
      continue
    fi
    jq --slurpfile before "$file" '. as $now | $before[0] | [paths as $path | getpath($path)
      | select(if type == "array" and $path != ["columns"]
               then length != ($now | getpath($path) | length)
               else type != "object" and type != "array" and . != ($now | getpath($path)) end)
      | $path]' "$name" >changed.json
    check changed.json '. == []'
  done
}
check expected/tails.json '.tails | length > 0'
for view in replays explanations mfir_edges; do check expected/view-$view.json '.rows != []'; done
prints_as_before version-2.data

microflow merge version-2.data -o migrated.data
[[ $(sqlite3 migrated.data 'PRAGMA user_version') == 3 ]]
prints_as_before migrated.data
# What hid in bits, labels and text now has columns.
[[ $(sqlite3 migrated.data "SELECT group_concat(key) FROM labels") == rack ]]
for rows in 'runs WHERE stripped != ""' 'runs WHERE ns_per_cycle > 0 AND cpu >= 0' \
  'pages WHERE is_extra AND protection < 8' 'calls WHERE is_exact AND origin = "sampled"' \
  'functions WHERE unseen_vectors' 'executions WHERE is_disturbed'; do
  (($(sqlite3 migrated.data "SELECT count(*) FROM ${rows//\"/\'}") > 0)) || fail "no $rows"
done

for file in version-2.data migrated.data; do
  microflow replay -i $file --scenario best -r 1 --json >replay.json
  check replay.json '[.functions[] | .verified >= 0.9 * .captured] == [true, true, true]'
done
cmp version-2.data original.data
