# shellcheck shell=bash
# How many of 500 held passes through a region, or through an inlined copy, verify.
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

# hold_passes PID CODE SECONDS [OPTIONS...]
hold_passes() {
  local probes name used captured verified
  for probes in kernel patch; do
    microflow record -p "$1" -e "$2" -d "$3" --probes $probes --capture hold --budget 20% \
      --captures 500 "${@:4}" 2>record.err
    microflow replay --json --scenario recorded-order -r 1 >replay.json
    while IFS=$'\t' read -r name used captured verified; do
      target "${name##*::}, $used: % of $captured that verify" \
        "$(calculate "100 * $verified / $captured")" "x >= 99 && $captured >= 500"
    done < <(microflow report --json | jq -r --slurpfile replayed replay.json '
      [.functions, $replayed[0].functions] | transpose[] | select(.[0].entries > 0)
      | [.[0].name, .[0].probes, .[0].captured, .[1].verified] | @tsv')
  done
}

compile labelled.c -g
compile inlined.cpp -g
for pair in labelled:parsed..applied inlined:Book::apply; do
  start_target "./${pair%%:*}" -1
  begin_work
  hold_passes "$target" "${pair#*:}" 15
  begin_work
  await_work
  stop_target
done

echo "Debian's PostgreSQL, which is stripped, between two of its own markers"
load_postgres
hold_passes "$subject" usdt:postgresql:query__plan__start..usdt:postgresql:query__plan__done 30
stop_programs

echo "Debian's glibc, with its debug package, in nginx"
load_nginx
hold_passes "$subject" tcache_put 15 -x libc.so.6
