# shellcheck shell=bash
# The tarball works wherever it is unpacked, and takes nothing but glibc from the host.
# shellcheck source=../lib.sh
source "$TESTS/lib.sh"
need_privilege

env -u MAKEFLAGS make -C "$TESTS/.." dist BUILD="$(realpath --relative-to="$TESTS/.." "$BUILD")"
mkdir 'some where'
tar -xf "$BUILD"/perf-microflow-*.tar.gz -C 'some where' --strip-components=1
program="$PWD/some where/bin/perf-microflow"

ldd "$program" >libraries.txt
has_text libraries.txt 'libbpf.so.1 => [^=]*some where/'
if grep '=> /' libraries.txt | grep -vE 'some where/|/lib(c|m)\.so'; then
  fail 'these are not bundled'
fi
if grep -iE 'z3|llvm' libraries.txt; then fail 'a production host must not need these'; fi

compile counted.c
PATH=${program%/*}:$PATH record_work './counted 50' -e scale
"$program" replay --json >replay.json
check replay.json '.functions[0].verified == 50'
