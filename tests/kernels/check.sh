# shellcheck shell=bash disable=SC2016 # jq's variables
# Boots one of Debian 12's kernels, records Debian's Redis there in every mode with the files of the
# package for production hosts, and checks the results.

# status_of FILE CHECK: prints the status of that check in the output of `doctor --json`.
status_of() { jq -ner --arg name "$2" 'input.checks[] | select(.name == $name) | .status' "$1"; }

# check_kernel 6.1|6.12 short|full
check_kernel() {
  local directory name status
  directory=$(realpath --relative-to="$TESTS/.." "$BUILD")
  env -u MAKEFLAGS make -C "$TESTS/.." BUILD="$directory" dist "$directory/kernels/$1/vmlinuz"
  dpkg-deb --extract "$BUILD"/perf-microflow_*.deb package
  mkdir -p tests/{kernels,lib}
  cp "$TESTS"/lib/{common,redis,server}.sh tests/lib
  cp "$TESTS/kernels/guest.sh" tests/kernels
  compile siblings.c -g
  compile server.c
  "$TESTS/../scripts/in-kernel" "$BUILD/kernels/$1" bash tests/kernels/guest.sh "$2" ||
    fail "the guest failed: $(tail ./*.err)"

  for name in none args live hold counters tail; do
    check_report '.completed > 0 and .abandoned == 0' -i $name.data
    jq -r --arg name $name '.functions[0]
      | "\($name): \(.completed) timed, \(.captured) captured, \(.verified) verified"' report.json
  done
  echo 'live calls that were not verified, by reason:'
  sqlite3 live.data "SELECT count(*), status, detail FROM calls WHERE status != 'verified'
    GROUP BY status, detail"
  check_calls 'length >= 50' -i args.data
  check_report '.captured >= 50 and .verified >= 0.99 * .captured' -i live.data
  check live.replay.json ".functions[0].verified == $(jq .functions[0].verified report.json)"
  check_report '.captured > 0 and .verified >= 0.99 * .captured' -i hold.data
  check hold.replay.json ".functions[0].verified == $(jq .functions[0].verified report.json)"
  microflow report -i tail.data --tails --json >tails.json
  check tails.json '.tails | length > 0'

  echo 'a call with system calls replays'
  check server.replay.json '.functions[0] | .verified >= 3 and .production.kernel_ns != null'

  echo 'a patched function is timed, and its stubs reach BPF'
  check_report '.probes == "patch" and .completed >= 20 and .captured > 0' -i patch.data

  echo 'counters either count, or are dropped with a note that doctor repeats'
  status=$(status_of root.json counters)
  if [[ $status == ok ]]; then
    check_report '.counters["page-faults"] >= 0 and .verified >= 0.99 * .captured' -i counters.data
  else
    has_text counters.err 'page-faults will not be counted: .*refused.*bpf_perf_event_read_value'
    check_report '(.counters | length) == 0 and .verified >= 0.99 * .captured' -i counters.data
  fi

  echo "a sibling process's uretprobe does not end a call"
  check_calls 'length == 10 and all(.return == .args.who)' -i siblings.data

  echo 'doctor and record name the privilege that this kernel wants'
  [[ $(status_of root.json privilege) == ok ]]
  [[ $(status_of root.json tail) == ok ]]
  [[ $(status_of few.json tail) == missing ]]
  has_text few.json 'perf_event_paranoid is 3, at which perf events need CAP_SYS_ADMIN'
  if [[ $1 == 6.1 ]]; then
    [[ $(status_of few.json privilege) == missing ]]
    has_text few.err 'not permitted to attach uprobes: missing CAP_SYS_ADMIN'
  else
    [[ $(status_of few.json privilege) == ok ]]
    has_text few.err 'tail is not permitted .*perf_event_paranoid is 3'
  fi
}
