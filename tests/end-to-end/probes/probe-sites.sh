# shellcheck shell=bash
# No probe goes on an instruction that the kernel refuses, or that would harm the target.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
((EUID == 0)) || skip 'namespaces take root'

compile entries.c -DLIBRARY -shared -fPIC
mv entries libentries.so
compile entries.c -L. -lentries -Wl,-rpath,"$PWD"
./entries >unprobed.out

echo 'the probe moves past an instruction that cannot have one'
objdump -d libentries.so >code.txt
has_text code.txt '66 66 48 e8 [^>]*<__tls_get_addr'
record_work ./entries -e thread_local_count --capture none
check_report '.completed == 50'
cmp target.out unprobed.out
record_work ./entries -e swaps_with_r8 --capture none
check_report '.completed == 50'
cmp target.out unprobed.out

echo 'or else the function is refused'
for pair in saves_flags:pushfq 'repeats:rep stosb' fences:lfence; do
  expect_error "it starts with .${pair#*:}" microflow record -e "${pair%:*}" -- ./entries
done

# Whether a host offers shadow stacks is read from /proc/cpuinfo, so each kind of host is mocked.
# This shows where the probes go. It cannot show what a real shadow stack does.
sed 's/ user_shstk//' /proc/cpuinfo >without.cpuinfo
sed '/^flags/s/$/ user_shstk/' without.cpuinfo >with.cpuinfo
mkdir mocked
cat >mocked/perf-microflow <<EOF
#!/bin/sh
exec unshare --mount sh -c 'mount --bind "\$CPUINFO" /proc/cpuinfo && exec "\$@"' - \\
  $(command -v perf-microflow) "\$@"
EOF
chmod +x mocked/perf-microflow
PATH=$PWD/mocked:$PATH

sites() {
  sqlite3 microflow.data "SELECT role || ':' || instruction_kind FROM probe_sites" | xargs
}
has_breakpoint_after_call() {
  local start address
  start=$(awk -F- 'NR == 1 { print $1 }' "/proc/$target/maps")
  address=$(objdump -d entries | grep -A1 'call.*<jumps_away>' | awk -F: 'NR == 2 { print $1 }')
  [[ $(dd if="/proc/$target/mem" bs=1 skip=$((0x$start + 0x${address// /})) count=1 status=none |
    od -An -tx1) == ' cc' ]]
}
record_jumps_until() {
  rm -f stop
  start_target ./entries stop
  start_recorder -p "$target" -e jumps_away --budget off --capture none
  begin_work
  wait_until reports "$1"
  learned=no
  if has_breakpoint_after_call; then learned=yes; fi
  touch stop
  stop_recorder
  stop_target
}

echo 'without shadow stacks, calls are probed'
export CPUINFO=$PWD/without.cpuinfo
record_work ./entries -e calls_second
[[ $(sites) == *start:call* ]]
record_jumps_until '.completed > 0'
[[ $learned == yes ]]

echo 'with them, no entry, clock start or return site is a call, and there is no uretprobe'
export CPUINFO=$PWD/with.cpuinfo
record_work ./entries -e calls_second
check_report '.completed == 50 and .verified == 50'
[[ $(sites) == 'enter:stepped start:stepped return:stepped' ]]
record_work ./entries -e plain_leaf
[[ $(sites) == 'enter:stepped start:stepped return:stepped' ]]
record_jumps_until '.unpaired > 500'
[[ $learned == no ]]
check_report '.completed == 0'
for function in calls_first calls_indirectly; do
  expect_error 'shadow stack' perf-microflow record -e $function -- ./entries
  expect_error 'shadow stack' perf-microflow record --dry-run -e $function -- ./entries
done
perf-microflow list -x ./entries --json >list.json
check list.json '[.functions[] | select(.refusal // "" | test("shadow stack")).name]
  | contains(["calls_first", "calls_indirectly"])'
check list.json '[.functions[].sites[]] | length > 5
  and all((.instruction | test("call") | not) and .trap != "uretprobe")'
