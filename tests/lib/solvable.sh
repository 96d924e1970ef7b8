# shellcheck shell=bash
# The functions of solvable.c, each with how many numbers it can return.
declare -A solvable=(
  [fizz_buzz]=5 [look_up]=5 [dispatch]=8 [magic]=4 [parse_message]=6 [command]=5 [order]=4
  [route]=5 [bits]=5 [divide]=4 [triangle]=5 [copied]=4 [initialised]=3
)

# for_each_solvable COMMAND: runs COMMAND NAME BUILD after exploring each build of each function.
# The result is in paths.json.
for_each_solvable() {
  local compiler flags name
  for compiler in gcc clang; do
    for flags in -O0 -O2; do
      COMPILER=$compiler compile solvable.c -g "$flags"
      for name in "${!solvable[@]}"; do
        command time -f %e -o seconds.txt perf-microflow explore -x ./solvable -e "$name" \
          --global fizz --time 5m --json >paths.json
        "$1" "$name" "$compiler $flags"
      done
    done
  done
}

# is_whole NAME: whether paths.json has a verified path for each number that the function returns.
is_whole() {
  is_true paths.json ".complete and ([.paths[].return] | unique) == [range(${solvable[$1]})]
    and all(.paths[]; .status == \"verified\")"
}
