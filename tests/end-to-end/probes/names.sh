# shellcheck shell=bash
# Several functions at once, by any of their names, in the program or in a library.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

compile library.c -shared -fPIC
mv library libshop.so
compile names.cpp -L. -lshop -Wl,-rpath,"$PWD"

record_work ./names -e run -e 'Basket::total(long, long) const' -e _ZNK4shop6Basket5totalEl \
  -e 'operator()' -e 'combine<long,int>' -e from_library -e shop::run
microflow report --json >report.json
check report.json '.functions | all(.completed == 50 and .verified == .captured and .captured > 0)'
check report.json '[.functions[].name] == ["shop::run(long)",
  "shop::Basket::total(long, long) const",
  "shop::Basket::total(long) const", "shop::Basket::operator()(long) const",
  "long shop::combine<long, int>(long, int)", "from_library"]'

# A launched command is probed from its first call, in its libraries too.
microflow record --budget off -e from_library -- ./names
check_report '.completed == 50 and .verified == 50 and (.object | endswith("libshop.so"))'
# With -x, so is a program that the command goes on to run.
microflow record --budget off -e from_library -x libshop.so -- env ./names
check_report '.completed == 50'

expect_error 'names 2 functions' microflow record -e total -- ./names
choice=$(sed -n "s/^ *-e '\(.*\)'$/\1/p" error.err | head -n 1)
microflow record --budget off -e "$choice" -- ./names
check_report '.completed == 50'

expect_error 'Did you mean: shop::run_fast' microflow record -e run_fsat -- ./names
expect_error 'Did you mean: from_library' microflow record -e from_librar -- ./names

# A recording can be replayed after the program and its libraries are deleted.
record_work ./names -e from_library
rm names libshop.so
check_replay '.verified == 50'
sqlite3 microflow.data 'SELECT path FROM objects WHERE hash IS NOT NULL' >objects.txt
has_text objects.txt 'libshop.so.*libc.so'
