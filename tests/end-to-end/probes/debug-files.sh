# shellcheck shell=bash
# Arguments are read the same wherever the debug information is kept.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

has_types() {
  record_work ./typed -e serve "$@"
  check_calls 'map(.args) == [range(3) | {request: {id: ., path: "/index"}, turns: 0}]
    and all(.status == "verified")'
}
has_no_types() {
  record_work ./typed -e serve
  check_calls 'all(.args | has("arg0"))'
  check_report '.completed == 3 and .verified == 3'
}
# split_off FILE: moves the debug information and the symbols of ./typed there.
split_off() {
  mkdir -p "$(dirname "$1")"
  objcopy --only-keep-debug --compress-debug-sections typed "$1"
  strip typed
}
build_id() { readelf -n typed | awk '/Build ID/ { print $3 }'; }

for COMPILER in gcc clang; do
  for flags in -gdwarf-4 -gdwarf-5; do
    echo "trying $COMPILER $flags"
    compile typed.c $flags
    has_types
    $COMPILER -O2 $flags -gsplit-dwarf -c "$(fixture typed.c)"
    $COMPILER typed.o -o typed
    has_types
    rm typed.dwo
    has_no_types
  done
done
COMPILER=gcc
compile typed.c -g1
has_no_types

echo 'trying dwz'
compile typed.c -g
cp typed twin
dwz -m common.debug typed twin
has_types
rm common.debug
has_no_types

for id in sha1 none; do
  echo "trying a debug link, with --build-id=$id"
  compile typed.c -g -DFIRST_MEMBER=other -Wl,--build-id=$id
  split_off other.debug
  compile typed.c -g -Wl,--build-id=$id,--export-dynamic
  split_off .debug/linked.debug
  objcopy --add-gnu-debuglink=.debug/linked.debug typed
  has_types
  [[ $(sqlite3 microflow.data 'SELECT count(debug_object) FROM objects') == 1 ]]
  mv other.debug .debug/linked.debug
  has_no_types
  check report.json '.functions[0].notes[0] | test("linked.debug is from another build")'
done

echo 'trying a build ID'
compile typed.c -g
id=$(build_id)
split_off "symbols/.build-id/${id:0:2}/${id:2}.debug"
expect_error "no function 'serve'" microflow record -e serve -- ./typed
has_types --debug-dir symbols

echo 'trying debuginfod'
mkdir -p "server/buildid/$id"
cp symbols/.build-id/*/*.debug "server/buildid/$id/debuginfo"
DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache has_types

echo 'trying an address'
address=0x$(nm symbols/.build-id/*/*.debug | awk '$3 == "serve" { print $1 }')
record_work ./typed -e "$address"
check_report '.completed == 3 and .verified == 3'
expect_error 'is inside a function .* starts at' \
  microflow record -e "$(printf '%#x' $((address + 1)))" -- ./typed
expect_error 'is in no function' microflow record -e 0x555555554000 -- ./typed

echo 'trying the argument that latency goes with'
compile typed.c -g
record_work './typed 200 2000000' -e serve
check_report '.goes_with | .argument == "turns" and .slowest.values == "2000000"'
microflow report >report.txt
has_text report.txt 'Latency goes with turns'
