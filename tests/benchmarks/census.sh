# shellcheck shell=bash disable=SC2016 # jq's variables
# How many functions of real programs can be recorded and replayed. A function counts as replaying
# if at least 20 of its calls are captured, and 95% of those verify.
#
#   CENSUS_FLAGS  Options for `record`, by default '--capture auto --budget 10%'. Each function
#                 is recorded without and then with them.
#   CENSUS_ONLY   A regular expression that chooses among the lines "PROGRAM FUNCTION".
#
# For example: make bench TESTS=census CENSUS_FLAGS='--capture hold' CENSUS_ONLY='redis|nginx'
# shellcheck source=../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../lib/bench.sh
source "$TESTS/lib/bench.sh"
# shellcheck source=../lib/redis.sh
source "$TESTS/lib/redis.sh"
# shellcheck source=../lib/programs.sh
source "$TESTS/lib/programs.sh"
need_privilege
trap 'stop_programs; kill_own_jobs' EXIT

census_functions | grep -E "${CENSUS_ONLY:-.}" >chosen.txt || fail 'CENSUS_ONLY matches no function'

read -ra extra_flags <<<"${CENSUS_FLAGS---capture auto --budget 10%}"
print_row() { printf '  %-9s %-30s %-8s %8s %8s  %-7s %s\n' "$@"; }

# A name can match several functions, such as a function and its clone. This takes the one with the
# most captured calls.
summary='.functions | max_by(.captured)
  | (.excluded + {unchecked, raced} | to_entries | map(select(.value > 0)) | max_by(.value))
    as $other
  | [.captured, "\(100 * .verified / ([.captured, 1] | max) | floor)%",
     if .captured >= 20 and .verified >= 0.95 * .captured then "yes"
     elif .captured >= 20 and .verified + .raced >= 0.95 * .captured then "raced" else "no" end,
     if $other then "\($other.key) (\($other.value))" else "-" end] | @tsv'

# try_function PROGRAM FUNCTION LABEL [RECORD OPTIONS...]: prints a row. If it replays, it is added
# to ../LABEL.txt. A refusal to record or to replay is a result, and does not end the census.
try_function() {
  local captured=- share=- replays=no other
  is_running "$subject" || fail "$1 has ended: $(tail programs.log)"
  if microflow record -p "$subject" -e "$2" -d 3s --captures 100 "${@:4}" 2>errors.txt &&
    microflow replay --scenario recorded-order -r 1 --json >replay.json 2>errors.txt; then
    IFS=$'\t' read -r captured share replays other < <(jq -r "$summary" replay.json)
  else
    other=$(tr -s ' \n' ' ' <errors.txt | cut -c 1-200)
  fi
  print_row "$1" "$2" "$3" "$captured" "$share" "$replays" "$other"
  if [[ $replays == yes ]]; then echo "$1 $2" >>"../$3.txt"; fi
  if [[ $replays == no && $3 == given ]]; then echo "$1 $2" >>../failed.txt; fi
}

# try_each_way PROGRAM FUNCTION
try_each_way() {
  try_function "$1" "$2" default
  if ((${#extra_flags[@]} > 0)); then try_function "$1" "$2" given "${extra_flags[@]}"; fi
}

touch default.txt given.txt failed.txt
print_row program function flags captured verified replays 'commonest other status'
for_each_chosen_function try_each_way

# The targets are for the first five programs. The last three were added later.
readonly added='^(haproxy|apache|mariadb) '
original() { grep -Ev "$added" "$1" || true; }
later() { grep -E "$added" "$1" || true; }
for group in original later; do
  label="of $($group chosen.txt | wc -l) $group functions, those that replay"
  show "$label by default" "$($group default.txt | wc -l)"
  show "$label with the flags" "$($group given.txt | wc -l)"
done
if [[ -z ${CENSUS_FLAGS+set}${CENSUS_ONLY:-} ]]; then
  target "original functions that replay with ${extra_flags[*]}" \
    "$(original given.txt | wc -l)" 'x >= 19'
  target "of their 5 programs' first functions, those that replay" \
    "$(original chosen.txt | awk '!seen[$1]++' | grep -cxFf given.txt)" 'x == 5'
  target 'original functions under 95% even with their raced calls' \
    "$(original failed.txt | wc -l)" 'x == 0'
fi
