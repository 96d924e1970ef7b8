# shellcheck shell=bash disable=SC2154 # common.sh sets target
# For tests and benchmarks of --probes patch, several of which use restless.cpp.

# changed_bytes PROGRAM: how many bytes of the target's .text differ from the file's.
changed_bytes() {
  local size offset start
  read -r size offset < <(objdump -h "$1" | awk '$2 == ".text" { print $3, $6 }')
  start=$(grep -m 1 "/$1\$" "/proc/$target/maps" | cut -d - -f 1)
  dd if="/proc/$target/mem" of=text.bytes iflag=skip_bytes,count_bytes status=none \
    skip=$((0x$start + 0x$offset)) count=$((0x$size))
  { cmp -l -n $((0x$size)) text.bytes "$1" 0 "0x$offset" || true; } | wc -l
}
is_patched() { (($(changed_bytes "$1") > 0)); }
is_restored() { (($(changed_bytes "$1") == 0)); }

build_restless() {
  compile restless.cpp
  compile triple.c -shared -fPIC
}

# start_restless plain|seccomp
start_restless() {
  start_target ./restless ./triple "$1"
  begin_work
}

stop_restless() {
  begin_work
  await_work
  has_text target.out 'wrong 0, interrupted 0 '
  stop_target
}

# kill_patchers COUNT MILLISECONDS: that many times, starts a recording that lasts for a quarter of
# that time, and kills it at a random moment within that time. Every third kill takes its children
# too. It prints how many of the recorders had their jumps in when they died.
kill_patchers() {
  local round recorder left=0 functions=(mix take)
  for ((round = 0; round < $1; ++round)); do
    functions[2]=$( ((round % 2)) && echo triple || echo mix)
    perf-microflow record -p "$target" -e "${functions[@]}" --probes patch --capture none \
      -d "$(($2 / 4))ms" --budget 5% 2>/dev/null {target_input}>&- &
    recorder=$!
    sleep "$((RANDOM % $2))e-3"
    ((round % 3)) || pkill -KILL --parent $recorder || true
    kill -KILL $recorder 2>/dev/null || true
    wait $recorder 2>/dev/null || true
    kill -0 "$target"
    if is_patched restless; then left=$((left + 1)); fi
  done
  echo $left
}
