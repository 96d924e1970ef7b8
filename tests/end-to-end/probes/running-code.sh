# shellcheck shell=bash
# The code that is probed is the code that the process runs, or else the output says why not.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

build_library() {
  compile rivals.c -shared -fPIC "-DOFFSET=$2" "${@:3}"
  mv rivals "lib$1.so"
}
for number in 1 2 3; do build_library $number ${number}000; done
compile rivals.c -L. -Wl,--no-as-needed -l1 -l2 -Wl,-rpath,"$PWD"
mv rivals program
linker=/lib64/ld-linux-x86-64.so.2

# is_bound_to N: all 50 calls went to libN.so and were timed, although price() ends with a jump
# through the PLT.
is_bound_to() {
  check_report ".completed == 50 and (.object | endswith(\"lib$1.so\"))"
  check_calls "all(.return == .args.arg0 + ${1}000)"
}

echo 'of several definitions, the one that the dynamic linker chose'
record_work ./program -e price
is_bound_to 1
check_report '.notes | any(test("another function of this name in .*lib2.so"))'
record_work "env LD_PRELOAD=$PWD/lib3.so ./program" -e price
is_bound_to 3
LD_PRELOAD=./lib3.so microflow record --dry-run -e price -- ./program >dry.txt
has_text dry.txt '^price in [^ ]*lib3.so'

echo 'a definition of another version is passed over'
for number in 4 5; do
  echo "V$number { global: *; };" >versions.map
  build_library $number ${number}000 -Wl,--version-script=versions.map
done
compile rivals.c -L. -l5 -Wl,-rpath,"$PWD"
record_work "env LD_PRELOAD=$PWD/lib4.so ./rivals" -e price
is_bound_to 5

echo 'a program that is started through the dynamic linker'
record_work "$linker ./program" -e quote
check_report '.completed == 50 and .verified == 50'
microflow record --budget off -e price -- $linker --preload ./lib3.so ./program
is_bound_to 3
microflow record --dry-run -e quote -- $linker ./program >dry.txt
has_text dry.txt '^quote in [^ ]*program'

echo 'a program that is started by a script'
printf '#!/bin/sh\nexec ./program\n' >start.sh
chmod +x start.sh
for flag in --budget=off --dry-run; do
  expect_error 'is a script.* with -x.*no function' microflow record $flag -e quote -- ./start.sh
  microflow record $flag -x ./program -e quote -- ./start.sh
done
check_report '.completed == 50'
expect_error 'goes on to run ./program, .* with -x' microflow record -e quote -- env A=1 ./program

echo 'a library that is written over between two runs of its program'
start_recorder -a -x ./program -e quote --budget off
verified=0
for number in 2 3; do
  cp lib$number.so lib1.so
  start_target ./program
  begin_work
  wait_until reports ".verified == $((verified += 50))"
  stop_target
done
stop_recorder
check_replay '.verified == 100' -r 1

echo 'code that has been changed in memory'
compile changed_code.c
for pair in 'remap:remapped to anonymous memory' 'writable:made writable' 'patch:been patched'; do
  start_target ./changed_code "${pair%:*}"
  expect_error "${pair#*:}" microflow record -p "$target" -e serve -d 1
  expect_error "${pair#*:}" microflow record -p "$target" -e serve --dry-run
  expect_error "${pair#*:}" microflow record -a -x ./changed_code -e serve -d 1
  microflow list -p "$target" -x ./changed_code serve --json >list.json
  check list.json ".functions[0].refusal | test(\"${pair#*:}\")"
  stop_target
done
record_work './changed_code nop' -e serve
check_report '.completed == 50 and (.notes | any(test("nop at .* has been patched")))'
record_work './changed_code writable late' -e serve
has_text recorder.err 'code changed during the recording.*made writable'
# A program that copies its code copies the breakpoints too, and all we can do is to explain.
status=0
(ulimit -c 0 && microflow record --budget off -e serve -- ./changed_code remap) 2>recorder.err ||
  status=$?
((status == 133)) || fail "exit status $status"
has_text recorder.err 'SIGTRAP.*record it with -p'

echo "another tool's breakpoints are not a patch"
start_target ./changed_code
start_recorder -p "$target" -e serve --budget off
has_breakpoints "$target" changed_code
microflow list -p "$target" -x ./changed_code serve --json >list.json
check list.json '.functions[0] | .refusal == null and .notes == []'
stop_recorder
stop_target

echo 'a server whose workers make the calls'
compile family.c
start_target ./family workers
microflow record -p "$target" -e serve -d 100ms 2>recorder.err
microflow report >report.txt
has_text report.txt 'has 1 child process with the same code.* only with --children'
record_until '.completed > 0' -p "$target" --children -e serve --budget off
check_report '.notes == []'
touch stop
stop_target

echo 'a coroutine'
for COMPILER in gcc clang; do
  compile coroutine.cpp -g
  record_work ./coroutine -e serve --capture args
  microflow report --json >report.json
  check report.json '.functions | map(select(.name == "serve(long)"))
    | length == 1 and (.[0] | .completed == 50 and (.notes[0] | test("only its set-up")))'
  check report.json '.functions | map(select(.name | test("actor|resume")))
    | length == 1 and (.[0] | .completed + .unpaired >= 100 and (.notes[0] | test("the body")))'
done
