# shellcheck shell=bash
# The right processes and files are probed: in containers, after a file is replaced, in libraries
# that load late, beside other copies of the program, and in children.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege
((EUID == 0)) || skip 'namespaces take root'

compile family.c -g -DBUILD=2
mv family second
compile family.c -g
compile library.c -shared -fPIC
mv library libplugin.so
cp family first

is_build() {
  check_calls "all(.return == .args.value + $1 * 1000)"
  check_report '.completed == 150 and .verified == .captured'
}
record_to_end() {
  begin_work
  await_work
  stop_recorder
}

echo 'another build at the same path, in a mount and a PID namespace'
start_target unshare --mount --pid --fork --kill-child --mount-proc \
  sh -c 'mount --bind second family && exec ./family'
inner=$(pgrep --parent "$target")
start_recorder -p "$inner" -e serve -x "$PWD/family" --budget off
record_to_end
is_build 2
check_calls "all(.thread > $inner or .thread < $inner - 1000)"
stop_target
unshare --mount --pid --fork --mount-proc \
  sh -c 'mount --bind second family && perf-microflow record -e serve --budget off -- ./family
    exit $?'
check_report '.completed == 150'
check_calls 'all(.return == .args.value + 2000 and .thread < 100)'

echo 'a new version renamed over the running one'
start_target ./family
cp second new
mv new family
start_recorder -p "$target" -e serve -x ./family --budget off
record_to_end
is_build 1
stop_target
cp first new
mv new family

echo 'a library that is loaded later'
for name in "$PWD/libplugin.so" libplugin.so; do
  record_work "./family plugin $PWD/libplugin.so" -e from_library -x "$name"
  check_report '.completed == 50 and .verified == 50'
done

for uprobes in multi perf; do
  export MICROFLOW_UPROBES=$uprobes
  echo "another copy of the program, with $uprobes"
  start_target ./family
  start_recorder -p "$target" -e serve --budget off
  ./family </dev/null
  record_to_end
  is_build 1
  check_calls 'map(.thread) | unique | length == 3'
  stop_target

  echo "every process, with $uprobes"
  start_target ./family
  start_recorder -a -e serve -x ./family --budget off
  ./family </dev/null
  record_to_end
  check_report '.completed == 300'
  check_calls 'any(.status == "verified")'
  stop_target
done
unset MICROFLOW_UPROBES

has_callers() {
  (($(sqlite3 -cmd '.timeout 5000' microflow.data 'SELECT count(*) FROM address_spaces') >= $1))
}
has_forks() { (($(grep -c forked target.out) == $1)); }

echo 'the children of a command'
start_recorder -e serve --budget off -- ./family workers
wait_until has_callers 2
touch stop
wait "$recorder"
check_report '.completed > 0 and .verified > 0'
rm stop

echo 'the children of a running process, old and new'
start_target ./family workers
start_recorder -p "$target" --children -e serve --budget off
begin_work
wait_until has_callers 2
stop_recorder
touch stop
stop_target
rm stop

echo 'a child that is not followed is rid of its breakpoints'
start_target ./family workers
start_recorder -p "$target" -e serve --budget off
begin_work
wait_until has_forks 2
for child in $(pgrep --parent "$target"); do wait_until code_is_intact "$child" family; done
has_breakpoints "$target" family || fail 'the parent has lost its probes'
stop_recorder
check_report '.completed == 0'
touch stop
stop_target
