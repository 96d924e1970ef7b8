# shellcheck shell=bash
# A full disk gets a clear error and leaves earlier data intact, whether it is full from the start
# or fills up during a recording.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
if [[ -z ${IN_NAMESPACE:-} ]]; then
  unshare --mount true || skip 'mounting a small file system takes CAP_SYS_ADMIN'
  IN_NAMESPACE=1 exec unshare --mount bash "$0"
fi

compile counted.c
record_work './counted 100' -e scale
mkdir small
mount -t tmpfs -o size=4m none small
cp microflow.data small/out.data
head -c 4M /dev/zero >small/ballast || true

expect_error 'disk is full' microflow record -e scale -o small/out.data -- ./counted
expect_error 'disk is full' microflow replay -o small/out.data
cmp small/out.data microflow.data
[[ $(echo small/out*) == small/out.data ]]

# Now with room to begin.
truncate -s -1000K small/ballast
start_target ./counted 100000
start_recorder -p "$target" -e scale --budget off --captures 100000 -o small/out.data
begin_work
status=0
wait "$recorder" || status=$?
((status == 2))
has_text recorder.err 'disk is full'
cmp small/out.data.old microflow.data
check_report '.finished == false' -i small/out.data
await_work
