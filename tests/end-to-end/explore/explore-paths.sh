# shellcheck shell=bash
# `explore` finds every path of small functions without a recording, and reports the paths that
# crash, hang or make a system call.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
# shellcheck source=../../lib/solvable.sh
source "$TESTS/lib/solvable.sh"

expect_whole() {
  is_whole "$1" || fail "a path of $1 is missed with $2: $(jq -c . paths.json | cut -c 1-5000)"
  check paths.json '.search | .solved > 0 and .left_predicted_path == 0'
}
for_each_solvable expect_whole

# explore FILTER ARGUMENTS...
explore() {
  microflow explore --json "${@:2}" >paths.json
  check paths.json "$1"
}
returns() { echo "([.paths[].return] | unique) == [$1]"; }

compile solvable.c -g -O0
line=$(grep -n 'n % 5 == 0' "$(fixture solvable.c)" | cut -d: -f1)
explore "all(.paths[]; .return == (.args.n as \$n | .globals.fizz as \$fizz |
    if \$fizz == 0 then 0 elif \$n % 15 == 0 then 1 elif \$n % 5 == 0 then 2
    elif \$fizz == 3 and \$n % 3 == 0 then 3 else 4 end) and .production_calls == null)
  and (.paths[] | select(.return == 2) | .condition == \"fizz != 0 && n % 15 != 0 && n % 5 == 0\"
    and (.lines | index(\"solvable.c:$line\"))
    and (.lines | index(\"solvable.c:$((line + 1))\") | not)
    and any(.memory[]; . == {name: \"fizz\", bytes_read: 4, bytes_written: 0}))" \
  -x ./solvable -e fizz_buzz --global fizz
explore "$(returns 1,2,3,4) and .complete and (.edges.missed | length == 2
  and all(.reason | test(\"no input decides\")))" -x ./solvable -e fizz_buzz
explore "$(returns 2,3,4) and all(.paths[]; .args.n > 100 and .args.n < 105 or .args.n == -5)" \
  -x ./solvable -e fizz_buzz --assume 'n > 100 && n < 105 || n == -5'
explore '[.paths[].args.side] | unique == ["kBuy", "kCancel", "kSell"]' -x ./solvable -e order
explore '.paths[] | select(.return == 1) | .args.text == "subscribe"' -x ./solvable -e command
explore '(.complete | not) and any(.gaps[]; test("message has 6 elements"))' \
  -x ./solvable -e parse_message --buffer message=6

# A library without debug information, where only its use shows that an argument is a pointer.
gcc -O2 -shared -fPIC -s -fno-semantic-interposition "$(fixture solvable.c)" -o libsolvable.so
explore "$(returns 0,1,2,3,4,5) and .complete and .inputs == [\"arg1\", \"arg0[0..62]\"]" \
  -x ./libsolvable.so -e parse_message
if [[ $(</proc/cpuinfo) == *' bmi2 '* ]]; then
  compile solvable.c -g -O3 -march=haswell
  for name in bits magic command; do
    explore ".complete and $(returns "range(${solvable[$name]})")" -x ./solvable -e $name
  done
fi

compile unruly.c -g
touch precious
explore '(.complete | not) and ([.paths[] | [.args.kind, .status]] | sort)[-5:]
    == [[1, "fault"], [2, "fault"], [2, "verified"], [3, "timeout"], [4, "syscall"]]
  and all(.paths[] | select(.status != "verified"); .latency_ns == null and .return == null)' \
  -x ./unruly -e fails --assume 'kind >= 0 && kind <= 4 && divisor >= 0'
[[ -e precious ]]
explore ".complete and $(returns 0,1)" -x ./unruly -e allocates --time 5m
explore 'any(.gaps[]; test("function is called"))' -x ./unruly -e calls_back
explore '(.complete | not) and .approximated_instructions > 0
  and any(.gaps[]; test("approximated at unruly.c"))' -x ./unruly -e rounds
explore '.complete and (.paths | length == 1 + 2 + 6 + 24) and .paths[0].return == 6' \
  -x ./unruly -e insertion_sort --slowest --assume 'count <= 4' --time 5m

# Ctrl-C reaches the whole process group, runners included.
setsid perf-microflow explore -x ./unruly -e forty_branches --time 10m --json -o some.data \
  >paths.json &
explorer=$!
has_runners() { (($(pgrep -cP "$explorer") >= 3)); }
wait_until has_runners
kill -INT -- "-$explorer"
wait "$explorer"
check paths.json '(.complete | not) and (.gaps[0] | test("interrupted"))
  and (.paths | length > 0 and all(.status == "verified"))'
check_replay ".verified == $(jq '.paths | length' paths.json)" -i some.data --scenario best -r 1
explore '(.complete | not) and (.gaps[0] | test("time ran out"))' \
  -x ./unruly -e forty_branches --time 200ms
explore '(.complete | not) and .search.solved == 0' \
  -x ./unruly -e forty_branches --time 200ms --search mutation

refused() { expect_error "$1" microflow explore -x ./unruly -e insertion_sort "${@:2}"; }
refused "'size' is not an input; those are count, values" --assume 'size < 3'
refused "a '\)' is missing" --assume '(count < 3'
refused 'no input that meets' --assume 'count < 3' --assume 'count > 3'
refused 'no symbol for a variable' --global nothing
refused 'is not a pointer' --buffer count=3
refused 'from 1 to 4096' --buffer 5000
refused 'has room for 2, not 3' --buffer 2 --seed values=1,2,3
refused 'cannot be used with -i' -i some.data
refused 'would replace the input' -o unruly
expect_error 'name it with -e' microflow explore -x ./unruly
expect_error 'ELF' microflow explore -x ./precious -e main
