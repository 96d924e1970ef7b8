# shellcheck shell=bash
# Regions between labels, USDT markers, lines and addresses are timed with both kinds of probe, and
# are held, replayed and explained like functions.
[[ -n ${IS_LAYOUT_FIXED:-} ]] || IS_LAYOUT_FIXED=yes exec setarch --addr-no-randomize bash "$0"
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

line=$(grep -n 'first line' "$(fixture labelled.c)" | cut -d : -f 1)
lines=labelled.c:$line..$((line + 2))
markers=usdt:shop:write__start..usdt:shop:write__done
regions=(parsed..applied applied..answered filled..summed stepped..added "$markers")
if grep -qw avx2 /proc/cpuinfo; then regions+=(loaded..reduced); fi

passes() { echo ".is_region and .completed + .untimed == $1"; }

# try PROBES COMPILER_FLAGS...
try() {
  probes=$1
  echo "trying $COMPILER $*"
  compile labelled.c -g "${@:2}"
  ./labelled >unprobed.out
  record_work ./labelled --probes "$probes" --capture none -e "${regions[@]}" down..up "$lines"
  cmp target.out unprobed.out
  # Whether a jump fits depends on the bytes that the compiler has made.
  microflow report --json >all.json
  check all.json "[.functions[] | select(.probes == \"$probes\")] | length >= 5"
  check_report '.entries == 1000 and .abandoned > 0 and .completed <= 900' -e parsed..applied
  check_report "$(passes 900)" -e applied..answered
  for region in filled..summed "$markers" "$lines"; do
    check_report "$(passes 1000)" -e "$region"
  done
  check_report "$(passes 4000)" -e down..up
  check_report "$(passes 4500)" -e stepped..added

  start_target ./labelled -1
  begin_work
  record_until '.captured >= 20' -p "$target" --probes "$probes" --capture hold --budget off \
    --max-pause 1s -e "${regions[@]}" "$lines"
  begin_work
  await_work
  stop_target
  microflow replay --json --scenario best,adverse -r 1 >replay.json
  check replay.json '.functions[] | .verified == .captured and .captured >= 20
    and all(.scenarios[]; .calls > 0 and .left_out == 0)'
}
COMPILER=clang
try kernel -fno-omit-frame-pointer
try patch
COMPILER=gcc
try kernel
try patch -fno-omit-frame-pointer

check_report 'any(.notes[]; test("moved work across its ends: it leaves out [1-9]"))' \
  -e stepped..added
microflow explain -e "$lines" >explain.txt
has_text explain.txt 'scramble'
expect_error 'is a part of a function' microflow replay -e "$lines" --align code
expect_error 'is a part of a function' microflow replay -e "$lines" --binary labelled

echo 'a replay that ends with other registers is no match'
cp microflow.data held.data
sqlite3 microflow.data 'UPDATE passes SET end_registers = zeroblob(length(end_registers))'
check_replay '.verified == 0' -e applied..answered --scenario best -r 1

echo 'a recording of regions can be merged and stripped'
record_work ./labelled -e down..up
microflow merge microflow.data held.data -o merged.data
check_replay '.verified == .captured' -i merged.data -e applied..answered --scenario best -r 1
microflow merge held.data --strip args -o bare.data
check_report '.is_region and .completed > 0' -i bare.data -e applied..answered
(($(sqlite3 bare.data 'SELECT count(*) FROM passes') == 0))

echo 'a pass that reaches its end in a recursive call is not replayed'
check_calls 'any(.status == "verified")
  and all(.status == "verified" or (.detail | test("inside a call that it makes")))'

echo 'a damaged description of a region is refused'
for damage in "'{'" "'[]'" "json_set(region, '$.stops', 'x')"; do
  cp held.data damaged.data
  sqlite3 damaged.data "UPDATE functions SET region = $damage"
  expect_error 'region' microflow replay -i damaged.data
done

echo 'labels cost no instruction, and need neither symbols nor debug information'
compile labelled.c -g
strip labelled -o stripped
record_work ./stripped -e applied..answered
check_report '.completed == 900 and .verified > 0 and .verified == .captured'
microflow record --dry-run -e applied..answered -- ./stripped >dry.txt
mapfile -t addresses < <(sqlite3 microflow.data \
  "SELECT DISTINCT printf('0x%x', address) FROM probe_sites ORDER BY address")
record_work ./stripped -e "${addresses[0]}..${addresses[-1]}"
check_report '.completed == 900'

refused() { expect_error "$1" microflow record -e "$2" -- "${3:-./labelled}"; }
refused "no label or USDT marker 'aplied'.*nearest names: applied" parsed..aplied
refused 'both ends must be in one function' parsed..summed
refused 'no path leads from answered to parsed' answered..parsed
refused 'no statement begins at labelled.c:1.*nearest lines' labelled.c:1..2
refused 'Lines need debug information' "$lines" ./stripped
