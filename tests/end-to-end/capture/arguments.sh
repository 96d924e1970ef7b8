# shellcheck shell=bash
# Recorded arguments and results equal what the program logs itself, for each way that the calling
# convention passes them.
# shellcheck source=../../lib/common.sh
source "$TESTS/lib/common.sh"
need_privilege

functions=(nine enums unused_first floats wide small_structs mixed large no_room by_hidden_reference
  pointers containers describe)

logged() { grep '^{' target.out | jq -cS "$1" | sort -u; }
recorded() {
  microflow report --calls --json >calls.json
  jq -cS '.calls[] | {function: (.function | sub("[[(].*"; "")), args, return}' calls.json | sort -u
}
# BPF cannot read floating-point registers, so those arguments are null unless the thread is held.
without_floats='if .function == "floats" then .args.a = null | .args.c = null
  elif .function == "mixed" then .args.value.weight = null else . end'

for COMPILER in gcc clang; do
  for level in -O0 -O2; do
    echo "trying $COMPILER $level"
    compile arguments.cpp -g $level
    for capture in args live; do
      record_work ./arguments --capture $capture -e "${functions[@]}"
      diff <(logged "$without_floats") <(recorded)
    done
    check calls.json '.calls | map(select(.function | startswith("floats")))
      | all(.incomplete.a.reason | test("--capture hold"))'
    check calls.json '.calls | map(select(.function | test("^(floats|mixed)") | not))
      | all(.status == "verified")'

    start_target ./arguments 0 200
    begin_work
    record_until '.captured >= 5' -p "$target" --budget off --capture hold --max-pause 1s \
      -e floats mixed
    stop_target
    [[ $(recorded | jq -r .function | sort -u | xargs) == 'floats mixed' ]]
    diff /dev/null <(comm -13 <(logged .) <(recorded))
    check calls.json '.calls | all(.status == "verified" and .origin == "held")'
  done
done

record_work ./arguments -e containers pointers enums
microflow report --calls --verbose >calls.txt
has_text calls.txt \
  'view="string", numbers=\{4, 2, 3\}, span=\{-1, 2\}, words=\{"one", "two"\}\) = 55'
has_text calls.txt \
  'text=0x[0-9a-f]+ "literal", node=0x[0-9a-f]+ \{value = 1, next = 0x[0-9a-f]+ \{value = 4'
has_text calls.txt "side=kSell, level=kLow, letter=97 'a'"
