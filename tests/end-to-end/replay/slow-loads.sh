# shellcheck shell=bash
# Where the CPU has a load-latency event, `record` samples it too. Page faults stand in for that
# event here: they are as exact about the load, but have no latency.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
if [[ -z ${IN_NAMESPACE:-} ]]; then
  unshare --mount true || skip 'making up a PMU takes CAP_SYS_ADMIN'
  IN_NAMESPACE=1 exec unshare --mount bash "$0"
fi

readonly devices=/sys/bus/event_source/devices
mkdir -p devices/cpu/{events,format}
ln -s "$(realpath $devices/uprobe)" devices/uprobe
cp $devices/software/type devices/cpu/type
echo config:0-7 >devices/cpu/format/event
echo event=0x2,ldlat=3 >devices/cpu/events/mem-loads
echo event=0x9 >devices/cpu/events/mem-loads-aux # the dummy event
mount --bind devices $devices

query() { sqlite3 -cmd '.timeout 5000' microflow.data "SELECT $1 FROM profile_samples WHERE $2"; }
has_enough() { (($(query 'coalesce(sum(slow_loads), 0)' 1) >= 3)); }

compile disturbed.c -g
start_target ./disturbed 1
begin_work
start_recorder -p "$target" -e work --budget 20% --max-probed 20% --captures 100 --counters none
wait_until has_enough
stop_recorder
begin_work
await_work
stop_target

load=$(objdump --disassemble=work disturbed | awk '/mov[sz]b. \(/ { sub(":", "", $1); print $1 }')
[[ $(query file_offset 'slow_loads > 0') == $((0x$load)) ]]
