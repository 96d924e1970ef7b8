# shellcheck shell=bash
# Debug information is used however it is compressed or packaged, or a note says why not.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

# Two units, so that a package has to tell them apart.
echo 'struct other { char name[8]; };
int unrelated(struct other* o) { return o->name[0]; }' >other.c
cp "$(fixture dropped.c)" main.c
build() {
  rm -f ./*.dwo program.dwp
  "$1" -O2 -g -I"$TESTS/fixtures/capture" -c other.c main.c "${@:2}"
  "$1" other.o main.o -o program "${LINK_FLAGS[@]}"
}
LINK_FLAGS=()

expect_types() {
  microflow list -x program on_x87 >list.txt
  has_text list.txt 'on_x87 \(long( int)? last\)'
  microflow list -x program unrelated >list.txt
  has_text list.txt 'unrelated \(other ?\* o\)'
}

expect_note() {
  microflow record --dry-run -e on_x87 -- ./program >plan.txt
  has_text plan.txt "$1"
}

for method in zlib zstd; do
  LINK_FLAGS=("-Wl,--compress-debug-sections=$method")
  build gcc
  expect_types
done
record_work ./program -e on_x87 --capture args
microflow report --calls --json >calls.json
check calls.json '.calls[0].args == {last: 33}'

# Damage the start of the compressed data, which follows a header of 24 bytes.
offset=$(readelf -SW program |
  sed -n 's/.* \.debug_info *PROGBITS *[0-9a-f]* \([0-9a-f]*\) .*/\1/p')
printf 'junk' | dd of=program bs=1 seek=$((0x$offset + 24)) conv=notrunc status=none
expect_note 'is not used: its section .debug_info cannot be decompressed'

LINK_FLAGS=()
for way in 'gcc dwp 4' 'clang llvm-dwp 4' 'clang llvm-dwp 5'; do
  read -r compiler packer version <<<"$way"
  build "$compiler" -gsplit-dwarf "-gdwarf-$version"
  expect_types
  "$packer" other.dwo main.dwo -o packed
  rm other.dwo main.dwo
  expect_note 'split into files such as .*other.dwo'
  mv packed program.dwp
  expect_types
done

# Fedora's stripped programs carry their symbols like this.
build gcc
objcopy --only-keep-debug --strip-debug program symbols
xz symbols
strip program
expect_error 'on_x87' microflow list -x program on_x87
objcopy --add-section .gnu_debugdata=symbols.xz program
microflow list -x program on_x87 >list.txt
has_text list.txt ' on_x87'
